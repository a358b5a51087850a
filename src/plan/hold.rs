//! Takes hold of a pool, fences the controller out, and keeps the record.

use serde_json::json;

use super::memory::Memory;
use super::rules::Rules;
use super::{Next, Run};
use crate::model::edit::Edit;
use crate::model::event::{Outcome, Verdict};
use crate::model::keys;
use crate::model::record::{Purpose, Record, Stop};
use crate::model::request::Request;
use crate::model::view::{PoolView, SetView};
use crate::model::workload::{Deployment, Workload};

/// The one write that starts, continues or reverses a rollout.
pub fn take(view: &PoolView, record: &Record) -> Next {
    let edit = match (view.deployment, Rules::new(view, Some(record))) {
        (_, Err(problem)) => return Next::End(Outcome::of(Verdict::Refused, problem)),
        (Some(deployment), Ok(rules)) => held(view, deployment, record, rules),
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
    if let Some(earlier) = view.sets.iter().find(|old| returning && old.set.template.same_machines(template)) {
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
    let history = view.history().ok().map(|history| (keys::HISTORY, history.encode()));
    history.into_iter().chain([(keys::RECORD, record.encode())]).collect()
}

/// Replaces the record of a rollout that is under way.
pub fn write_record(view: &PoolView, record: &Record) -> Option<Request> {
    with_record(view, view.head, record).request()
}

/// Writes this run's name on every set. A reconcile that was in flight then conflicts, and so does a run that this
/// one took over.
pub fn fence(run: &Run, memory: &mut Memory) -> Option<Next> {
    // After an error the fence may be the very write that fails, and the pause has to get through.
    if memory.fenced || memory.halt.as_ref().is_some_and(|halt| halt.stop == Stop::Failed) {
        return None;
    }
    let fence = Some(run.goal.run.as_str());
    let open = |view: &&SetView| view.set.meta.annotation(keys::FENCE) != fence && view.set.meta.deleted.is_none();
    let Some(SetView { set, .. }) = run.view.sets.iter().find(open) else {
        memory.fenced = true;
        return None;
    };
    let mut annotations = json!({keys::FENCE: fence});
    if run.view.deployment.is_some() {
        // A paused controller copies the deployment's annotations to the new set.
        annotations[keys::RECORD] = json!(null);
    }
    // Unlike other writes this one has to land whatever the controller has just done to the set.
    Some(Next::quietly(Request::merge(set.kind, &set.meta, json!({"metadata": {"annotations": annotations}}))))
}
