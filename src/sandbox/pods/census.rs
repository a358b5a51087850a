//! The Pods and the Nodes as the store last showed them, indexed for the scheduler and the kubelets.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::fields::{is_finished, is_node_ready, key_of, name_of, node_of, thousandths};
use crate::model::objects::meta::items;
use crate::sandbox::server::store::Entry;

/// Thousandths of each resource, by its name. A Pod takes one of `pods`.
pub type Resources = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Census {
    /// By `NAMESPACE/NAME`.
    pub pods: BTreeMap<String, Rc<Value>>,
    /// By the name of the Node. The Pods that have none are under the empty name.
    pub places: BTreeMap<String, Place>,
}

#[derive(Default)]
pub struct Place {
    /// `None` if Pods name a Node that does not exist.
    pub node: Option<Rc<Value>>,
    pub is_ready: bool,
    pub allocatable: Resources,
    pub requested: Resources,
    pub pods: BTreeSet<String>,
}

fn resources(list: &Value) -> impl Iterator<Item = (String, u64)> {
    let entries = list.as_object().into_iter().flatten();
    entries.filter_map(|(name, quantity)| Some((name.clone(), thousandths(quantity)?)))
}

/// What the Pod takes of its Node. One that has finished takes nothing.
pub fn requests_of(pod: &Value) -> Resources {
    if is_finished(pod) {
        return Resources::new();
    }
    let mut sum = Resources::from([("pods".to_owned(), 1000)]);
    for container in items(&pod["spec"]["containers"]) {
        for (name, amount) in resources(&container["resources"]["requests"]) {
            let total = sum.entry(name).or_default();
            *total = total.saturating_add(amount);
        }
    }
    sum
}

impl Census {
    pub fn pod_changed(&mut self, entry: &Entry) {
        let key = key_of(&entry.after);
        if let Some(before) = self.pods.remove(&key) {
            let place = self.places.entry(node_of(&before).to_owned()).or_default();
            place.pods.remove(&key);
            for (name, amount) in requests_of(&before) {
                place.requested.entry(name).and_modify(|total| *total = total.saturating_sub(amount));
            }
            self.forget_if_empty(node_of(&before));
        }
        if !entry.removed {
            let place = self.places.entry(node_of(&entry.after).to_owned()).or_default();
            place.pods.insert(key.clone());
            for (name, amount) in requests_of(&entry.after) {
                let total = place.requested.entry(name).or_default();
                *total = total.saturating_add(amount);
            }
            self.pods.insert(key, entry.after.clone());
        }
    }

    pub fn node_changed(&mut self, entry: &Entry) {
        let name = name_of(&entry.after);
        let place = self.places.entry(name.to_owned()).or_default();
        place.node = (!entry.removed).then(|| entry.after.clone());
        place.is_ready = !entry.removed && is_node_ready(&entry.after);
        place.allocatable = resources(&entry.after["status"]["allocatable"]).collect();
        self.forget_if_empty(name);
    }

    fn forget_if_empty(&mut self, node: &str) {
        if self.places.get(node).is_some_and(|place| place.node.is_none() && place.pods.is_empty()) {
            self.places.remove(node);
        }
    }

    pub fn pods_on(&self, node: &str) -> Vec<Rc<Value>> {
        let keys = self.places.get(node).into_iter().flat_map(|place| &place.pods);
        keys.filter_map(|key| self.pods.get(key).cloned()).collect()
    }
}
