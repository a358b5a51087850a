//! What a rollout would cost the workloads. `docs/events.schema.json` describes the JSON form.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// The machines go, and none comes in their place.
    #[serde(skip)]
    pub is_of_shrink: bool,
    /// Whether it is of a rollout that drains.
    pub drain: bool,
    pub machines_to_replace: usize,
    pub pods_to_move: usize,
    pub capacity_from: CapacitySource,
    /// In the order of their kinds, and within a kind those with the most Pods first.
    pub risks: Vec<Risk>,
    /// The Deployments whose new Pods `--surge-pods` starts before their old ones go.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<String>,
}

/// What shows how much a new Node can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CapacitySource {
    /// A Node of the target class.
    Node,
    /// The `nodeTemplate` of the target class.
    Class,
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Risk {
    pub kind: RiskKind,
    /// The budget, the workload or the Pod that it is about. For an unknown, what is not known.
    pub subject: String,
    pub message: String,
    pub pod_count: usize,
    /// The first few of the Pods, as `NAMESPACE/NAME`.
    pub pods: Vec<String>,
    /// Every machine that has one of the Pods.
    pub machines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RiskKind {
    BlockedByBudget,
    LocalData,
    NoRoom,
    SingleReplica,
    SingleNode,
    NoController,
    RunningJob,
    EmptyDir,
    Unknown,
}
