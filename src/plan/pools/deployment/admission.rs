//! What a deployment shows before a run takes hold: its unfinished rollout, its own strategy, and reasons to refuse it.

use serde_json::{Value, json};

use crate::model::objects::{Set, StrategySpec, keys};
use crate::model::pool::{PoolView, SetView, State};
use crate::model::problem::Problem;
use crate::model::stored::record::{Cleanup, Options, Purpose, Record, Side};
use crate::plan::goal::Goal;
use crate::plan::pools::interface::Unfinished;

pub fn check_stored_data(view: &PoolView) -> Result<(), Problem> {
    let cause = match &view.head.record {
        Some(Err(cause)) => cause.to_string(),
        Some(Ok(_)) if view.record.is_none() => "is a bare set's".to_owned(),
        _ => return Ok(()),
    };
    Err(Problem::new(format!("the rollout record of {} {cause}", view.id)).hint(manual_way_out(view)))
}

fn manual_way_out(view: &PoolView) -> String {
    let spec = json!({"paused": false, "strategy": {"type": "RollingUpdate"}});
    let patch = json!({"metadata": {"annotations": {keys::RECORD: null}}, "spec": spec});
    let command = kubectl_patch(view, &patch);
    let mut way_out =
        format!("by hand, with the pool's own type and bounds (the controller then finishes the rollout): `{command}`");
    if view.sets.iter().any(|set| set.set.is_closed_by_policy()) {
        way_out += &format!("; then, for the fence policy: `mcmctl release {} --finish`", view.id);
    }
    way_out
}

fn kubectl_patch(view: &PoolView, patch: &Value) -> String {
    format!("kubectl -n {} patch machinedeployment {} --type merge -p '{patch}'", view.namespace(), view.head.name())
}

pub fn check_rollable(goal: &Goal, view: &PoolView) -> Result<(), Problem> {
    let id = view.id;
    if !view.head.spec()["rollbackTo"].is_null() {
        let message =
            format!("{id} has a pending spec.rollbackTo, which the controller acts on only while the pool is released");
        let command = kubectl_patch(view, &json!({"spec": {"rollbackTo": null}}));
        return Err(Problem::new(message).hint(format!("to drop it: `{command}`")));
    }
    if goal.new_name.is_some() || goal.options.cleanup == Some(Cleanup::Rename) {
        return Err(Problem::new(format!("{id} names its own sets; NEW_SET and --cleanup=rename are for bare sets")));
    }
    match goal.label_key.as_deref() {
        None | Some(keys::HASH) => Ok(()),
        Some(_) => Err(Problem::new("--deployment-label-key is for bare sets")),
    }
}

/// The rollout that the record shows, or else the one that only the controller's sets do.
pub fn unfinished(view: &PoolView) -> Option<Unfinished> {
    let deployment = view.head;
    let ours = view.record.filter(|record| record.target.template.same_machines(view.template()));
    if let Some(record) = ours.filter(|_| view.state() != State::Released) {
        let mut record = record.clone();
        // Once the Shoot is reverted, the undoing of its update is an abort like any other.
        if let Purpose::Abort { update_options, .. } = &mut record.purpose
            && !view.is_undoing_gardeners_update()
        {
            *update_options = None;
        }
        // Someone may have edited the settings that replace no machine.
        let live_side = if view.carries_source_template() { &mut record.source } else { &mut record.target };
        live_side.template = deployment.template.clone();
        return Some(Unfinished { record, by_controller: false });
    }
    let target = Side::new(deployment.template.clone(), deployment.change_cause());
    if let Some(left) = overtaken_while_empty(view) {
        let purpose = Purpose::Update { by_controller: true };
        let record =
            Record { options: gates_that_stay(view, left), ..Record::new(purpose, left.proven_side().clone(), target) };
        return Some(Unfinished { record, by_controller: true });
    }
    if !view.is_mid_rollout() {
        return None;
    }
    let record = match (ours, view.record) {
        (Some(ours), _) => {
            let purpose = if ours.is_abort() { Purpose::ABORT } else { ours.purpose.clone() };
            let options = Options { drain: ours.options.drain, ..Options::default() };
            Record { options, ..Record::new(purpose, ours.source.clone(), target) }
        }
        (None, Some(left)) if was_reverted(view, left) => Record::new(Purpose::ABORT, left.target.clone(), target),
        (None, left) => {
            let source = source_of_controllers_rollout(view)?;
            // Leaving a class that was given up is the way back, which nothing may reverse.
            let is_way_back = source.was_given_up();
            let source = Side::new(source.template.with_label(keys::HASH, None), source.change_cause());
            // A restart is mcmctl's doing, even where its record has been lost.
            let restarted = target.template.restart_id().map(|id| source.template.with_restart(id));
            let is_restart = restarted.is_some_and(|restarted| restarted.same_machines(&target.template));
            let purpose = if is_way_back { Purpose::ABORT } else { Purpose::Update { by_controller: !is_restart } };
            let options = left.filter(|_| !is_way_back).map(|left| gates_that_stay(view, left)).unwrap_or_default();
            Record { options, ..Record::new(purpose, source, target) }
        }
    };
    Some(Unfinished { record, by_controller: true })
}

/// With no machine to tell by, only the record knows which class has passed. The newest old set may be one that failed.
fn overtaken_while_empty<'a>(view: &PoolView<'a>) -> Option<&'a Record> {
    let is_empty = view.is_overtaken() && view.state() != State::Released && !view.sets.iter().any(|set| set.is_live());
    view.record.filter(|left| is_empty && !left.proven_side().template.same_machines(view.template()))
}

/// Gates belong to the pool's rollout, and not to its template. They begin again for whatever template has overtaken it.
fn gates_that_stay(view: &PoolView, left: &Record) -> Options {
    if view.state() == State::Released && left.stop.is_none() {
        return Options::default();
    }
    match &left.purpose {
        Purpose::Abort { update_options, .. } => update_options.as_deref().cloned().unwrap_or_default(),
        // A `replace` has a surge of its own, which a rollout may not be entitled to.
        _ if left.replacing.is_some() => Options { max_surge: None, max_unavailable: None, ..left.options.clone() },
        _ => left.options.clone(),
    }
}

/// Whether someone has put the source's template back by hand, while the rollout that left this record was unfinished.
fn was_reverted(view: &PoolView, left: &Record) -> bool {
    !left.is_abort() && left.source.template.same_machines(view.template())
}

/// The controller keeps no note of where it came from. That is the proven side of a rollout of ours which it has
/// overtaken, as long as that has machines, or else the old set that the most healthy machines are in.
fn source_of_controllers_rollout<'a>(view: &PoolView<'a>) -> Option<&'a Set> {
    let proven = view.record.map(|left| &left.proven_side().template);
    let rank = |old: &SetView| {
        let is_proven = old.healthy() > 0 && proven.is_some_and(|proven| old.set.template.same_machines(proven));
        let is_live_and_sound = old.is_live() && !old.set.was_given_up();
        (is_proven, is_live_and_sound, old.healthy(), old.is_live(), old.set.revision())
    };
    view.old_sets().max_by_key(rank).map(|old| old.set)
}

/// The strategy that the deployment is to have when it is released, unless mcmctl could not roll it with that.
pub fn own_strategy(view: &PoolView) -> Result<Value, Problem> {
    let (id, own) = (view.id, view.own_strategy());
    match StrategySpec(&own).kind() {
        "RollingUpdate" | "Recreate" => Ok(own),
        "InPlaceUpdate" => Err(Problem::new(format!("{id} has the InPlaceUpdate strategy, which replaces no machine"))),
        other => {
            Err(Problem::new(format!("{id} has the strategy type {other:?}, and no record of what it had before"))
                .hint(manual_way_out(view)))
        }
    }
}
