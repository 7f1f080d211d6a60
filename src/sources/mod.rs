//! Where updates come from: agy's files on this machine, a link to another, or standard input.

mod inferred;
pub mod local;
pub mod remote;
pub mod stdin;
