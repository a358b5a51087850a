//! `guard`: watches pools, and drives every rollout that the controller begins on them.

mod command;
mod post;
mod queue;
mod sentry;
mod setup;

pub use self::command::run;
pub use self::post::{Choice, Orders};
