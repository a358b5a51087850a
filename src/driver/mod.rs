//! Carries out what the planner decides, and everything else that takes I/O: leases, signals, checks, several pools.

pub mod check;
pub mod fleet;
mod forecaster;
pub mod guard;
pub mod inspect;
pub mod locate;
pub mod node_cluster;
pub mod observer;

pub mod locking;
pub mod notices;
mod permits;
mod prerequisites;
mod preview;
pub mod reporter;
pub mod rollout;
pub mod run_ids;
pub mod scale;
pub mod session;
pub mod signals;
pub mod user;
