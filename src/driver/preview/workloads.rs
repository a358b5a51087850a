//! Copies the Nodes, the Pods and the budgets into a preview's simulation, from the little that is kept of them.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::placement::{Placement, quantities};
use crate::model::objects::{Kind, Machine, Node, keys};
use crate::model::pods::pod::{MIRROR, SAFE_TO_EVICT};
use crate::model::pods::{DisruptionBudget, Pod, PodPhase, Role, WorkloadId};
use crate::model::pool::{PoolView, Snapshot};
use crate::model::values::Time;
use crate::model::values::resources::Resources;
use crate::plan::pod_rules::{Obstacle, Occupants, gravest_obstacle};
use crate::sandbox::cloud::apply_node_template;

/// A simulated Pod takes many times the memory of one that is only watched, so no more than these are copied.
const MOST_PODS: usize = 500;

pub struct Copied {
    pub objects: Vec<(Kind, Value)>,
    /// False if there were too many Pods, and only those that block a drain were taken.
    pub has_all_that_move: bool,
}

/// The Nodes of other pools come too, since a Pod may move there, and their Pods count for the budgets.
pub fn copy<'a>(view: &PoolView<'a>, cluster: &'a Snapshot, now: Time) -> Copied {
    let mut pods = concerned_pods(view, cluster);
    let has_all_that_move = pods.len() <= MOST_PODS;
    if !has_all_that_move {
        pods = blocking_pods(view, cluster, now);
    }
    let mut placement = Placement::new(view, cluster);
    let mut objects: Vec<_> = pods.values().map(|pod| (Kind::Pod, pod_json(pod, placement.spec_of(pod)))).collect();
    let mut nodes = BTreeMap::new();
    let own_nodes: HashSet<&str> = view.machines().filter_map(Machine::node).collect();
    for (name, node) in &cluster.nodes {
        // What the Pods that are left out take of another pool's Node is not there to be had.
        let mut room = node.allocatable.clone();
        let is_left_out = |pod: &&Pod| pod.phase != PodPhase::Finished && !pods.contains_key(pod.name());
        for pod in cluster.pods.on(name).filter(is_left_out).filter(|_| !own_nodes.contains(&**name)) {
            room.subtract(&pod.shape.needs.requests);
        }
        nodes.insert(&**name, node_json(node, json!(placement.labels.get(&**name)), &room));
    }
    for set in &view.sets {
        for machine in set.members.all() {
            let Some(node) = cluster.node_of(machine) else { continue };
            let Some(json) = nodes.get_mut(&*node.meta.name) else { continue };
            json["metadata"]["labels"][keys::MACHINE_NAME] = json!(machine.name());
            apply_node_template(json, &set.set.template.json()["spec"]["nodeTemplate"]);
            if let Some(Obstacle::LocalData(claim)) =
                Occupants::of(machine, cluster, &cluster.pods, now).gravest_obstacle()
            {
                objects.extend(local_data_json(claim, &node.meta.name));
            }
        }
    }
    objects.extend(nodes.into_values().map(|node| (Kind::Node, node)));
    objects.extend(cluster.pods.budgets.values().map(|budget| (Kind::Budget, budget_json(budget))));
    Copied { objects, has_all_that_move }
}

/// The Pods of the pool's Nodes, and those elsewhere that share a workload or a budget with one that has to move.
fn concerned_pods<'a>(view: &PoolView<'a>, cluster: &'a Snapshot) -> BTreeMap<&'a str, &'a Pod> {
    let pods = &cluster.pods;
    let own_nodes: HashSet<&str> = view.machines().filter_map(Machine::node).collect();
    let to_move = || own_nodes.iter().flat_map(|node| pods.to_move(node));
    let workloads: HashSet<WorkloadId> = to_move().filter_map(Pod::replica_of).collect();
    let budgets: HashSet<&str> = to_move().flat_map(|pod| pods.budgets_of(pod)).map(DisruptionBudget::name).collect();
    let is_concerned = |pod: &&Pod| {
        own_nodes.contains(&*pod.node)
            || pod.replica_of().is_some_and(|workload| workloads.contains(&workload))
            || pods.budgets_of(pod).any(|budget| budgets.contains(budget.name()))
    };
    let unfinished = pods.all().filter(|pod| pod.phase != PodPhase::Finished);
    unfinished.filter(is_concerned).take(MOST_PODS + 1).map(|pod| (pod.name(), pod)).collect()
}

/// One Pod of each machine that cannot be drained, so that the rehearsal ends as the rollout would.
fn blocking_pods<'a>(view: &PoolView<'a>, cluster: &'a Snapshot, now: Time) -> BTreeMap<&'a str, &'a Pod> {
    let blocks = |pod: &&Pod| gravest_obstacle(&cluster.pods, pod, now).is_some_and(Obstacle::is_lasting);
    let blocking = view
        .machines()
        .filter_map(|machine| Occupants::of(machine, cluster, &cluster.pods, now).to_move().find(blocks));
    blocking.take(MOST_PODS).map(|pod| (pod.name(), pod)).collect()
}

fn local_data_json(claim: &str, node: &str) -> [(Kind, Value); 2] {
    let (namespace, name) = claim.split_once('/').unwrap_or_default();
    let on_node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let volume =
        json!({"metadata": {"name": node}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}}}});
    [
        (Kind::Claim, json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"volumeName": node}})),
        (Kind::Volume, volume),
    ]
}

fn readiness(is_ready: bool, since: Time) -> Value {
    json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": since}])
}

fn node_json(node: &Node, labels: Value, room: &Resources) -> Value {
    let mut taints = node.other_taints.clone();
    taints.extend(node.tainted.then(|| json!({"key": keys::TAINT, "value": "True", "effect": "PreferNoSchedule"})));
    let annotations = node.has_our_cordon.then(|| json!({keys::CORDON: ""}));
    json!({
        "metadata": {"name": node.meta.name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": node.provider_id, "unschedulable": node.cordoned, "taints": taints},
        "status": {"conditions": readiness(node.is_ready, node.readiness_changed), "allocatable": quantities(room)},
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
        "status": {"phase": phase, "conditions": readiness(pod.is_ready(), pod.readiness_changed)},
    });
    json["metadata"]["creationTimestamp"] = json!(pod.meta.created);
    if !shape.lacks_probe {
        json["spec"]["containers"][0]["readinessProbe"] = json!({});
    }
    if shape.role == Role::Job {
        json["spec"]["restartPolicy"] = json!("Never");
    }
    if let Some(workload) = &shape.workload {
        let group = if workload.is_built_in { "apps/v1" } else { "operator/v1" };
        let owner = json!({"apiVersion": group, "kind": workload.kind, "name": workload.name, "controller": true});
        json["metadata"]["ownerReferences"] = json!([shape.replica_set.as_ref().map_or(owner, |set| json!(set))]);
    }
    if shape.role == Role::NodeBound && pod.daemon_of().is_none() {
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
