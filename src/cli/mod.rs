//! The command line: parsing, connecting, and the exit code.

mod commands;
mod completion;
pub mod connect;
pub mod definition;
mod dial;
mod flags;
mod global;
mod help;
mod output;
mod program;
#[cfg(test)]
mod tests;
mod usage;

pub use self::program::main;
