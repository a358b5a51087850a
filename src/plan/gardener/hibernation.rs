//! When Gardener needs a pool at once, whatever mcmctl is doing with it.

use std::rc::Rc;

use crate::model::objects::{Machine, keys};
use crate::model::pool::{PoolId, PoolView};
use crate::plan::run::{ClassFault, Rollout};

/// Gardener labels every Machine of the shoot for a forced deletion, and then scales all of its deployments to 0.
///
/// Either sign alone has other causes: a person who frees one stuck machine, or an autoscaler that empties a pool.
pub fn is_hibernating(view: &PoolView) -> bool {
    let snapshot = view.snapshot;
    let is_forced =
        |machine: &Rc<Machine>| machine.meta.labels.get(keys::FORCE_DELETION).is_some_and(|value| value == "True");
    let keeps_machines = |name: &String| {
        let other = PoolId { name: name.clone(), ..view.id.clone() };
        PoolView::of(snapshot, &other).is_some_and(|other| other.is_gardeners() && other.desired() > 0)
    };
    view.desired() == 0
        && view.is_gardeners()
        && snapshot.machines.values().any(is_forced)
        && !snapshot.deployments.keys().any(keeps_machines)
}

/// Whether a hold would hang the Shoot's hibernation or its deletion.
pub fn must_be_let_go(view: &PoolView) -> bool {
    view.head.meta.deleted.is_some() || is_hibernating(view)
}

/// Why the rollout has to end although nothing has been decided about its class, if it does.
pub fn why_it_ends_unjudged(rollout: &Rollout) -> Option<String> {
    let Rollout { goal, view, record, surroundings, .. } = *rollout;
    let (source, target) = (record.source.template.class(), view.template().class());
    let is_source_gone = || {
        let is_missing = surroundings.class_faults.and_then(|faults| faults.get(source)) == Some(&ClassFault::Missing);
        is_missing && record.changes_class() && view.old_sets().all(|old| old.healthy() == 0) && !record.is_abort()
    };
    let cause = match goal.intent.rolls() {
        true if is_hibernating(view) => "the Shoot is being hibernated".to_owned(),
        true if goal.intent.is_guard() && is_source_gone() => format!("the old class {source} has been deleted"),
        _ => return None,
    };
    Some(match record.failure() {
        _ if !record.replaces_machines() => format!("{cause}, so {} is released", view.id),
        Some(_) => {
            format!("{cause}, so {} is released, and will have class {target} although that has failed", view.id)
        }
        None => format!("{cause}, so {} is released, and will have class {target} unjudged", view.id),
    })
}
