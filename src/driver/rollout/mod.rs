//! Drives one pool's rollout: the loop, the Lease and the writes in the background.

pub mod background;
mod checks;
pub mod cluster_events;
mod decision_log;
pub mod evictions;
pub mod journal;
pub mod lease;
pub mod node_writer;
mod pace;
mod recovery_watch;
pub mod rival;
pub mod runner;
mod shoot_events;
mod writer;
