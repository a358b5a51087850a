//! Runs a command that holds pools: validates them all, then takes them in name order, a few at a time.
//! With `-A`, it does so in one namespace after another.

mod command;
mod contact;
mod deferral;
mod guarded;
mod job;
pub mod namespaces;
pub mod node_access;
pub mod preflight;
mod results;
mod rollouts;
pub mod series;
mod slots;
mod stray_marks;
mod summary;
mod validation;

pub use self::command::run;
pub use self::job::{Candidate, Job, Order};
pub use self::results::Results;
