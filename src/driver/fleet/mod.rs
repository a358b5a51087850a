//! Runs a command that holds pools: validates them all, then takes them in name order, a few at a time.

mod command;
mod guarded;
mod job;
pub mod preflight;
mod results;
mod rollouts;
mod validation;

pub use self::command::run;
pub use self::job::{Job, Order};
pub use self::results::Results;
