//! Copies the Nodes, the Pods and the budgets into a preview's simulation, from the little that is kept of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::placement::{Placement, quantities};
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::node::Node;
use crate::model::pods::budget::DisruptionBudget;
use crate::model::pods::pod::{MIRROR, Pod, PodPhase, Role, SAFE_TO_EVICT};
use crate::model::pool::snapshot::Snapshot;
use crate::model::pool::view::PoolView;
use crate::sandbox::cloud::apply_node_template;

/// The Nodes of other pools come too, since a Pod may move there, and their Pods count for the budgets.
pub fn copy<'a>(view: &PoolView<'a>, cluster: &'a Snapshot) -> Vec<(Kind, Value)> {
    let mut placement = Placement::new(view, cluster);
    let unfinished = cluster.pods.all().filter(|pod| pod.phase != PodPhase::Finished);
    let mut objects: Vec<_> = unfinished.map(|pod| (Kind::Pod, pod_json(pod, placement.spec_of(pod)))).collect();

    let mut nodes = BTreeMap::new();
    for (name, node) in &cluster.nodes {
        nodes.insert(&**name, node_json(node, json!(placement.labels.get(&**name))));
    }
    for set in &view.sets {
        for machine in set.members.all() {
            if let Some(node) = cluster.node_of(machine).and_then(|node| nodes.get_mut(&*node.meta.name)) {
                node["metadata"]["labels"][keys::MACHINE_NAME] = json!(machine.name());
                apply_node_template(node, &set.set.template.json()["spec"]["nodeTemplate"]);
            }
        }
    }
    objects.extend(nodes.into_values().map(|node| (Kind::Node, node)));
    objects.extend(cluster.pods.budgets.values().map(|budget| (Kind::Budget, budget_json(budget))));
    objects
}

fn readiness(is_ready: bool) -> Value {
    json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}])
}

fn node_json(node: &Node, labels: Value) -> Value {
    let mut taints = node.other_taints.clone();
    taints.extend(node.tainted.then(|| json!({"key": keys::TAINT, "value": "True", "effect": "PreferNoSchedule"})));
    let annotations = node.has_our_cordon.then(|| json!({keys::CORDON: ""}));
    json!({
        "metadata": {"name": node.meta.name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": node.provider_id, "unschedulable": node.cordoned, "taints": taints},
        "status": {"conditions": readiness(node.is_ready), "allocatable": quantities(&node.allocatable)},
    })
}

fn budget_json(budget: &DisruptionBudget) -> Value {
    let (namespace, name) = budget.name().split_once('/').unwrap_or_default();
    json!({"metadata": {"namespace": namespace, "name": name}, "spec": budget.spec})
}

fn pod_json(pod: &Pod, spec: Value) -> Value {
    let ((namespace, name), shape) = (pod.namespace_and_name(), &pod.shape);
    let phase = if pod.phase == PodPhase::Running { "Running" } else { "Pending" };
    let mut json = json!({
        "metadata": {"namespace": namespace, "name": name, "labels": shape.labels, "deletionTimestamp": pod.meta.deleted},
        "spec": spec,
        "status": {"phase": phase, "conditions": readiness(pod.is_ready())},
    });
    json["status"]["conditions"][0]["lastTransitionTime"] = json!(pod.readiness_changed);
    if let Some(workload) = &shape.workload {
        let owner = json!({"kind": workload.kind, "name": workload.name, "controller": true});
        json["metadata"]["ownerReferences"] = json!([owner]);
    }
    let is_of_daemon_set = shape.workload.as_ref().is_some_and(|workload| workload.kind == "DaemonSet");
    if shape.role == Role::NodeBound && !is_of_daemon_set {
        json["metadata"]["annotations"][MIRROR] = json!("");
    }
    if shape.asks_to_stay {
        json["metadata"]["annotations"][SAFE_TO_EVICT] = json!("false");
    }
    if shape.has_volumes {
        json["spec"]["volumes"] = json!([{"persistentVolumeClaim": {}}]);
    }
    json
}
