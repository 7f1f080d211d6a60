//! Where updates come from: agy's files on this machine, a link to another, or standard input.

mod inferred;
mod lines;
pub mod local;
pub mod remote;
pub mod stdin;
