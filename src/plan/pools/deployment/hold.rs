//! Takes a deployment from the controller, takes it again after a reconcile, and notices when it is lost.

use serde_json::json;

use crate::model::edit::Edit;
use crate::model::objects::{Deployment, StrategySpec, keys};
use crate::model::pool::PoolView;
use crate::model::stored::record::Record;
use crate::model::stored::replaced::Replaced;
use crate::plan::gardener::hibernation;
use crate::plan::gates;
use crate::plan::goal::{Goal, Intent};
use crate::plan::run::{Memory, Overruled, Rollout, Rules, storage};
use crate::plan::step::Step;

/// One patch sets the strategy type that MCM ignores, the target's template and the record.
pub fn take<'a>(goal: &Goal, view: &PoolView<'a>, record: &Record, rules: Rules) -> Edit<'a> {
    let (deployment, side) = (view.head, record.side_on_deployment());
    let template = &side.template;
    let mut edit = held(view, record, rules).annotate(keys::REVISION, Some(&view.revision_for(template).to_string()));
    if deployment.spec()["paused"] == true && !record.holds_paused {
        edit = edit.spec("paused", ());
    }
    if !deployment.template.same_entirely(template) {
        edit = edit.spec("template", template);
    }
    if let Intent::Scale(resize) = &goal.intent {
        // The size changes in the same write, so that the paused controller never acts on it.
        edit = edit.spec("replicas", resize.replicas);
    }
    let is_returning = record.purpose.is_rollback() && !deployment.template.same_machines(template);
    if let Some(earlier) = view.set_with(template).filter(|_| is_returning) {
        // As in the controller's rollback, the deployment gets back the annotations that it had then.
        let (then, today) = (&earlier.set.meta, &deployment.meta);
        for key in then.annotations.keys().chain(today.annotations.keys()).filter(|key| keys::is_copied(key)) {
            edit = edit.annotate(key, then.annotation(key));
        }
    }
    note_replaced(edit, view, record).annotate(keys::CHANGE_CAUSE, side.change_cause.as_deref())
}

/// A machine's Node cannot be found out once it has gone, so the names are noted at the start.
fn note_replaced<'a>(edit: Edit<'a>, view: &PoolView, record: &Record) -> Edit<'a> {
    let (Some(replacing), Some(mut replaced)) = (&record.replacing, Replaced::of(&view.head.meta)) else { return edit };
    view.machines().filter(|machine| replacing.is_chosen(machine)).for_each(|machine| replaced.add(machine));
    edit.annotate(keys::REPLACED, Some(&replaced.encode()))
}

/// With `paused` as part of the hold, a reconcile that restores the strategy leaves the pool paused, and not rolling.
fn held<'a>(view: &PoolView<'a>, record: &Record, rules: Rules) -> Edit<'a> {
    // MCM v0.52 crashes on a deployment without these two fields, whatever its type.
    let bounds = json!({"maxSurge": rules.surge, "maxUnavailable": rules.unavailable});
    let strategy = json!({"spec": {"strategy": {"type": keys::HELD_STRATEGY, "rollingUpdate": bounds}}});
    let edit = storage::with_record(view, record).merge(&strategy);
    if record.holds_paused { edit.spec("paused", true) } else { edit }
}

/// Takes hold again after a reconcile. The strategy that it has written is the pool's own from now on.
pub fn take_again(rollout: &Rollout, memory: &mut Memory) -> Step {
    let Rollout { view, record, .. } = *rollout;
    let Some(deployment) = view.deployment else { return Step::Done };
    if deployment.is_held() && (deployment.is_paused() || !record.holds_paused) {
        return Step::Done;
    }
    let strategy = if deployment.is_held() { &record.strategy } else { deployment.strategy().0 };
    let record = Record { strategy: strategy.clone(), ..record.clone() };
    let rules = Rules::new(view, Some(&record)).unwrap_or(rollout.rules);
    // The controller has had the pool for a moment, and may have resized any set.
    memory.freshness.suspect_missing_machines();
    memory.was_reconciled = true;
    Step::edit(held(view, &record, rules), "a reconcile has restored the strategy")
}

/// Whether a restored strategy is only a reconcile's doing, and no one's wish to take the pool over.
fn is_reconciled(rollout: &Rollout) -> bool {
    let is_rollable = |deployment: &Deployment| {
        let strategy = deployment.strategy();
        strategy.kind() == StrategySpec(&rollout.record.strategy).kind()
            && ["maxSurge", "maxUnavailable"].into_iter().all(|field| strategy.amount(field).is_ok())
    };
    (rollout.view.is_gardeners() || rollout.record.guarded) && rollout.view.deployment.is_some_and(is_rollable)
}

pub fn overruled(rollout: &Rollout) -> Option<Overruled> {
    let Rollout { goal, view, record, .. } = *rollout;
    let (id, deployment) = (view.id, view.head);
    if deployment.meta.deleted.is_some() && goal.intent.rolls() {
        return Some(Overruled::because(format!("someone has deleted {id}")));
    }
    if let Some(reason) = hibernation::why_it_ends_unjudged(rollout) {
        return Some(Overruled { leaves_class_unjudged: record.replaces_machines(), ..Overruled::because(reason) });
    }
    if !deployment.template.same_machines(&record.side_on_deployment().template) {
        let wanted = &record.side_on_deployment().template;
        let lacks_only_the_restart = deployment.template.restart_id().is_none()
            && wanted
                .restart_id()
                .is_some_and(|restart| deployment.template.with_restart(restart).same_machines(wanted));
        if view.is_gardeners() && lacks_only_the_restart {
            let reason = format!("Gardener has dropped the restart from the template of {id}, as it does up to v1.131");
            return Some(Overruled::because(reason));
        }
        let class = deployment.template.class();
        return Some(Overruled::because(format!("someone has changed the template of {id}, to class {class}")));
    }
    if view.deployment.is_some_and(Deployment::is_held) || is_reconciled(rollout) {
        return None;
    }
    let puts_source_back = !view.is_gardeners() && (record.at_canary() || gates::is_open(view, record));
    let consequence = if puts_source_back { "; a gate was still open, so the old template is back" } else { "" };
    Some(Overruled {
        puts_source_back,
        ..Overruled::because(format!("someone has restored the strategy of {id}{consequence}"))
    })
}
