//! What the record keeps of a workload that a drain has taken Pods from.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::pods::WorkloadId;
use crate::model::values::Time;

/// It is stored as a list of three numbers, as a record may have thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, u64, u8)", into = "(u32, u64, u8)")]
pub struct Displacement {
    /// How many Pods it had ready before a drain took one, or its size if that has become less.
    pub ready: u32,
    /// When its youngest Pod was created, as of its first eviction. Any younger one counts as moved.
    pub youngest: Time,
    /// A Pod of it was down already when it was evicted, so a moved Pod that is down proves nothing by itself.
    pub moved_a_down_pod: bool,
}

impl From<(u32, u64, u8)> for Displacement {
    fn from((ready, seconds, moved_a_down_pod): (u32, u64, u8)) -> Self {
        Self { ready, youngest: Time::default() + Duration::from_secs(seconds), moved_a_down_pod: moved_a_down_pod > 0 }
    }
}

impl From<Displacement> for (u32, u64, u8) {
    fn from(Displacement { ready, youngest, moved_a_down_pod }: Displacement) -> Self {
        (ready, youngest.since(Time::default()).as_secs(), moved_a_down_pod.into())
    }
}

/// What is wrong with the Pods, as the run that drives the rollout sees it. `get` reads no Pod, and shows this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodTrouble {
    #[serde(flatten)]
    pub subject: TroubleWith,
    pub message: String,
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TroubleWith {
    Workload(WorkloadId),
    /// The name of a machine that cannot be drained.
    Machine(String),
}
