//! What a Node of the target will be like before it has any Pod but those of DaemonSets.

use serde::Deserialize;
use serde_json::Value;

use super::Question;
use crate::model::forecast::CapacitySource;
use crate::model::objects::meta::{items, text};
use crate::model::objects::node::READINESS_TAINTS;
use crate::model::objects::node_labels::NodeLabels;
use crate::model::objects::{Machine, Node};
use crate::model::pods::needs::{HOSTNAME, Needs};
use crate::model::pods::{PodPhase, Role};
use crate::model::pool::SetView;
use crate::model::values::resources::{PODS, Resources};

/// The labels that depend on the class, each with the field of the class's `nodeTemplate` that gives its value.
const CLASS_LABELS: [(&str, &str); 4] = [
    ("node.kubernetes.io/instance-type", "instanceType"),
    ("topology.kubernetes.io/region", "region"),
    ("topology.kubernetes.io/zone", "zone"),
    ("kubernetes.io/arch", "architecture"),
];

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

pub struct NewNode {
    pub capacity_from: CapacitySource,
    /// What the DaemonSets leave. Only a Node of the class shows that a resource which is not listed is not there.
    pub free: Resources,
    pub labels: NodeLabels,
    pub unknown_labels: Vec<&'static str>,
    pub taints: Vec<Value>,
}

impl NewNode {
    /// It is modelled on a Node that the rollout has brought, or else on one of the pool, of the target class if it can be.
    pub fn of<'a>(question: &Question<'a>) -> Self {
        let is_of_target_class = |set: &SetView| set.set.template.class() == question.target().class();
        let with_node = |set: &SetView<'a>| {
            let node = set.members.healthy().find_map(|machine| question.nodes.node_of(machine))?;
            Some((*set, node))
        };
        let brought = first_new_node(question);
        let samples = question.view.sets.iter().filter_map(with_node);
        let sample = brought.or_else(|| samples.max_by_key(|(set, _)| is_of_target_class(set)));
        let is_alike = sample.is_some_and(|(set, _)| is_of_target_class(&set));
        let (class_template, own_template) =
            (&question.class["nodeTemplate"], &question.target().json()["spec"]["nodeTemplate"]);

        let (capacity_from, mut free) = match sample {
            Some((_, node)) if is_alike && !node.allocatable.is_empty() => {
                (CapacitySource::Node, node.allocatable.clone())
            }
            _ => allocatable_by_class(class_template, sample.map(|(_, node)| node)),
        };
        let on_sample = sample.into_iter().flat_map(|(_, node)| question.pods.on(&node.meta.name));
        for pod in on_sample.filter(|pod| pod.shape.role == Role::NodeBound && pod.phase != PodPhase::Finished) {
            free.subtract(&pod.shape.needs.requests);
        }

        let mut labels = NodeLabels::default();
        if let Some((set, node)) = sample {
            labels.clone_from(&node.labels);
            labels_of(&set.set.template.json()["spec"]["nodeTemplate"]).for_each(|(key, _)| labels.remove(key));
        }
        labels.set(HOSTNAME, "a new Node");
        let mut unknown_labels = Vec::new();
        for (label, field) in CLASS_LABELS.into_iter().filter(|_| !is_alike) {
            match class_template[field].as_str() {
                Some(value) => labels.set(label, value),
                None => unknown_labels.push(label),
            }
        }
        for (key, value) in labels_of(own_template) {
            labels.set(key, value);
            unknown_labels.retain(|label| *label != key);
        }
        // A kubelet can register taints that no template shows. A cordon or a lapse in readiness says nothing of the class.
        let is_of_the_class = |taint: &&Value| {
            let key = text(&taint["key"]);
            key != CORDON_TAINT && !READINESS_TAINTS.contains(&key)
        };
        let registered = brought.iter().flat_map(|(_, node)| &node.other_taints).filter(is_of_the_class);
        let taints = items(&own_template["spec"]["taints"]).iter().chain(registered).cloned().collect();
        Self { capacity_from, free, labels, unknown_labels, taints }
    }

    /// What the Pod asks for that is not known of this Node, in words.
    pub fn unknown_to(&self, needs: &Needs) -> Option<String> {
        if let Some(label) = self.unknown_labels.iter().find(|label| needs.selects_by(label)) {
            return Some(format!("a new Node's label {label}"));
        }
        let is_unknown = |(name, amount): &(&str, u64)| *name != PODS && *amount > 0 && self.free.get(name).is_none();
        let (resource, _) = needs.requests.iter().find(is_unknown)?;
        match self.capacity_from {
            CapacitySource::Node => None,
            CapacitySource::Class => Some(format!("a new Node's {resource}")),
            CapacitySource::Unknown => Some("a new Node's capacity".to_owned()),
        }
    }
}

fn first_new_node<'a>(question: &Question<'a>) -> Option<(SetView<'a>, &'a Node)> {
    let (record, target) = question.record.zip(question.view.target)?;
    let is_under_way = question.view.record.is_some() && target.set.template.same_machines(&record.target.template);
    let is_new =
        |machine: &&Machine| is_under_way && !question.replaces(target, machine) && !record.is_bystander(machine);
    let mut nodes = target.members.healthy().filter(is_new).filter_map(|machine| question.nodes.node_of(machine));
    Some((target, nodes.find(|node| node.is_ready)?))
}

fn labels_of(node_template: &Value) -> impl Iterator<Item = (&str, &str)> {
    let labels = node_template["metadata"]["labels"].as_object().into_iter().flatten();
    labels.map(|(key, value)| (key.as_str(), text(value)))
}

/// A class gives the whole of the machine. The kubelet is taken to reserve as much of that as on an old Node, and to
/// allow as many Pods.
fn allocatable_by_class(node_template: &Value, old_node: Option<&Node>) -> (CapacitySource, Resources) {
    let read = |field: &str| Resources::deserialize(&node_template[field]).unwrap_or_default();
    let mut allocatable = read("capacity");
    if allocatable.is_empty() {
        return (CapacitySource::Unknown, allocatable);
    }
    allocatable.raise_to(&read("virtualCapacity"));
    // A class calls it `gpu`, and the autoscaler reads that as this resource.
    if let Some(cards) = allocatable.get("gpu") {
        allocatable.set("nvidia.com/gpu", cards);
    }
    if let Some(node) = old_node {
        allocatable.subtract(&node.reserved);
        if let Some(places) = allocatable.get(PODS).or(node.allocatable.get(PODS)) {
            allocatable.set(PODS, places);
        }
    }
    (CapacitySource::Class, allocatable)
}
