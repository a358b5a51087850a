//! Drives one pool's rollout: the loop, the Lease, the operator's check and the writes in the background.

pub mod background;
pub mod check;
pub mod cluster_events;
mod decision_log;
pub mod lease;
pub mod rival;
pub mod runner;
