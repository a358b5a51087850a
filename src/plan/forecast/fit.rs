//! Places the old machines' Pods on the Nodes that there will be when the rollout has ended.
//!
//! It models requests, node selectors, required node affinity, taints and anti-affinity on one Node.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::new_node::NewNode;
use super::{Move, OldMachine, Question};
use crate::model::forecast::CapacitySource;
use crate::model::objects::Node;
use crate::model::objects::meta::text;
use crate::model::objects::node_labels::NodeLabels;
use crate::model::pods::{Pod, Role, Shape};
use crate::model::values::resources::{PODS, Resources};

/// Why a Pod may find no place.
pub enum Misfit {
    /// No Node would take it. The words say why a new one would not.
    NoRoom(String),
    /// It depends on this, which is not known or not modelled.
    Unknown(String),
}

/// Why one Node does not take a Pod.
#[derive(Clone, Copy)]
pub enum Refusal<'a> {
    Labels,
    Taint(&'a str),
    Lacks(&'a str),
    AntiAffinity,
}

/// A Node as it fills up.
struct Host<'a> {
    is_new: bool,
    free: Resources,
    /// Whether it has none of a resource that `free` does not list.
    lists_all_resources: bool,
    labels: &'a NodeLabels,
    unknown_labels: &'a [&'static str],
    taints: &'a [Value],
    pods: Vec<&'a Pod>,
}

impl<'a> Host<'a> {
    fn new(node: &'a NewNode) -> Self {
        Self {
            is_new: true,
            free: node.free.clone(),
            lists_all_resources: node.capacity_from == CapacitySource::Node,
            labels: &node.labels,
            unknown_labels: &node.unknown_labels,
            taints: &node.taints,
            pods: Vec::new(),
        }
    }

    fn existing(question: &'a Question, node: &'a Node) -> Self {
        let mut host = Self {
            is_new: false,
            free: node.allocatable.clone(),
            lists_all_resources: !node.allocatable.is_empty(),
            labels: &node.labels,
            unknown_labels: &[],
            taints: &node.other_taints,
            pods: Vec::new(),
        };
        question.pods.on(&node.meta.name).filter(|pod| pod.is_active()).for_each(|pod| host.take(pod));
        host
    }

    fn take(&mut self, pod: &'a Pod) {
        self.free.subtract(&pod.shape.needs.requests);
        self.pods.push(pod);
    }

    fn refusal(&self, pod: &'a Pod) -> Option<Refusal<'a>> {
        let needs = &pod.shape.needs;
        let matches = |selector| self.labels.may_match(selector, self.unknown_labels);
        let has_affinity = needs.node_affinity.is_empty() || needs.node_affinity.iter().any(matches);
        if !matches(&needs.node_selector) || !has_affinity {
            return Some(Refusal::Labels);
        }
        if let Some(taint) = self.taints.iter().find(|taint| !needs.puts_up_with(taint)) {
            return Some(Refusal::Taint(text(&taint["key"])));
        }
        let is_too_much = |(name, amount): &(&str, u64)| match self.free.get(name) {
            Some(free) => *amount > free,
            None => *amount > 0 && *name != PODS && self.lists_all_resources,
        };
        if let Some((resource, _)) = needs.requests.iter().find(is_too_much) {
            return Some(Refusal::Lacks(resource));
        }
        self.pods.iter().any(|other| avoids(pod, other) || avoids(other, pod)).then_some(Refusal::AntiAffinity)
    }
}

fn avoids(pod: &Pod, other: &Pod) -> bool {
    let matches = pod.shape.needs.avoids.iter().any(|selector| selector.matches(&other.shape.labels));
    matches && pod.namespace_and_name().0 == other.namespace_and_name().0
}

/// Whether a Node that is there now, other than its own, may take the Pod.
pub fn has_room_now(question: &Question, pod: &Pod) -> bool {
    // The newest machines are the likeliest to have room, and a large cluster is not searched further.
    let newest = question.view.target.into_iter().flat_map(|target| target.members.healthy().rev());
    let newest_nodes = newest.filter_map(|machine| question.nodes.node_of(machine));
    let nodes = newest_nodes.chain(question.nodes.nodes.values().map(Rc::as_ref));
    let mut open_nodes = nodes.filter(|node| node.is_ready && !node.cordoned && *node.meta.name != *pod.node);
    open_nodes.any(|node| Host::existing(question, node).refusal(pod).is_none())
}

impl NewNode {
    /// Why it would surely not take the Pod, even with no other Pod on it.
    pub fn refusal<'a>(&'a self, pod: &'a Pod) -> Option<Refusal<'a>> {
        Host::new(self).refusal(pod)
    }
}

impl Refusal<'_> {
    /// Whether a Node that has just joined may yet change its mind: labels and devices come late, and agents lift taints.
    pub fn may_pass(&self) -> bool {
        const START_UP_WORDS: [&str; 4] = ["not-ready", "uninitialized", "startup", "network-unavailable"];
        match self {
            Self::Labels => true,
            Self::Taint(key) => START_UP_WORDS.iter().any(|word| key.contains(word)),
            Self::Lacks(resource) => resource.contains('/'),
            Self::AntiAffinity => false,
        }
    }

    pub fn in_words(self) -> String {
        match self {
            Self::Labels => "the new Nodes do not match its node selector or affinity".to_owned(),
            Self::Taint(key) => format!("it does not tolerate the new Nodes' taint {key}"),
            Self::Lacks(PODS) => "the new Nodes would have all the Pods that they allow".to_owned(),
            Self::Lacks(resource) => format!("the new Nodes would have too little {resource} left"),
            Self::AntiAffinity => "anti-affinity keeps it off the new Nodes".to_owned(),
        }
    }
}

/// The Pods that find no place among `to_come` new Nodes and those that stay, or of which that is not known.
///
/// The Pods of each old machine first try a new Node together. They fit today, so a rollout to machines of the same size
/// raises no false alarm, however full the cluster is. The rest then take the first Node with room, the largest first.
pub fn misfits<'a>(
    question: &'a Question,
    old: &[OldMachine<'a>],
    new_node: &NewNode,
    to_come: usize,
) -> Vec<(Move<'a>, Misfit)> {
    let old_names: HashSet<&str> = old.iter().map(|old| old.node.meta.name.as_str()).collect();
    let stays = |node: &&Rc<Node>| node.is_ready && !node.cordoned && !old_names.contains(node.meta.name.as_str());
    let staying = question.nodes.nodes.values().filter(stays).map(|node| Host::existing(question, node));
    let mut hosts: Vec<Host> = (0..to_come).map(|_| Host::new(new_node)).chain(staying).collect();

    let mut misfits = Vec::new();
    let doubt = |host: &Host, pod: &Pod| {
        let of_node = new_node.unknown_to(&pod.shape.needs).filter(|_| host.is_new);
        of_node.or(pod.shape.needs.not_modelled.map(str::to_owned)).map(Misfit::Unknown)
    };
    let mut left_over = Vec::new();
    for (index, machine) in old.iter().enumerate() {
        // Nothing makes a Pod with no controller again.
        for moved in question.moves_from(machine).filter(|moved| moved.pod.shape.role != Role::Unmanaged) {
            match hosts.get_mut(index).filter(|host| host.is_new && host.refusal(moved.pod).is_none()) {
                Some(host) => {
                    host.take(moved.pod);
                    misfits.extend(doubt(host, moved.pod).map(|misfit| (moved, misfit)));
                }
                None => left_over.push(moved),
            }
        }
    }

    left_over
        .sort_by_cached_key(|moved| Reverse(["cpu", "memory"].map(|name| moved.pod.shape.needs.requests.get(name))));
    // Nodes only fill up, so one that has refused a Pod need not be asked about another of the same shape.
    let mut first_to_ask: HashMap<*const Shape, usize> = HashMap::new();
    for moved in left_over {
        let next = first_to_ask.entry(Rc::as_ptr(&moved.pod.shape)).or_default();
        while hosts.get(*next).is_some_and(|host| host.refusal(moved.pod).is_some()) {
            *next += 1;
        }
        if let Some(host) = hosts.get_mut(*next) {
            host.take(moved.pod);
            misfits.extend(doubt(host, moved.pod).map(|misfit| (moved, misfit)));
        } else {
            let refusal = hosts.first().filter(|host| host.is_new).and_then(|host| host.refusal(moved.pod));
            let words = refusal.map_or_else(|| "no new Node is to come".to_owned(), Refusal::in_words);
            misfits.push((moved, Misfit::NoRoom(words)));
        }
    }
    misfits
}
