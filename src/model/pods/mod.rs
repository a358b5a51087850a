//! What runs on a pool's Nodes: Pods, the workloads that they belong to, and their disruption budgets.
//!
//! These come from every namespace of the Nodes' cluster, so the name in their metadata is `NAMESPACE/NAME`.

pub mod budget;
mod controller;
pub mod index;
pub mod needs;
pub mod owner;
pub mod pod;
mod sharing;
pub mod storage;
pub mod surge;

pub use self::budget::DisruptionBudget;
pub use self::controller::ControllerReading;
pub use self::index::{Pods, Replicas};
pub use self::owner::{WorkloadId, WorkloadName};
pub use self::pod::{Pod, PodPhase, Role, Shape};
