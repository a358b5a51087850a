//! Takes a deployment from the controller, and notices when someone has taken it back.

use serde_json::json;

use crate::model::edit::Edit;
use crate::model::objects::keys;
use crate::model::pool::view::{PoolView, State};
use crate::model::stored::record::{Purpose, Record};
use crate::plan::gates;
use crate::plan::goal::{Goal, Intent};
use crate::plan::run::memory::Overruled;
use crate::plan::run::rollout::Rollout;
use crate::plan::run::rules::Rules;
use crate::plan::run::storage;

/// One patch sets the strategy type that MCM ignores, the target's template and the record.
pub fn take<'a>(goal: &Goal, view: &PoolView<'a>, record: &Record, rules: Rules) -> Edit<'a> {
    let (deployment, template) = (view.head, &record.target.template);
    // MCM v0.52 crashes on a deployment without these two fields, whatever its type.
    let bounds = json!({"maxSurge": rules.surge, "maxUnavailable": rules.unavailable});
    let mut edit = storage::with_record(view, record)
        .merge(&json!({"spec": {"strategy": {"type": keys::HELD_STRATEGY, "rollingUpdate": bounds}}}))
        .annotate(keys::REVISION, Some(&view.revision_for(template).to_string()));
    if deployment.spec()["paused"] == true {
        edit = edit.spec("paused", ());
    }
    if !deployment.template.same_entirely(template) {
        edit = edit.spec("template", template);
    }
    if let Intent::Scale(resize) = &goal.intent {
        // The size changes in the same write, so that the paused controller never acts on it.
        edit = edit.spec("replicas", resize.replicas);
    }
    let is_returning = record.purpose == Purpose::Rollback && !deployment.template.same_machines(template);
    if let Some(earlier) = view.set_with(template).filter(|_| is_returning) {
        // As in the controller's rollback, the deployment gets back the annotations that it had then.
        let (then, today) = (&earlier.set.meta, &deployment.meta);
        for key in then.annotations.keys().chain(today.annotations.keys()).filter(|key| keys::is_copied(key)) {
            edit = edit.annotate(key, then.annotation(key));
        }
    }
    edit.annotate(keys::CHANGE_CAUSE, record.target.change_cause.as_deref())
}

pub fn overruled(rollout: &Rollout) -> Option<Overruled> {
    let Rollout { goal, view, record, .. } = *rollout;
    let (id, deployment) = (view.id, view.head);
    if deployment.meta.deleted.is_some() && goal.intent.rolls() {
        return Some(Overruled::because(format!("someone has deleted {id}")));
    }
    if !deployment.template.same_machines(&record.target.template) {
        let class = deployment.template.class();
        return Some(Overruled::because(format!("someone has changed the template of {id}, to class {class}")));
    }
    if view.state() == State::Held {
        return None;
    }
    let puts_source_back = record.at_canary() || gates::is_open(view, record);
    let consequence = if puts_source_back { "; a gate was still open, so the old template is back" } else { "" };
    Some(Overruled { reason: format!("someone has restored the strategy of {id}{consequence}"), puts_source_back })
}
