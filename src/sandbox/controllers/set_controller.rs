//! A model of MCM's MachineSet controller, and of the safety controller that freezes sets.

use serde_json::{Value, json};

use super::label_index::has_all;
use crate::model::objects::meta::count;
use crate::model::objects::{Kind, Machine, PoolObject, Set, keys};
use crate::model::pool::Snapshot;
use crate::model::request::{Request, Verb};

/// The most Machines that one reconcile creates or deletes.
const BURST: usize = 100;

/// An update as MCM makes it: it conflicts with any other change to the object.
pub fn update(object: &PoolObject, patch: Value) -> Request {
    Request::merge_if_unchanged(object.kind, &object.meta, patch)
}

/// The writes of one reconcile, in order. Of the set's Machines, only the `suspects` may have the wrong labels.
pub fn reconcile_suspecting(world: &Snapshot, set: &Set, suspects: &[&Machine]) -> Vec<Request> {
    if set.template.class().is_empty() {
        return Vec::new();
    }
    let members = world.members(set);
    let has_finalizer = set.meta.finalizers.iter().any(|finalizer| finalizer == keys::FINALIZER);
    if set.meta.deleted.is_some() {
        // The finalizer deletes the Machines whatever the propagation policy was.
        let others: Vec<&String> = set.meta.finalizers.iter().filter(|name| *name != keys::FINALIZER).collect();
        return match (has_finalizer, members.is_empty()) {
            (false, _) => Vec::new(),
            (true, true) => vec![update(set, json!({"metadata": {"finalizers": others}}))],
            (true, false) => members.all().filter(|machine| machine.meta.deleted.is_none()).map(delete).collect(),
        };
    }
    if !has_finalizer {
        let finalizers: Vec<&str> = set.meta.finalizers.iter().map(String::as_str).chain([keys::FINALIZER]).collect();
        return vec![update(set, json!({"metadata": {"finalizers": finalizers}}))];
    }
    let claims = claim(world, set, suspects);
    if !claims.is_empty() {
        return claims;
    }
    let mut writes: Vec<Request> =
        members.leaving().filter(|machine| machine.meta.deleted.is_none()).map(delete).collect();
    let (have, want) = (members.living().len(), set.replicas as usize);
    if have > want {
        writes.extend(members.living().take((have - want).min(BURST)).map(delete));
    } else if !set.is_frozen() {
        writes.extend((have..want).take(BURST).map(|_| create(set)));
    }
    writes.extend(status(world, set, suspects));
    writes
}

/// Releases Machines that stopped matching the selector, and adopts ownerless ones that match.
fn claim(world: &Snapshot, set: &Set, suspects: &[&Machine]) -> Vec<Request> {
    let matches = |machine: &&Machine| set.selector.matches(&machine.meta.labels);
    let own = |machine: &Machine, controller| {
        let patch = json!({"metadata": {"ownerReferences": machine.meta.owners_under(controller)}});
        Request::merge_if_unchanged(Kind::Machine, &machine.meta, patch)
    };
    let released = suspects.iter().filter(|machine| !matches(machine)).map(|machine| own(machine, None));
    let adoptable = world.ownerless_machines().living().filter(matches);
    released.chain(adoptable.map(|machine| own(machine, Some(set.meta.as_owner(Kind::Set))))).collect()
}

fn delete(machine: &Machine) -> Request {
    let options = json!({"preconditions": {"uid": machine.meta.uid}});
    Request::new(Kind::Machine, &machine.meta.namespace, machine.name(), Verb::Delete(options))
}

fn create(set: &Set) -> Request {
    let template = set.template.json();
    let mut metadata = json!({
        "generateName": format!("{}-", set.name()),
        "labels": set.template.labels(),
        "ownerReferences": [set.meta.as_owner(Kind::Set)],
    });
    if let Some(annotations) = template["metadata"].get("annotations") {
        metadata["annotations"] = annotations.clone();
    }
    Request::create(Kind::Machine, &set.meta.namespace, json!({"metadata": metadata, "spec": template["spec"]}))
}

/// The counts are from before this reconcile's own writes, so the status lags. `replicas` includes terminating
/// Machines.
fn status(world: &Snapshot, set: &Set, suspects: &[&Machine]) -> Option<Request> {
    let members = world.members(set);
    let labels = set.template.labels();
    let replicas = members.living().len() + members.leaving().len();
    let lacking_labels = suspects.iter().filter(|machine| !has_all(machine, &labels)).count();
    let numbers = [
        ("replicas", replicas),
        ("fullyLabeledReplicas", replicas - lacking_labels),
        ("readyReplicas", members.healthy().len()),
        ("availableReplicas", members.healthy().len()),
        ("observedGeneration", set.meta.generation as usize),
    ];
    if numbers.iter().all(|(field, number)| count(&set.status()[field]) as usize == *number) {
        return None;
    }
    let status: Value = numbers.into_iter().collect();
    Some(Request::merge(Kind::Set, &set.meta, json!({"status": status})).to("status"))
}

/// Freezes a set that has too many Machines, terminating ones included, and thaws one that no longer has.
pub fn check_safety(world: &Snapshot, set: &Set) -> Vec<Request> {
    let members = world.members(set);
    let machines = (members.living().len() + members.leaving().len()) as u64;
    let limit = 2 + match set.meta.controller().and_then(|owner| world.deployments.get(&owner.name)) {
        Some(deployment) => {
            let surge =
                deployment.strategy().amount("maxSurge").map_or(0, |surge| surge.rounded_up(deployment.replicas));
            u64::from(deployment.replicas) + u64::from(surge)
        }
        None => 2 * u64::from(set.replicas),
    };
    let frozen = machines >= limit;
    if frozen == set.is_frozen() && (frozen || !set.overshot()) {
        return Vec::new();
    }
    let condition = frozen.then(|| json!([{"type": "Frozen", "status": "True", "reason": "OverShootingReplicaCount"}]));
    vec![
        Request::merge(Kind::Set, &set.meta, json!({"status": {"machineSetCondition": condition}})).to("status"),
        Request::merge(Kind::Set, &set.meta, json!({"metadata": {"labels": {keys::FREEZE: frozen.then_some("True")}}})),
    ]
}
