//! Takes hold of a pool, and keeps the record.

use serde_json::json;

use super::goal::{Goal, Intent};
use super::rules::Rules;
use super::{Next, storage};
use crate::model::edit::Edit;
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::keys;
use crate::model::objects::workload::{Deployment, Workload};
use crate::model::pool::view::PoolView;
use crate::model::request::Request;
use crate::model::stored::record::{Purpose, Record};

/// The one write that starts, continues or reverses a rollout.
pub fn take(goal: &Goal, view: &PoolView, record: &Record) -> Next {
    let edit = match (view.deployment, Rules::new(view, Some(record))) {
        (_, Err(problem)) => return Next::End(Outcome::of(Verdict::Refused, problem)),
        (Some(deployment), Ok(rules)) => match &goal.intent {
            // The size changes in the same write, so that the paused controller never acts on it.
            Intent::Scale(resize) => held(view, deployment, record, rules).spec("replicas", resize.replicas),
            _ => held(view, deployment, record, rules),
        },
        (None, Ok(_)) => {
            let edit = with_record(view, view.head, record);
            match record.bare.as_ref().filter(|bare| bare.source.name == bare.target.name) {
                Some(bare) => {
                    let template = view.head.template.with_settings_of(&record.target.template);
                    edit.spec("template", template).merge(&bare.target.extras)
                }
                None => edit,
            }
        }
    };
    Next::edit(edit)
}

fn held<'a>(view: &PoolView, deployment: &'a Deployment, record: &Record, rules: Rules) -> Edit<'a> {
    // MCM v0.52 crashes on a deployment without these two fields, whatever its type.
    let bounds = json!({"maxSurge": rules.surge, "maxUnavailable": rules.unavailable});
    let template = &record.target.template;
    let mut edit = with_record(view, deployment, record)
        .merge(&json!({"spec": {"strategy": {"type": keys::HELD_STRATEGY, "rollingUpdate": bounds}}}))
        .annotate(keys::REVISION, Some(&view.revision_for(template).to_string()));
    if deployment.is_paused() {
        edit = edit.spec("paused", ());
    }
    if !deployment.template.same_entirely(template) {
        edit = edit.spec("template", template);
    }
    let returning = record.purpose == Purpose::Rollback && !deployment.template.same_machines(template);
    if let Some(earlier) = view.set_with(template).filter(|_| returning) {
        let (then, today) = (&earlier.set.meta, &deployment.meta);
        for key in then.annotations.keys().chain(today.annotations.keys()).filter(|key| keys::is_copied(key)) {
            edit = edit.annotate(key, then.annotation(key));
        }
    }
    edit.annotate(keys::CHANGE_CAUSE, record.target.change_cause.as_deref())
}

/// Puts the record on an object. A bare pool's history travels with it.
pub fn with_record<'a>(view: &PoolView, on: &'a Workload, record: &Record) -> Edit<'a> {
    stored(view, record).into_iter().fold(Edit::new(on), |edit, (key, value)| edit.annotate(key, Some(&value)))
}

/// The annotations that hold the next copy of the record.
pub fn stored(view: &PoolView, record: &Record) -> Vec<(&'static str, String)> {
    let mut record = record.clone();
    let Some(bare) = &mut record.bare else { return vec![(keys::RECORD, record.encode())] };
    bare.sequence += 1;
    let room = storage::room_for_history(&view.head.meta, &record);
    let history = view.history().ok().map(|history| (keys::HISTORY, history.encode_within(room)));
    history.into_iter().chain([(keys::RECORD, record.encode())]).collect()
}

/// Replaces the record of a rollout that is under way.
pub fn write_record(view: &PoolView, record: &Record) -> Option<Request> {
    with_record(view, view.head, record).request()
}
