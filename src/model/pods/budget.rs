//! PodDisruptionBudgets.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::pod::{Pod, PodPhase};
use crate::model::objects::Meta;
use crate::model::objects::meta::{count, items, text};
use crate::model::values::{Selector, Time};

/// A budget that has allowed nothing for this long is not just waiting for a Pod to start.
const LONGEST_POD_START: Duration = Duration::from_secs(2 * 60);

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Value")]
pub struct DisruptionBudget {
    pub meta: Meta,
    /// A budget without a selector covers no Pod, and one with an empty selector covers its whole namespace.
    pub selector: Option<Selector>,
    /// How many of its ready Pods may be evicted now.
    pub allowed: u32,
    /// How many may be evicted when all of its Pods are ready. With `maxUnavailable: 0` that is none.
    pub slack: u32,
    /// Whether a running Pod that is not ready may be evicted now.
    pub lets_unready_pods_go: bool,
    /// When it last began or ceased to allow disruptions.
    pub changed: Option<Time>,
    /// Its `spec`, from which a simulation works out the rest.
    pub spec: Value,
}

impl DisruptionBudget {
    /// `NAMESPACE/NAME`.
    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn namespace(&self) -> &str {
        self.name().split_once('/').map_or("", |(namespace, _)| namespace)
    }

    /// Whether the API server would refuse to evict this Pod of the budget's now.
    pub fn holds_back(&self, pod: &Pod) -> bool {
        let is_idle = pod.is_terminating() || pod.phase != PodPhase::Running;
        self.allowed == 0 && !is_idle && (pod.is_ready() || !self.lets_unready_pods_go)
    }

    /// Whether its owner has asked for no disruption at all, whatever the number of Pods.
    pub fn says_never(&self) -> bool {
        let most_away = &self.spec["maxUnavailable"];
        *most_away == 0 || most_away == "0%" || self.spec["minAvailable"] == "100%"
    }

    /// Whether it allows nothing only because a Pod is being replaced, as happens in any drain.
    pub fn is_about_to_allow(&self, now: Time) -> bool {
        self.slack > 0 && self.changed.is_some_and(|since| now.since(since) < LONGEST_POD_START)
    }
}

impl From<Value> for DisruptionBudget {
    fn from(mut json: Value) -> Self {
        let (spec, status) = (json["spec"].take(), &json["status"]);
        let (healthy, desired) = (count(&status["currentHealthy"]), count(&status["desiredHealthy"]));
        let allows = items(&status["conditions"]).iter().find(|condition| condition["type"] == "DisruptionAllowed");
        Self {
            meta: Meta::deserialize(&json["metadata"]).unwrap_or_default().across_namespaces(),
            selector: Some(&spec["selector"]).filter(|selector| !selector.is_null()).map(Selector::from_value),
            allowed: count(&status["disruptionsAllowed"]),
            slack: count(&status["expectedPods"]).saturating_sub(desired),
            lets_unready_pods_go: spec["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
                || (1..=healthy).contains(&desired),
            changed: allows.and_then(|condition| Time::parse(text(&condition["lastTransitionTime"]))),
            spec,
        }
    }
}
