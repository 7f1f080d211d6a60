//! `wait` and `check`, as scripts and new users call them.
