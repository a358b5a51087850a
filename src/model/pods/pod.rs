//! Pods, cut down to the fields in use: a cluster can have tens of thousands.

use std::rc::Rc;

use serde::Deserialize;

use super::needs::{Needs, Spec, Volume};
use super::owner::{WorkloadId, WorkloadName};
use crate::model::objects::condition::Condition;
use crate::model::objects::meta::or_default;
use crate::model::objects::meta::{Labels, Meta};
use crate::model::values::time::Time;

pub const MIRROR: &str = "kubernetes.io/config.mirror";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// A scheduler's message lists every reason for every Node.
const LONGEST_REASON: usize = 300;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "PodJson")]
pub struct Pod {
    /// Its labels are in `shape`, and it has no annotations and no owners.
    pub meta: Meta,
    /// Empty until it is scheduled.
    pub node: Box<str>,
    pub phase: PodPhase,
    has_ready_condition: bool,
    /// When it last turned ready or unready, or else when it was created.
    pub readiness_changed: Time,
    /// Why it is not ready, in the cluster's words.
    pub trouble: Box<str>,
    pub shape: Rc<Shape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodPhase {
    Pending,
    Running,
    Finished,
}

/// What the Pods of one workload usually have in common. They share one copy of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub labels: Labels,
    pub workload: Option<WorkloadName>,
    pub role: Role,
    /// It has a volume that has to be detached from one Node before it can be attached to the next.
    pub has_volumes: bool,
    pub has_empty_dir: bool,
    /// It is marked `safe-to-evict: "false"`.
    pub asks_to_stay: bool,
    /// The Pods of a StatefulSet differ in their labels, and still share this.
    pub needs: Rc<Needs>,
}

/// What becomes of a Pod when its Node goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Its workload makes another.
    Replica(WorkloadId),
    /// It would have to start its work again.
    Job,
    /// It has no controller, and would be lost for good.
    Unmanaged,
    /// A DaemonSet's Pod or a mirror Pod. It belongs to its Node, and is never evicted.
    NodeBound,
}

impl Pod {
    /// `NAMESPACE/NAME`.
    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn namespace_and_name(&self) -> (&str, &str) {
        self.name().split_once('/').unwrap_or(("", self.name()))
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deleted.is_some()
    }

    pub fn is_ready(&self) -> bool {
        self.has_ready_condition && self.phase == PodPhase::Running && !self.is_terminating()
    }

    /// Whether a drain has to get it off its Node.
    pub fn has_to_move(&self) -> bool {
        self.phase != PodPhase::Finished && self.shape.role != Role::NodeBound
    }

    /// Its workload, if that keeps a number of Pods ready.
    pub fn replica_of(&self) -> Option<WorkloadId> {
        match self.shape.role {
            Role::Replica(workload) => Some(workload),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodJson {
    metadata: Meta,
    spec: Spec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    ready: bool,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Condition>,
}

impl Status {
    /// The earliest thing that has gone wrong on the way to being ready.
    fn trouble(&self) -> String {
        let unscheduled = self.conditions.iter().find(|entry| entry.kind == "PodScheduled" && entry.status == "False");
        if let Some(condition) = unscheduled {
            return condition.in_words();
        }
        let mut containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        let waiting = containers.find_map(|container| Some((&container.name, container.state.waiting.as_ref()?)));
        if let Some((name, waiting)) = waiting {
            return format!("its container {name} waits with {}", waiting.in_words());
        }
        match self.container_statuses.iter().find(|container| !container.ready) {
            Some(container) => format!("its container {} is not ready", container.name),
            None if self.phase == "Running" => "a readiness condition is not met".to_owned(),
            None => "it has not started".to_owned(),
        }
    }
}

impl From<PodJson> for Pod {
    fn from(PodJson { mut metadata, spec, status }: PodJson) -> Self {
        let workload = WorkloadName::of(&metadata);
        let role = match &workload {
            _ if metadata.annotation(MIRROR).is_some() => Role::NodeBound,
            Some(workload) if workload.kind == "DaemonSet" => Role::NodeBound,
            Some(workload) if workload.kind == "Job" => Role::Job,
            Some(workload) => Role::Replica(workload.id()),
            None => Role::Unmanaged,
        };
        let node = spec.node_name.as_str().into();
        let shape = Shape {
            workload,
            role,
            has_volumes: spec.volumes.iter().any(Volume::is_attached),
            has_empty_dir: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            asks_to_stay: metadata.annotation(SAFE_TO_EVICT) == Some("false"),
            labels: std::mem::take(&mut metadata.labels),
            needs: Rc::new(spec.needs(role == Role::NodeBound)),
        };
        let has_ready_condition = status.conditions.iter().any(|entry| entry.kind == "Ready" && entry.status == "True");
        let trouble =
            if has_ready_condition { String::new() } else { status.trouble().chars().take(LONGEST_REASON).collect() };
        let ready_condition = status.conditions.iter().find(|entry| entry.kind == "Ready");
        Self {
            readiness_changed: ready_condition.map_or(metadata.created, |ready| ready.since.max(metadata.created)),
            meta: metadata.across_namespaces(),
            node,
            phase: match status.phase.as_str() {
                "Succeeded" | "Failed" => PodPhase::Finished,
                "Pending" => PodPhase::Pending,
                // The API server holds a Pod in any other phase to its budget.
                _ => PodPhase::Running,
            },
            has_ready_condition,
            trouble: trouble.into(),
            shape: Rc::new(shape),
        }
    }
}
