//! `guard`: watches pools, and drives every rollout that the controller begins on them.

mod command;
mod condition;
mod listener;
mod metrics;
mod pool_guard;
mod pulse;
mod queue;
mod setup;
mod state;
mod vitals;

pub use self::command::run;
pub use self::state::{Choice, GuardSettings};
