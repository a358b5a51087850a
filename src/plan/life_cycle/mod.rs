//! The phases of a run, and the steps that each of them takes.

mod closed;
mod fault;
mod fence;
pub mod out_of_sight;
mod phase;
pub mod planner;
mod reshape;
mod roll;
mod stand_by;
mod stop;
pub mod stopped;
mod timeout;
