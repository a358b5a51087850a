//! The planner by itself, on objects that the sandbox has built. No controller runs.

mod forecast;
mod steps;
