//! The two patches by which `replace` takes a machine out of its set, and puts it back.
//!
//! A set builds a machine for one that it loses, and deletes one when it has too many. Each patch changes the label, the
//! owner and the priority at once, so MCM never sees half of it and no crash can leave half of it.

use serde_json::{Value, json};

use super::priority::annotations_to_go_before;
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::machine::{DEFAULT_PRIORITY, Machine};
use crate::model::objects::meta::Owner;
use crate::model::objects::workload::Set;
use crate::model::pool::view::{PoolView, SetView};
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
    let requests = failed.map(|(set, machine)| attach(set.set, machine, None)).collect();
    Step::write_all(requests, "these detached machines have failed")
}

/// Puts back every machine of a `replace` that has been overruled, or has lost its record.
///
/// The set then has one too many. MCM takes a machine that does not run yet if there is one. Otherwise it would take the
/// oldest, so the detached one, whose replacement is running, is put first.
pub fn return_all(view: &PoolView) -> Step {
    let mut requests = Vec::new();
    for set in view.real_sets() {
        let mut not_running = set.set.replicas.saturating_sub(set.healthy());
        for machine in view.snapshot.detached_from(set.set).filter(|machine| machine.meta.deleted.is_none()) {
            let stays = machine.is_healthy() && not_running > 0;
            not_running -= u32::from(stays);
            requests.push(attach(set.set, machine, (!stays).then(|| lowest_priority(set))));
        }
    }
    Step::write_all(requests, "no `replace` is left to look after these detached machines")
}
