//! Shell completion. The scripts only call back into the program, which answers from the definition and the cluster.

pub mod candidates;
pub mod shell;
mod words;
