//! `guard`: watches pools, and drives every rollout that the controller begins on them.

mod command;
mod pool_guard;
mod queue;
mod setup;
mod state;

pub use self::command::run;
pub use self::state::{Choice, GuardSettings};
