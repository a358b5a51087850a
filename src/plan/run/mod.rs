//! What every step of a running rollout reads, and what the run remembers between two plans.

pub mod drain_memory;
pub mod freshness;
pub mod memory;
pub mod progress_clock;
pub mod reversal;
pub mod rollout;
pub mod rules;
pub mod sight;
pub mod storage;
pub mod surroundings;
