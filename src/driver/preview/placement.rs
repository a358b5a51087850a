//! Tells a preview's scheduler where each Pod may run.
//!
//! A Node's labels are kept only as hashes, so they cannot be copied. Instead each rule that Pods have for their Nodes
//! becomes a made-up label on the Nodes that meet it. New Nodes inherit those from an old Node of their pool.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::model::objects::meta::items;
use crate::model::pods::{Pod, Role};
use crate::model::pool::{PoolView, Snapshot};
use crate::model::values::Selector;
use crate::model::values::resources::{PODS, Resources};

pub struct Placement<'a> {
    cluster: &'a Snapshot,
    /// Every taint that a Node has or will have, once.
    taints: Vec<&'a Value>,
    /// The label that stands for each node selector and node affinity.
    rules: HashMap<(&'a Selector, &'a [Selector]), String>,
    /// The made-up labels, by the name of the Node.
    pub labels: BTreeMap<&'a str, BTreeMap<String, &'static str>>,
}

impl<'a> Placement<'a> {
    pub fn new(view: &PoolView<'a>, cluster: &'a Snapshot) -> Self {
        let on_nodes = cluster.nodes.values().flat_map(|node| &node.other_taints);
        let in_templates =
            view.sets.iter().flat_map(|set| items(&set.set.template.json()["spec"]["nodeTemplate"]["spec"]["taints"]));
        let mut taints: Vec<&Value> = Vec::new();
        for taint in on_nodes.chain(in_templates) {
            if !taints.iter().any(|known| ["key", "value", "effect"].iter().all(|field| known[field] == taint[field])) {
                taints.push(taint);
            }
        }
        Self { cluster, taints, rules: HashMap::new(), labels: BTreeMap::new() }
    }

    /// The part of the Pod's `spec` that the scheduler reads.
    pub fn spec_of(&mut self, pod: &'a Pod) -> Value {
        let needs = &pod.shape.needs;
        let mut requests = quantities(&needs.requests);
        // The scheduler counts the Pod's place itself.
        requests.remove(PODS);
        let mut spec = json!({"nodeName": pod.node, "containers": [{"resources": {"requests": requests}}]});
        if pod.shape.role == Role::NodeBound {
            // A DaemonSet is taken to run on a new Node if it runs on the old ones.
            let label = format!("runs-{}", pod.shape.workload.as_ref().map_or(0, |workload| workload.id()));
            self.labels.entry(&pod.node).or_default().insert(label.clone(), "");
            spec["nodeSelector"] = json!({label: ""});
            spec["tolerations"] = json!([{"operator": "Exists"}]);
            return spec;
        }
        if !needs.node_selector.is_empty() || !needs.node_affinity.is_empty() {
            spec["nodeSelector"] = json!({self.label_for(&needs.node_selector, &needs.node_affinity): ""});
        }
        let tolerated =
            self.taints.iter().filter(|taint| taint["effect"] != "PreferNoSchedule" && needs.puts_up_with(taint));
        spec["tolerations"] = tolerated.map(|taint| Value::clone(taint)).collect();
        spec
    }

    fn label_for(&mut self, selector: &'a Selector, affinity: &'a [Selector]) -> String {
        if let Some(label) = self.rules.get(&(selector, affinity)) {
            return label.clone();
        }
        let label = format!("meets-{}", self.rules.len());
        for (name, node) in &self.cluster.nodes {
            let matches = |selector: &Selector| node.labels.may_match(selector, &[]);
            if matches(selector) && (affinity.is_empty() || affinity.iter().any(matches)) {
                self.labels.entry(name).or_default().insert(label.clone(), "");
            }
        }
        self.rules.insert((selector, affinity), label.clone());
        label
    }
}

/// The amounts as Kubernetes writes them.
pub fn quantities(resources: &Resources) -> BTreeMap<&str, String> {
    resources.iter().map(|(name, thousandths)| (name, format!("{thousandths}m"))).collect()
}
