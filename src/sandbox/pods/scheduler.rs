//! Puts each Pod on the least loaded Node that will have it.
//!
//! It knows cordons, taints, `nodeSelector` and requests. It knows nothing of affinities, topology and priorities.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::Kubernetes;
use super::agenda::Chore;
use super::census::{Place, Resources, requests_of};
use super::fields::{condition, is_active, is_finished, key_of, node_of};
use crate::model::objects::kind::Kind;
use crate::model::objects::meta::{items, text};
use crate::model::request::Verb;
use crate::sandbox::server::store::Entry;

impl Kubernetes {
    pub(super) fn scheduler_sees_pod(&mut self, entry: &Entry) {
        if entry.removed || is_finished(&entry.after) {
            self.soon(Chore::RetryUnscheduled);
        } else if entry.before.is_none() && node_of(&entry.after).is_empty() {
            self.soon(Chore::Schedule(key_of(&entry.after)));
        }
    }

    pub(super) fn retry_unscheduled(&mut self) {
        for pod in self.census.pods_on("") {
            self.agenda.add(Duration::ZERO, Chore::Schedule(key_of(&pod)));
        }
    }

    pub(super) fn schedule(&self, key: &str) {
        let Some(pod) = self.census.pods.get(key).filter(|pod| node_of(pod).is_empty() && is_active(pod)) else {
            return;
        };
        let requests = requests_of(pod);
        let mut refusals: BTreeMap<&str, u32> = BTreeMap::new();
        let mut candidates = Vec::new();
        for (name, place) in &self.census.places {
            let Some(node) = &place.node else { continue };
            match refusal(pod, &requests, place, node) {
                Some(reason) => *refusals.entry(reason).or_default() += 1,
                None => {
                    let is_avoided = has_untolerated_taint(pod, node, &["PreferNoSchedule"]);
                    candidates.push((is_avoided, load(place), place.pods.len(), name));
                }
            }
        }
        let Some((.., node)) = candidates.into_iter().min() else {
            return self.write_status(Kind::Pod, pod, unschedulable(&refusals));
        };
        self.write(Kind::Pod, pod, Verb::MergePatch(json!({"spec": {"nodeName": node}})));
        if condition(pod, "PodScheduled") == "False" {
            self.write_status(Kind::Pod, pod, json!({"conditions": [{"type": "PodScheduled", "status": "True"}]}));
        }
    }
}

/// Why the Node will not have the Pod. A Node that does not say how much it has of a resource has enough of it.
fn refusal(pod: &Value, requests: &Resources, place: &Place, node: &Value) -> Option<&'static str> {
    let is_lacking = |(resource, amount): (&String, &u64)| {
        let wanted = place.requested.get(resource).unwrap_or(&0).saturating_add(*amount);
        place.allocatable.get(resource).is_some_and(|allocatable| wanted > *allocatable)
    };
    if !place.is_ready {
        Some("not ready")
    } else if node["spec"]["unschedulable"] == true {
        Some("cordoned")
    } else if !is_meant_for(pod, node) {
        Some("ruled out by a selector or a taint")
    } else {
        requests.iter().any(is_lacking).then_some("full")
    }
}

/// Whether the Pod's selector and the Node's taints let the two come together.
pub fn is_meant_for(pod: &Value, node: &Value) -> bool {
    let mut wanted_labels = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
    wanted_labels.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && !has_untolerated_taint(pod, node, &["NoSchedule", "NoExecute"])
}

fn has_untolerated_taint(pod: &Value, node: &Value, effects: &[&str]) -> bool {
    let is_tolerated = |taint: &Value| {
        items(&pod["spec"]["tolerations"]).iter().any(|toleration| {
            let covers = |field: &str| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
            let has_value = toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]);
            covers("key") && covers("effect") && has_value
        })
    };
    items(&node["spec"]["taints"]).iter().any(|taint| effects.contains(&text(&taint["effect"])) && !is_tolerated(taint))
}

/// The shares of the Node's processors and memory that are taken, added up, in thousandths.
fn load(place: &Place) -> u64 {
    let share = |resource: &str| {
        let (requested, allocatable) = (place.requested.get(resource)?, place.allocatable.get(resource)?);
        requested.checked_div(allocatable / 1000)
    };
    share("cpu").unwrap_or(0).saturating_add(share("memory").unwrap_or(0))
}

fn unschedulable(refusals: &BTreeMap<&str, u32>) -> Value {
    let nodes: u32 = refusals.values().sum();
    let reasons: Vec<String> = refusals.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    let message = format!("0/{nodes} nodes are available: {}", reasons.join(", "));
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    json!({"phase": "Pending", "conditions": [condition]})
}
