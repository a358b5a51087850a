//! Every patch to a Node: the taint and the autoscaler annotations of a rollout, and the cordon of a drain.

use serde_json::{Value, json};

use crate::model::objects::{Kind, Machine, Node, keys};
use crate::model::pool::{PoolId, PoolView, SetView, Snapshot};
use crate::model::request::Request;

/// How many patches one step sends.
pub const AT_ONCE: usize = 256;

/// Taints the old Nodes and shields them all. The target's come first, so that a rollback untaints them at once.
pub fn during<'a>(view: &'a PoolView, nodes: &'a Snapshot) -> impl Iterator<Item = Request> + 'a {
    let replacing = view.old_sets().any(SetView::is_live);
    view.target.into_iter().chain(view.old_sets()).flat_map(move |set| {
        let mark = move |node: &Node| patch(node, !view.is_target(set), replacing || node.shielded_by_rollout);
        set.survivors().filter_map(move |machine| mark(markable_node(nodes, machine)?))
    })
}

/// A zone that stands by is shielded too. The autoscaler takes it to be rolling, and would drain a Node for nothing.
pub fn while_standing_by<'a>(view: &'a PoolView, nodes: &'a Snapshot) -> impl Iterator<Item = Request> + 'a {
    let has_new_machines = view.sets_in_use() > 1;
    let living = view.sets.iter().flat_map(|set| set.survivors());
    living
        .filter_map(|machine| markable_node(nodes, machine))
        .filter_map(move |node| patch(node, node.tainted && has_new_machines, true))
}

pub fn undone<'a>(view: &'a PoolView, nodes: &'a Snapshot) -> impl Iterator<Item = Request> + 'a {
    let undo = |machine: &Machine| {
        let node = markable_node(nodes, machine)?;
        // MCM keeps the autoscaler off a Node whose Machine it preserves.
        patch(node, false, node.shielded_by_rollout && machine.preserved_until.is_some())
    };
    view.machines().filter_map(undo)
}

fn markable_node<'a>(nodes: &'a Snapshot, machine: &Machine) -> Option<&'a Node> {
    nodes.node_of(machine).filter(|node| !nodes.unmarkable_nodes.contains(&node.meta.name))
}

/// Whether a Node of the set has the taint, or `None` if there is a Node that cannot be seen and none has.
///
/// MCM lifts the taint only from the Nodes of a set that notes it, so that note has to outlast the taint.
pub fn has_tainted_nodes(set: SetView, nodes: Option<&Snapshot>) -> Option<bool> {
    let mut are_all_seen = true;
    for machine in set.survivors().filter(|machine| machine.is_healthy() || machine.has_joined) {
        match nodes.and_then(|nodes| nodes.node_of(machine)) {
            Some(node) if node.tainted => return Some(true),
            Some(_) => {}
            None => are_all_seen = false,
        }
    }
    are_all_seen.then_some(false)
}

/// A shield that someone else set is left as it is, and is not marked as removable.
fn patch(node: &Node, tainted: bool, shielded: bool) -> Option<Request> {
    let mut patch = json!({});
    if tainted != node.tainted {
        let ours = json!({"key": keys::TAINT, "value": "True", "effect": "PreferNoSchedule"});
        let taints: Vec<&Value> = node.other_taints.iter().chain(tainted.then_some(&ours)).collect();
        patch["spec"]["taints"] = if taints.is_empty() { Value::Null } else { json!(taints) };
    }
    if shielded && !node.shielded || !shielded && node.shielded_by_rollout {
        let value = shielded.then_some("true");
        patch["metadata"]["annotations"] = json!({keys::SHIELD: value, keys::SHIELD_BY_ROLLOUT: value});
    }
    (patch != json!({})).then(|| Request::merge_if_unchanged(Kind::Node, &node.meta, patch))
}

pub fn cordon(node: &Node, pool: &PoolId) -> Request {
    let patch = json!({"metadata": {"annotations": {keys::CORDON: pool.to_string()}}, "spec": {"unschedulable": true}});
    // A cordon that a person has set just now must not get our mark.
    Request::merge_if_unchanged(Kind::Node, &node.meta, patch)
}

pub fn uncordon(node: &Node) -> Request {
    let patch = json!({"metadata": {"annotations": {keys::CORDON: null}}, "spec": {"unschedulable": null}});
    Request::merge(Kind::Node, &node.meta, patch)
}
