//! Whether a pool has work for a guard, and how a person gives it back a rollout that has stopped.

use crate::model::pool::{PoolView, SetView, State};
use crate::model::request::Request;
use crate::model::stored::record::{Approved, Options, Record, StopCause};
use crate::plan::gardener::hibernation;
use crate::plan::goal::{Goal, Intent};
use crate::plan::run::storage;

/// The pool's record, unless another template has overtaken it.
pub fn current_record<'a>(view: &PoolView<'a>) -> Option<&'a Record> {
    view.record.filter(|_| !view.is_overtaken())
}

/// Whether a guard should be holding the pool. A rollout that a person has begun or paused is that person's.
pub fn has_any(view: &PoolView) -> bool {
    if view.deployment.is_none() {
        return false;
    }
    // A migration restores the sets with a dead run's marks, and the deployment without its record.
    let has_stale_marks = view.sets.iter().any(|set| set.set.is_closed_by_policy());
    if hibernation::must_be_let_go(view) {
        return view.record.is_some() || has_stale_marks;
    }
    match current_record(view) {
        Some(record) if !record.guarded => false,
        Some(record) => view.state() == State::Released || !awaits_person(view, record),
        None if view.is_paused_by_operator() => false,
        None => {
            view.record.is_some() || has_stale_marks || controller_is_rolling(view) || view.withdrawn().next().is_some()
        }
    }
}

fn awaits_person(view: &PoolView, record: &Record) -> bool {
    view.is_paused_by_operator() || record.stopped_for() == Some(StopCause::Canary)
}

/// Under the fence policy the controller cannot make its new set, and the lack of one is the only sign.
fn controller_is_rolling(view: &PoolView) -> bool {
    let lacks_target = view.target.is_none() && !view.sets.is_empty();
    view.state() == State::Released && (lacks_target || view.old_sets().any(SetView::is_live))
}

/// Whether an update has come that the fence policy would leave to the pool's guard to begin.
pub fn awaits_guard(view: &PoolView) -> bool {
    view.is_guarded() && view.target.is_none() && !view.sets.is_empty()
}

pub fn is_held_by_guard(view: &PoolView) -> bool {
    view.state() == State::Held && view.record.is_some_and(|record| record.guarded) && has_any(view)
}

/// Why the pool's own rollout could not go on even if it were its turn.
pub fn why_stalled(view: &PoolView) -> Option<String> {
    let record = current_record(view).filter(|record| !record.is_abort() && record.replaces_machines())?;
    let class = record.target.template.class();
    if record.failure().is_some() {
        return Some(format!("waiting for another template, since class {class} has failed"));
    }
    if let Some(hindrance) = hindrance_to_wait_out(record) {
        return Some(format!("waiting to try class {class} again, after this: {hindrance}"));
    }
    let is_emptied = view.desired() == 0 && !record.began_empty;
    is_emptied.then(|| format!("waiting for the pool to have machines again, on which to try class {class}"))
}

/// A guard waits a while after a blocked drain or a timeout. After an error it has done so by the time that it asks.
pub fn hindrance_to_wait_out(record: &Record) -> Option<&str> {
    record.hindrance().filter(|_| record.stop.as_ref().is_some_and(|stop| stop.cause != StopCause::Error))
}

/// Whether the command leaves the rollout to its guard, if that is alive. With flags of its own, it drives it itself.
pub fn is_for_guard(goal: &Goal, view: &PoolView) -> bool {
    let options = Options { allow_unfenced: false, ..goal.options.clone() };
    let has_own_flags = goal.take_over || goal.skip_check || goal.skip_while || options != Options::default();
    let is_guards = view.is_guarded() && view.record.is_some_and(|record| record.guarded);
    matches!(goal.intent, Intent::Resume { .. }) && !has_own_flags && is_guards
}

/// The write that takes a failure, a pause or a wait for approval out of the record, so that its guard goes on.
pub fn hand_back(view: &PoolView, approved: Option<&Approved>) -> Option<Request> {
    let mut record = view.record?.clone();
    record.holds_paused |= record.has_stopped();
    record.go_on();
    record.options.stop_after_canary &= !record.canary_passed && approved.is_none();
    record.approved = approved.cloned().or(record.approved);
    storage::with_record(view, &record).request()
}

/// The write that extends one zone's approval to another of its worker pool, which still runs its own gates.
pub fn share_approval(zone: &PoolView, approved_zone: &PoolView, approved: &Approved) -> Option<Request> {
    let is_covered =
        |record: &&Record| record.guarded && record.options.stop_after_canary && zone.has_same_update_as(approved_zone);
    let mut record = current_record(zone).filter(is_covered)?.clone();
    if record.stopped_for() == Some(StopCause::Canary) && !zone.is_paused_by_operator() {
        return hand_back(zone, Some(approved));
    }
    record.options.stop_after_canary = false;
    record.approved = Some(approved.clone());
    storage::with_record(zone, &record).request()
}
