//! Stops short of the end, and leaves the pool in a shape that a paused controller cannot harm.
//!
//! A paused controller is blind to health. It fills a shortfall from the new set, cuts an excess from all sets, and
//! takes the old sets to 0 as soon as the new one is full and briefly Running.

use std::time::Duration;

use serde_json::json;

use super::admit::reversed;
use super::capacity::all_observed;
use super::goal::Intent;
use super::hold::{self, with_record};
use super::memory::{Halt, Memory, Timer};
use super::priority::restore_priorities;
use super::{Closing, Next, Run, release, step};
use crate::model::event::{Outcome, Verdict};
use crate::model::keys;
use crate::model::problem::{Exit, Problem};
use crate::model::record::{OnFailure, Record, Stop};
use crate::model::view::{SetView, State};

/// How long the controller is given to see our last writes. With a stale cache it would scale the wrong sets.
const CATCH_UP: Duration = Duration::from_millis(1100);

/// The next step of a stop, if there is a reason for one.
pub fn stop(run: &Run, memory: &mut Memory) -> Option<Next> {
    let id = run.view.id;
    if let Intent::Pause { stale } = run.goal.intent {
        let stop = if stale { Stop::Interrupted } else { Stop::Operator };
        memory.halt_with(stop, Outcome::ok(Verdict::Paused, format!("the rollout of {id} has stopped")));
    } else if run.view.is_paused_by_operator() {
        memory.halt_with(Stop::Operator, Outcome::of(Verdict::Paused, Problem::paused_by_operator(id)));
    }
    if let Some(reason) = memory.course.failure.clone().filter(|_| memory.halt.is_none()) {
        if run.record.options.on_failure == Some(OnFailure::Rollback) {
            return Some(hold::take(run.view, &Record { failure: Some(reason), ..reversed(run.view, run.record) }));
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
    let failed = halt.stop == Stop::Failed;
    if let Some(next) = release::close(memory, if failed { Closing::Failed } else { Closing::Paused }) {
        return next;
    }
    let stays_held = why_held(run, halt).is_some();
    let can_scale = !stays_held && !run.rules.recreate && !run.view.bare().is_some_and(|bare| bare.cleaning);
    if can_scale && let Some(next) = make_harmless(run, memory, failed || run.record.failure.is_some()) {
        return next;
    }
    let mut record = Record { stop: Some(halt.stop), ..run.record.clone() };
    record.pause_asked |= run.view.is_paused_by_operator();
    if failed && !record.is_abort() {
        record.failure = Some(halt.outcome.message.chars().take(1000).collect());
    }
    if run.view.deployment.is_none() || stays_held {
        return Next::edit(with_record(run.view, run.view.head, &record));
    }
    if let Some(wait) = let_controller_catch_up(run, memory) {
        return wait;
    }
    let total = run.view.replicas();
    record.paused_strategy = record.strategy.clone();
    let bounds = &mut record.paused_strategy["rollingUpdate"];
    bounds["maxSurge"] = json!(total.saturating_sub(run.rules.bounds.desired));
    if bounds["maxUnavailable"].is_null() {
        bounds["maxUnavailable"] = json!(0);
    }
    let edit = with_record(run.view, run.view.head, &record).spec("strategy", &record.paused_strategy);
    Next::edit(edit.spec("paused", true))
}

pub fn let_controller_catch_up(run: &Run, memory: &mut Memory) -> Option<Next> {
    if all_observed(run.view) { None } else { memory.wait(Timer::Handover, CATCH_UP, run.now).map(Next::until) }
}

/// Why the pool cannot be left to a paused controller.
fn why_held(run: &Run, halt: &Halt) -> Option<&'static str> {
    let view = run.view;
    if halt.stop == Stop::Failed && run.record.options.on_failure == Some(OnFailure::Hold) {
        return Some("--on-failure=hold keeps the failed machines");
    }
    view.deployment?;
    if run.rules.recreate && view.sets_in_use() != 1 && !view.old_sets().all(SetView::is_empty) {
        return Some("in mid-Recreate the controller would start the new machines too soon");
    }
    let desired = run.rules.bounds.desired;
    let full = view.target.is_some_and(|target| target.set.replicas >= desired && run.available(target) >= desired);
    (full && run.rules.canary.is_some() && view.old_sets().any(|old| old.set.replicas > 0))
        .then_some("the target is full, so the controller would remove the old machines before the gate")
}

fn make_harmless(run: &Run, memory: &mut Memory, failed: bool) -> Option<Next> {
    let desired = run.rules.bounds.desired;
    let total = run.view.replicas();
    let beside_old = run.view.old_sets().any(|old| old.set.replicas > 0);
    let target = run.view.target;
    if let Some(target) = target.filter(|_| beside_old && !run.record.is_abort()) {
        let bare = run.view.deployment.is_none();
        let risky = !bare && (run.available(target) == 0 || target.set.replicas >= desired);
        // Once begun, a cut is completed, though the target may no longer be full.
        memory.cutting |= failed || risky;
        if memory.cutting
            && let Some(next) = run.shed_unavailable(memory, target, u32::MAX)
        {
            return Some(next);
        }
    }
    // An abort's source is the set being abandoned, so there the target makes up the shortfall.
    let trusted = if run.record.is_abort() { target } else { step::source(run).filter(|_| beside_old) };
    let needed = run.view.deployment.is_some() || memory.cutting;
    if let Some(set) = trusted.filter(|_| needed) {
        let original = run.view.bare().map_or(desired, |bare| bare.source.size.min(desired));
        if total < original {
            // Machines that were cut count against the ceiling until they are terminating, seen or not. The wait is
            // short, since a paused controller would fill the shortfall in any case, and from the wrong set.
            let cramped = memory.unsettled || run.room(false) + set.doomed() < original - total;
            if let Some(end) = cramped.then(|| memory.wait(Timer::Cut, CATCH_UP, run.now)).flatten() {
                return Some(Next::until(end));
            }
            return run.resize(memory, set, set.set.replicas + (original - total));
        }
        if let Some(next) = run.thaw(set) {
            return Some(next);
        }
    }
    restore_priorities(run.view)
}

/// The result of a run whose record says that it has stopped.
pub fn outcome(run: &Run, memory: &Memory) -> Next {
    let id = run.view.id;
    let halt = memory.halt.clone().unwrap_or_else(|| Halt {
        stop: Stop::Operator,
        outcome: Outcome::of(Verdict::Paused, Problem::paused_by_operator(id)),
    });
    let mut outcome = halt.outcome.clone();
    if run.view.destination.is_some() {
        outcome = outcome.hint("the pool is in mid-rename, and its machines do not heal until that is finished");
    } else if run.view.state() == State::Held {
        let why = why_held(run, &halt).unwrap_or("the controller could harm it");
        outcome = outcome.hint(format!("the pool stays held, and does not follow its replicas: {why}"));
    } else if run.view.head.meta.labels.contains_key(keys::GARDENER_POOL) {
        outcome = outcome.hint("while the pool is paused, Gardener's own updates of it stall");
    }
    let check = if run.record.options.check { " --check CMD" } else { "" };
    outcome = outcome.hint(format!("to go on: `mcmctl resume {id}{check}`"));
    Next::End(if run.record.is_abort() {
        outcome
    } else {
        outcome.hint(format!("to go back: `mcmctl rolling-update {id} --rollback`"))
    })
}
