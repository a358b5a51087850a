//! What the record keeps of a workload that a drain has taken Pods from.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::pods::WorkloadId;
use crate::model::values::Time;

/// It is stored as a list of four numbers, as a record may have thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Displacement {
    /// How many Pods it had ready before a drain took one, or its size if that has become less.
    pub ready: u32,
    /// When its youngest Pod was created, as of its first eviction. Any younger one counts as moved.
    pub youngest: Time,
    /// A Pod of it was down already when it was evicted, so a moved Pod that is down proves nothing by itself.
    pub moved_a_down_pod: bool,
    /// The fingerprint of the template whose Pods were steady on the old Nodes, or 0 if none was.
    pub steady_template: u16,
}

type Stored = (u32, u64, u8, u16);

impl From<Stored> for Displacement {
    fn from((ready, seconds, moved_a_down_pod, steady_template): Stored) -> Self {
        Self {
            ready,
            youngest: Time::default() + Duration::from_secs(seconds),
            moved_a_down_pod: moved_a_down_pod > 0,
            steady_template,
        }
    }
}

impl From<Displacement> for Stored {
    fn from(Displacement { ready, youngest, moved_a_down_pod, steady_template }: Displacement) -> Self {
        (ready, youngest.since(Time::default()).as_secs(), moved_a_down_pod.into(), steady_template)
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
