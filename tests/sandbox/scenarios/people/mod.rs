//! One person begins a rollout, a second approves it, and a third finds it in the morning.

mod approving;
mod limits;
mod locks;
mod owners;
mod seed;
mod truth;
