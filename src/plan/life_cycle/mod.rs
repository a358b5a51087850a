//! The phases of a run, and the steps that each of them takes.

mod fence;
mod phase;
pub mod planner;
mod reshape;
mod roll;
mod stand_by;
mod stop;
pub mod stopped;
mod timeout;
