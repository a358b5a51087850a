//! Copies the Nodes, the Pods and the budgets into a preview's simulation, from the little that is kept of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::node::Node;
use crate::model::pods::budget::DisruptionBudget;
use crate::model::pods::pod::{MIRROR, Pod, PodPhase, Role, SAFE_TO_EVICT};
use crate::model::pool::snapshot::Snapshot;
use crate::model::pool::view::PoolView;
use crate::sandbox::cloud::apply_node_template;

/// The Nodes of other pools come too, since a Pod may move there, and their Pods count for the budgets.
pub fn copy(view: &PoolView, cluster: &Snapshot) -> Vec<(Kind, Value)> {
    let mut nodes: BTreeMap<&str, Value> =
        cluster.nodes.iter().map(|(name, node)| (&**name, node_json(node))).collect();
    for set in &view.sets {
        for machine in set.members.all() {
            if let Some(node) = cluster.node_of(machine).and_then(|node| nodes.get_mut(&*node.meta.name)) {
                node["metadata"]["labels"][keys::MACHINE_NAME] = json!(machine.name());
                apply_node_template(node, &set.set.template.json()["spec"]["nodeTemplate"]);
            }
        }
    }
    let nodes = nodes.into_values().map(|node| (Kind::Node, node));
    let budgets = cluster.pods.budgets.values().map(|budget| (Kind::Budget, budget_json(budget)));
    let unfinished = cluster.pods.all().filter(|pod| pod.phase != PodPhase::Finished);
    nodes.chain(budgets).chain(unfinished.map(|pod| (Kind::Pod, pod_json(pod)))).collect()
}

fn readiness(is_ready: bool) -> Value {
    json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}])
}

fn node_json(node: &Node) -> Value {
    let mut taints = node.other_taints.clone();
    taints.extend(node.tainted.then(|| json!({"key": keys::TAINT, "value": "True", "effect": "PreferNoSchedule"})));
    json!({
        "metadata": {"name": node.meta.name, "annotations": node.has_our_cordon.then(|| json!({keys::CORDON: ""}))},
        "spec": {"providerID": node.provider_id, "unschedulable": node.cordoned, "taints": taints},
        "status": {"conditions": readiness(node.is_ready)},
    })
}

fn budget_json(budget: &DisruptionBudget) -> Value {
    let (namespace, name) = budget.name().split_once('/').unwrap_or_default();
    json!({"metadata": {"namespace": namespace, "name": name}, "spec": budget.spec})
}

fn pod_json(pod: &Pod) -> Value {
    let ((namespace, name), shape) = (pod.namespace_and_name(), &pod.shape);
    let phase = if pod.phase == PodPhase::Running { "Running" } else { "Pending" };
    let mut json = json!({
        "metadata": {"namespace": namespace, "name": name, "labels": shape.labels, "deletionTimestamp": pod.meta.deleted},
        "spec": {"nodeName": pod.node},
        "status": {"phase": phase, "conditions": readiness(pod.is_ready())},
    });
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
