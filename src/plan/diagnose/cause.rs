//! One thing that a pool is waiting for.

use serde::Serialize;

/// In the order of how much they matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    ControllerDown,
    Class,
    MachineControllerDown,
    Frozen,
    Provider,
    DeletionFailed,
    UpdateFailed,
    Unhealthy,
    WorkloadNotReady,
    EvictionBlocked,
    DrainBlocked,
    Preserved,
    NodeNotReady,
    CriticalComponents,
    NotJoined,
    NotCreated,
    UnknownPhase,
    NodeTemplate,
    Updating,
    WorkloadStarting,
    Evicting,
    Booting,
    Draining,
    Deleting,
    Kept,
    MachineController,
    Controller,
    Floor,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub reason: Reason,
    pub machines: Vec<String>,
    pub message: String,
}
