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
pub mod surge_memory;
pub mod surroundings;

pub use self::drain_memory::{Blocked, BlockedBy, Drain, DrainMemory, WorkloadNotes};
pub use self::memory::{Ending, FenceBySet, Halt, Memory, Overruled, Start, Timer};
pub use self::rollout::Rollout;
pub use self::rules::{DrainRules, Rules, StrategyKind};
pub use self::sight::{BlindCause, Blindness, Sight};
pub use self::surroundings::{ClassFault, ClassFaults, Surroundings};
