//! The two patches by which `replace` takes a machine out of its set, and puts it back.
//!
//! A set builds a machine for one that it loses, and deletes one when it has too many. Each patch changes the label, the
//! owner and the priority at once, so MCM never sees half of it and no crash can leave half of it.

use std::cmp::Reverse;
use std::rc::Rc;

use serde_json::{Value, json};

use super::priority::{annotations_to_go_before, put_before};
use crate::model::objects::machine::DEFAULT_PRIORITY;
use crate::model::objects::{Kind, Machine, Owner, Set, Withdrawal, keys};
use crate::model::pool::{PoolView, SetView};
use crate::model::request::Request;
use crate::plan::step::Step;

/// The set stays the machine's first owner, where the autoscaler and the garbage collector look for it.
fn owners(set: &Set, machine: &Machine, controller: bool) -> Vec<Owner> {
    let others = machine.meta.owners.iter().filter(|owner| owner.uid != set.meta.uid).cloned();
    [Owner { controller, ..set.meta.as_owner(Kind::Set) }].into_iter().chain(others).collect()
}

fn patch(machine: &Machine, metadata: Value) -> Request {
    Request::merge_if_unchanged(Kind::Machine, &machine.meta, json!({"metadata": metadata}))
}

pub fn detach(set: &Set, machine: &Machine) -> Request {
    let (labels, annotations) = (json!({keys::HASH: null}), json!({keys::DETACHED: set.name()}));
    patch(
        machine,
        json!({"labels": labels, "annotations": annotations, "ownerReferences": owners(set, machine, false)}),
    )
}

/// With a priority to `go_before`, it is the machine that the set deletes in turn.
pub fn attach(set: &Set, machine: &Machine, go_before: Option<i64>) -> Request {
    let go_before = go_before.filter(|priority| machine.priority() >= *priority);
    let mut annotations = go_before.map_or_else(|| json!({}), |priority| annotations_to_go_before(priority, machine));
    annotations[keys::DETACHED] = Value::Null;
    let labels = json!({keys::HASH: set.template.label(keys::HASH)});
    patch(machine, json!({"labels": labels, "annotations": annotations, "ownerReferences": owners(set, machine, true)}))
}

/// The priority of the machine that the set would delete first.
pub fn lowest_priority(set: SetView) -> i64 {
    set.members.living().map(Machine::priority).min().unwrap_or(DEFAULT_PRIORITY)
}

/// Nobody deletes a machine that has failed outside a set, so it goes back to be deleted there.
pub fn return_failed(view: &PoolView) -> Step {
    let failed = view.detached().filter(|(_, machine)| machine.is_leaving() && machine.meta.deleted.is_none());
    let requests = failed.map(|(set, machine)| attach(set.set, machine, Some(lowest_priority(set)))).collect();
    Step::write_all(requests, "these detached machines have failed")
}

/// Puts back every machine of a `replace` that has been overruled, or has lost its record.
pub fn return_all(view: &PoolView) -> Step {
    Step::for_any(view.real_sets(), |set| return_to(view, set))
}

/// The set has one too many for each machine that comes back. That is the machine itself if it is ill or drained.
/// Otherwise it is its replacement, which may have passed no gate, and which is the youngest machine of the set.
fn return_to(view: &PoolView, set: SetView) -> Step {
    // One that is still being drained has Pods, and cannot serve until a run that sees its Node has put it back.
    let can_return = |machine: &&Rc<Machine>| {
        machine.meta.deleted.is_none() && (machine.withdrawal != Some(Withdrawal::Draining) || !machine.is_healthy())
    };
    let detached = view.snapshot.detached_from(set.set).filter(can_return);
    let (staying, going): (Vec<&Machine>, Vec<&Machine>) = detached
        .map(|machine| &**machine)
        .partition(|machine| set.serves(machine) || machine.preserved_until.is_some());
    if staying.is_empty() && going.is_empty() {
        return Step::Done;
    }
    let vacancies = set.set.replicas.saturating_sub(set.living()) as usize;
    let mut youngest_first: Vec<&Machine> = set.survivors().collect();
    youngest_first.sort_by_key(|machine| Reverse(machine.meta.created));
    let surplus = staying.len().saturating_sub(vacancies).min(youngest_first.len());
    let (replacements, others) = youngest_first.split_at(surplus);
    let lowest_kept = others.iter().chain(&staying).map(|machine| machine.priority()).min().unwrap_or(DEFAULT_PRIORITY);

    // MCM would delete some other machine before a preserved one, so the pool keeps one too many instead.
    let has_preserved_replacement = replacements.iter().any(|machine| machine.preserved_until.is_some());
    let (staying, replacements) =
        if has_preserved_replacement { (&[][..], &[][..]) } else { (&staying[..], replacements) };
    put_before(lowest_kept, replacements.iter().copied().filter(|machine| machine.priority() >= lowest_kept)).then(
        || {
            let to_stay = staying.iter().map(|machine| attach(set.set, machine, None));
            let to_go = going.iter().map(|machine| attach(set.set, machine, Some(lowest_kept)));
            Step::write_all(
                to_stay.chain(to_go).collect(),
                "no `replace` is left to look after these detached machines",
            )
        },
    )
}
