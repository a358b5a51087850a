//! Holds `--check` back until a new Node carries the labels, annotations and taints of its `nodeTemplate`.
//!
//! The machine controller copies them one step after the Machine has turned Running. A check that ran at once would
//! judge a Node that is not finished. The wait counts towards `--timeout`, so a Node that never gets them fails the run.
//! Evictions wait for the same step, but only briefly.

use std::time::Duration;

use serde_json::Value;

use crate::model::objects::Machine;
use crate::model::objects::meta::items;
use crate::model::pool::PoolView;
use crate::model::values::Time;
use crate::plan::run::Surroundings;
use crate::plan::run::memory::fingerprint;

/// How long the controller gets when the Node cannot be seen: three of its steps.
const BLIND_WAIT: Duration = Duration::from_secs(15);

/// How long a new Node gets for the labels and devices that come late, and to lose the taints that it starts with.
pub const NODE_FINISHES_WITHIN: Duration = Duration::from_secs(2 * 60);
/// The taints of a Node follow its Ready condition with a short lag, and the condition's time has whole seconds.
const TAINTS_FOLLOW_WITHIN: Duration = Duration::from_secs(2);
/// A change to a Node wakes no plan, so a plan that waits for one looks again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Lag {
    /// The Node lacks this.
    Lacks(String),
    /// The Node cannot be seen, and the machine has only just turned Running.
    Unseen,
}

/// The target's `nodeTemplate`, if it has anything to copy.
fn wanted<'a>(view: &PoolView<'a>) -> Option<&'a Value> {
    let template = &view.target?.set.template.json()["spec"]["nodeTemplate"];
    let has = |field: &str| template["metadata"][field].as_object().is_some_and(|entries| !entries.is_empty());
    (has("labels") || has("annotations") || !items(&template["spec"]["taints"]).is_empty()).then_some(template)
}

/// Why the Node of a healthy machine of the target is not ready for the check, if it is not.
pub fn lag(view: &PoolView, around: Surroundings, machine: &Machine, now: Time) -> Option<Lag> {
    let template = wanted(view)?;
    match around.node_of(machine) {
        Some(node) => node.first_lacking(template).map(Lag::Lacks),
        None => (now < machine.healthy_since + BLIND_WAIT).then_some(Lag::Unseen),
    }
}

/// The machines whose check is held back.
pub fn lagging<'a>(view: &PoolView<'a>, around: Surroundings, now: Time) -> Vec<(&'a Machine, Lag)> {
    let record = view.record.filter(|record| record.options.check && wanted(view).is_some());
    let Some((record, target)) = record.zip(view.target) else { return Vec::new() };
    let is_unchecked =
        |machine: &&Machine| !record.checked.contains(&fingerprint(&machine.meta.uid)) && !record.is_bystander(machine);
    let unchecked = target.members.healthy().filter(is_unchecked);
    unchecked.filter_map(|machine| Some((machine, lag(view, around, machine, now)?))).collect()
}

/// When to plan again for the sake of a check that is held back.
pub fn next_look(view: &PoolView, around: Surroundings, now: Time) -> Option<Time> {
    (!lagging(view, around, now).is_empty()).then(|| now + LOOK_AGAIN)
}

/// When the newest Nodes should be finished at the latest, if one of them takes no Pods yet or lacks a part of its template.
///
/// A Pod that was evicted before then could land on an old Node, and would have to move twice.
pub fn finished_by(view: &PoolView, around: Surroundings, now: Time) -> Option<Time> {
    let newest_first = view.target?.members.healthy().rev();
    let mut just_joined = newest_first.take_while(|machine| now < machine.healthy_since + BLIND_WAIT);
    // The first Pod that moves has only this one Node to try the class on.
    let is_first_move = view.record.is_some_and(|record| record.displaced.is_empty());
    just_joined.find_map(|machine| {
        let (node, latest) = (around.node_of(machine), machine.healthy_since + BLIND_WAIT);
        if node.is_some_and(|node| !node.takes_pods()) || lag(view, around, machine, now).is_some() {
            return Some(latest);
        }
        let settled = node?.readiness_changed + TAINTS_FOLLOW_WITHIN;
        (is_first_move && settled > now).then(|| settled.min(latest))
    })
}
