//! Puts each Pod on the least loaded Node that will have it.
//!
//! It knows cordons, taints, `nodeSelector`, requests and a strict spread over the Nodes. It knows nothing of affinities,
//! zones and priorities.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::Kubernetes;
use super::agenda::Chore;
use super::census::{Place, Resources, requests_of};
use super::fields::{condition, is_active, key_of, node_of};
use crate::model::objects::Kind;
use crate::model::objects::meta::{count, items, text};
use crate::model::request::Verb;
use crate::sandbox::server::store::Entry;

impl Kubernetes {
    pub(super) fn scheduler_sees_pod(&mut self, entry: &Entry) {
        // A Pod that has been placed may have evened out a spread.
        let is_placed = entry.before.as_deref().is_some_and(|before| node_of(before) != node_of(&entry.after));
        if entry.removed || !is_active(&entry.after) || is_placed {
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
        let most_on_one_node = self.most_on_one_node(pod);
        let mut refusals: BTreeMap<&str, u32> = BTreeMap::new();
        let mut candidates = Vec::new();
        for (name, place) in &self.census.places {
            let Some(node) = &place.node else { continue };
            let is_crowded = most_on_one_node.is_some_and(|most| self.siblings_on(pod, name) >= most);
            match refusal(pod, &requests, place, node).or(is_crowded.then_some("ruled out by the topology spread")) {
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

    /// How many of its workload's Pods a Node may have under the Pod's spread. A cordoned Node counts for the skew too.
    fn most_on_one_node(&self, pod: &Value) -> Option<usize> {
        let is_strict = |spread: &&Value| {
            spread["topologyKey"] == "kubernetes.io/hostname" && spread["whenUnsatisfiable"] == "DoNotSchedule"
        };
        let spread = items(&pod["spec"]["topologySpreadConstraints"]).iter().find(is_strict)?;
        let counts = |node: &Value| {
            has_wanted_labels(pod, node)
                && (spread["nodeTaintsPolicy"] != "Honor" || node["spec"]["unschedulable"] != true)
        };
        let counted = self.census.places.iter().filter(|(_, place)| place.node.as_deref().is_some_and(counts));
        let fewest = counted.map(|(name, _)| self.siblings_on(pod, name)).min()?;
        Some(fewest + count(&spread["maxSkew"]) as usize)
    }

    fn siblings_on(&self, pod: &Value, node: &str) -> usize {
        let is_sibling = |other: &Value| {
            is_active(other)
                && other["metadata"]["ownerReferences"][0]["name"] == pod["metadata"]["ownerReferences"][0]["name"]
        };
        self.census.pods_on(node).iter().filter(|other| is_sibling(other)).count()
    }
}

/// Why the Node will not have the Pod. A Node that does not say how much it has of a resource has enough of it.
fn refusal(pod: &Value, requests: &Resources, place: &Place, node: &Value) -> Option<&'static str> {
    let is_lacking = |(resource, amount): (&String, &u64)| {
        let wanted = place.requested.get(resource).unwrap_or(&0).saturating_add(*amount);
        place.allocatable.get(resource).is_some_and(|allocatable| wanted > *allocatable)
    };
    let cordon = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
    if !place.is_ready {
        Some("not ready")
    } else if node["spec"]["unschedulable"] == true && !tolerates(pod, &cordon) {
        Some("cordoned")
    } else if !is_meant_for(pod, node) {
        Some("ruled out by a selector or a taint")
    } else {
        requests.iter().any(is_lacking).then_some("full")
    }
}

/// Whether the Pod's selector and the Node's taints let the two come together.
pub fn is_meant_for(pod: &Value, node: &Value) -> bool {
    has_wanted_labels(pod, node) && !has_untolerated_taint(pod, node, &["NoSchedule", "NoExecute"])
}

fn has_wanted_labels(pod: &Value, node: &Value) -> bool {
    let mut wanted_labels = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
    wanted_labels.all(|(key, value)| node["metadata"]["labels"][key] == *value)
}

fn has_untolerated_taint(pod: &Value, node: &Value, effects: &[&str]) -> bool {
    items(&node["spec"]["taints"])
        .iter()
        .any(|taint| effects.contains(&text(&taint["effect"])) && !tolerates(pod, taint))
}

fn tolerates(pod: &Value, taint: &Value) -> bool {
    items(&pod["spec"]["tolerations"]).iter().any(|toleration| {
        let covers = |field: &str| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
        let has_value = toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]);
        covers("key") && covers("effect") && has_value
    })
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
