//! Stops short of the end, and leaves the pool paused or held.

use std::time::Duration;

use serde_json::{Value, json};

use super::admit::reversed;
use super::capacity::all_observed;
use super::goal::Intent;
use super::hold::{self, with_record};
use super::memory::{Halt, Memory, Timer};
use super::{Closing, Next, Run, chores, fence, release, reshape, stopped};
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::keys;
use crate::model::pool::view::{SetView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{OnFailure, Park, Record, Stop};

/// How long the controller is given to see our last writes. With a stale cache it would scale the wrong sets.
pub const CATCH_UP: Duration = Duration::from_millis(1100);

/// The next step of a stop, if there is a reason for one.
pub fn stop(run: &Run, memory: &mut Memory) -> Option<Next> {
    let id = run.view.id;
    let stopped = || Outcome::ok(Verdict::Paused, format!("the rollout of {id} has stopped"));
    match run.goal.intent {
        Intent::Pause { stale: false } => memory.halt_with(Stop::Operator, stopped()),
        Intent::Pause { stale: true } | Intent::Scale(_) => memory.halt_with(Stop::Interrupted, stopped()),
        _ if run.view.is_paused_by_operator() => {
            memory.halt_with(Stop::Operator, Outcome::of(Verdict::Paused, Problem::paused_by_operator(id)));
        }
        _ => {}
    }
    if let Some(reason) = memory.course.failure.clone().filter(|_| memory.halt.is_none()) {
        if run.record.options.on_failure == Some(OnFailure::Rollback) {
            let abort = Record { failure: Some(reason), ..reversed(run.view, run.record) };
            return Some(hold::take(run.goal, run.view, &abort));
        }
        memory.halt_with(Stop::Failed, Outcome::of(Verdict::Failed, Problem::new(reason).exit(Exit::Failed)));
    }
    let halt = memory.halt.clone()?;
    // An inert set does not heal, so a rename is finished unless that is what failed.
    if run.view.destination.is_some() && halt.stop != Stop::Failed {
        return None;
    }
    Some(hand_over(run, memory, &halt))
}

fn hand_over(run: &Run, memory: &mut Memory, halt: &Halt) -> Next {
    let view = run.view;
    let stop = run.record.resizing.unwrap_or(halt.stop);
    if let Some(next) = release::close(memory, if stop == Stop::Failed { Closing::Failed } else { Closing::Paused }) {
        return next;
    }
    let is_cleaning = view.bare().is_some_and(|bare| bare.cleaning);
    let may_scale = !run.rules.recreate && !is_cleaning && fence::unfenced(run, memory).is_none();
    if may_scale && let Some(next) = reshape::next(run, memory, stop) {
        return next;
    }
    let mut record = Record { stop: Some(stop), resizing: None, ..run.record.clone() };
    record.pause_asked |= view.is_paused_by_operator();
    if halt.stop == Stop::Failed && !record.is_abort() {
        record.failure = Some(halt.outcome.message.chars().take(1000).collect());
    }
    if view.deployment.is_none() || why_held(run, stop).is_some() {
        return Next::edit(with_record(view, view.head, &record));
    }
    let parks_on_source = can_park_on_source(run);
    if parks_on_source {
        if let Some(next) = view.target.filter(|_| may_scale).and_then(|target| chores::mark_given_up(target.set)) {
            return next;
        }
        // Nothing is rolling any longer, and the autoscaler could not shrink a pool whose Nodes are shielded.
        if !std::mem::replace(&mut memory.unmarked, true) {
            return Next::Unmark;
        }
    }
    if let Some(wait) = let_controller_catch_up(run, memory) {
        return wait;
    }
    record.paused_strategy = paused_strategy(run);
    record.paused_with = view.target.map(|target| target.set.replicas);
    record.parked_revision = parks_on_source.then(|| record.parked_revision.unwrap_or_else(|| view.revision()));
    let mut edit = with_record(view, view.head, &record).spec("strategy", &record.paused_strategy).spec("paused", true);
    if parks_on_source {
        edit = edit.spec("template", &record.source.template);
        edit = edit.annotate(keys::CHANGE_CAUSE, record.source.change_cause.as_deref());
    }
    Next::edit(edit)
}

/// Whether the source's template goes back on the deployment, because no machine of the target is left.
///
/// A paused pool that is scaled to 0 and up again wakes on the set that has the deployment's template. Gardener,
/// Argo CD and Flux would put their template back at once.
fn can_park_on_source(run: &Run) -> bool {
    let (view, record) = (run.view, run.record);
    let is_going_forwards = record.replaces_machines() && !record.is_abort() && !run.rules.recreate;
    is_going_forwards
        && view.target.is_none_or(|target| target.set.replicas == 0)
        && view.set_with(&record.source.template).is_some()
        && view.manager().is_none()
}

/// With several sets in use, a paused controller forces their total to `replicas + maxSurge`. So sets of 10 and 5 in
/// a pool of 10 get a surge of 5. With one set in use it does not look at the surge, which then stays the pool's own.
fn paused_strategy(run: &Run) -> Value {
    let mut strategy = run.record.strategy.clone();
    let bounds = &mut strategy["rollingUpdate"];
    if run.view.sets_in_use() > 1 {
        bounds["maxSurge"] = json!(run.view.replicas().saturating_sub(run.rules.bounds.desired));
    }
    // MCM v0.52 crashes on a deployment that lacks either field.
    for field in ["maxSurge", "maxUnavailable"] {
        if bounds[field].is_null() {
            bounds[field] = json!(0);
        }
    }
    strategy
}

pub fn let_controller_catch_up(run: &Run, memory: &mut Memory) -> Option<Next> {
    if all_observed(run.view) { None } else { memory.wait(Timer::Handover, CATCH_UP, run.now).map(Next::until) }
}

/// Why the pool is not left to a paused controller.
fn why_held(run: &Run, stop: Stop) -> Option<&'static str> {
    let (view, options) = (run.view, &run.record.options);
    if stop == Stop::Failed && options.on_failure == Some(OnFailure::Hold) {
        return Some("--on-failure=hold keeps the failed machines");
    }
    view.deployment?;
    if options.park == Some(Park::Held) {
        return Some("--park=held asks for that");
    }
    if run.rules.recreate && view.sets_in_use() != 1 && !view.old_sets().all(SetView::is_empty) {
        return Some("in mid-Recreate the controller would start the new machines too soon");
    }
    let target = view.target.filter(|_| !run.record.is_abort())?;
    let desired = run.rules.bounds.desired;
    let is_full = desired > 0 && target.set.replicas >= desired;
    let awaits_gate = run.rules.canary.is_some() || run.proven(target) < desired;
    (is_full && awaits_gate && view.old_sets().any(|old| old.set.replicas > 0))
        .then_some("the target is full, so the controller would remove the old machines before the gate")
}

/// The result of a run whose record says that it has stopped.
pub fn outcome(run: &Run, memory: &Memory, stop: Stop) -> Next {
    let id = run.view.id;
    let paused_by_someone = || Outcome::of(Verdict::Paused, Problem::paused_by_operator(id));
    let mut outcome = memory.halt.as_ref().map_or_else(paused_by_someone, |halt| halt.outcome.clone());
    if run.view.destination.is_some() {
        outcome = outcome.hint("the pool is in mid-rename, and its machines do not heal until that is finished");
    } else if run.view.state() == State::Held {
        let why = why_held(run, stop).unwrap_or("the controller could harm it");
        outcome = outcome.hint(format!("the pool stays held, and does not follow its replicas: {why}"));
    } else if run.view.head.meta.labels.contains_key(keys::GARDENER_POOL) {
        outcome = outcome.hint("while the pool is paused, Gardener's own updates of it stall");
    }
    outcome.hints.extend(stopped::notes(run.view));
    let check = if run.record.options.check { " --check CMD" } else { "" };
    outcome = outcome.hint(format!("to go on: `mcmctl resume {id}{check}`"));
    Next::End(if run.record.is_abort() {
        outcome
    } else {
        outcome.hint(format!("to go back: `mcmctl rolling-update {id} --rollback`"))
    })
}
