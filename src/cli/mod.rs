//! The command line: parsing, connecting, and the exit code.

mod commands;
pub mod completion;
pub mod connect;
pub mod definition;
mod dial;
mod flags;
pub mod global;
mod help;
mod output;
mod program;
mod usage;

pub use self::program::main;
