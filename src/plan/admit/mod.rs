//! Decides what a command means for the pool as it stands: nothing to do, a refusal, or the record to take hold with.

mod case;
mod guarded;
mod new_target;
mod ongoing;
mod refusals;
mod replace;

use serde_json::Value;

use self::case::{Case, Ruling, is_aborting};
use self::refusals::{check_options, check_pool};
use super::goal::{Goal, Intent};
use super::pools;
use super::run::rules::Rules;
use super::run::storage;
use crate::model::pool::view::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Purpose, Record};
use crate::model::values::time::Time;

pub use self::case::Admission;
pub use self::refusals::{check_expected_target, check_resize};

pub fn admit(goal: &Goal, view: &PoolView, now: Time) -> Result<Admission, Problem> {
    check_stored_data(view)?;
    if goal.intent.rolls() {
        check_pool(goal, view)?;
    }
    let pool = pools::of(view);
    let mut admission = decide(&Case { goal, view, pool, current: pool.unfinished(view) }, now)?;
    if let Admission::Hold(record) = &mut admission {
        complete(goal, view, record)?;
    }
    Ok(admission)
}

/// The record that a guard would take hold with if an update came now, or the reason why it could not.
pub fn foresee_update(goal: &Goal, view: &PoolView) -> Result<Record, Problem> {
    check_stored_data(view)?;
    let case = Case { goal, view, pool: pools::of(view), current: None };
    let mut record = Record { options: case.options_of_guard(), ..case.in_place() };
    complete(goal, view, &mut record)?;
    Ok(record)
}

/// Fills in what does not depend on the command, and checks the whole.
fn complete(goal: &Goal, view: &PoolView, record: &mut Record) -> Result<(), Problem> {
    record.strategy = pools::of(view).own_strategy(view)?;
    let rules = Rules::new(view, Some(record))?;
    let desired = match &goal.intent {
        Intent::Scale(resize) => resize.replicas,
        _ => rules.bounds.desired,
    };
    make_it_this_runs(goal, view, record, desired);
    let has_much_to_lose =
        record.options.has_gates() || !rules.min_ready.is_zero() || rules.drain.is_some() || record.keeps_template();
    // A `replace` shows the controller nothing to roll.
    record.holds_paused = has_much_to_lose && record.replacing.is_none() && (view.is_gardeners() || record.guarded);
    check_options(goal, view, record)?;
    storage::check_room(goal, view, record, desired)
}

/// Refuses a record that is damaged or from a later release.
pub fn check_stored_data(view: &PoolView) -> Result<(), Problem> {
    pools::of(view).check_stored_data(view)
}

/// Clears what the last stop noted, except for what a command that leaves the rollout stopped has to carry over.
fn make_it_this_runs(goal: &Goal, view: &PoolView, record: &mut Record, desired: u32) {
    let is_new = record.run.is_empty();
    record.began_empty = desired == 0 && (is_new || record.began_empty);
    record.run.clone_from(&goal.run);
    record.paused_strategy = Value::Null;
    record.paused_with = None;
    record.stop = None;

    let stays_stopped = matches!(goal.intent, Intent::Pause { .. } | Intent::Scale(_));
    record.pause_asked = stays_stopped && view.is_paused_by_operator();
    record.drain_blocked &= stays_stopped;
    record.guarded = goal.intent.is_guard() || record.guarded && stays_stopped;
    if !record.options.drains() {
        record.ready_before.clear();
    }
    record.parked_revision = record.parked_revision.filter(|_| stays_stopped);
    let keeps_the_stop = matches!(goal.intent, Intent::Pause { stale: true } | Intent::Scale(_) | Intent::Guard { .. });
    record.resizing = record.resizing.filter(|_| keeps_the_stop);
    let guard_stands_by = goal.intent.is_guard() && record.failure.is_some() && !record.is_abort();
    if !(record.pause_asked || record.resizing.is_some() || guard_stands_by) {
        (record.stopped_at, record.stopped_by) = (None, None);
    }
}

fn decide(case: &Case, now: Time) -> Ruling {
    let (id, live) = (case.view.id, case.view.template());
    let current = case.current.as_ref().map(|current| &current.record);
    match (&case.goal.intent, current) {
        (Intent::Class(class), _) => case.toward(live.with_class(class), Purpose::Update),
        (Intent::Manifest(wanted), _) => {
            // Dropping the note of an earlier restart would replace every machine again.
            let kept = live.restart_id().filter(|_| wanted.template.restart_id().is_none());
            case.toward(
                kept.map_or_else(|| wanted.template.clone(), |id| wanted.template.with_restart(id)),
                Purpose::Update,
            )
        }
        (Intent::Restart(Some(restart)), _) if case.has_restarted(restart)? => {
            case.nothing(format!("{id} has had the restart {restart}"))
        }
        (Intent::Restart(Some(restart)), _) => case.restart(restart, Purpose::Update),
        (Intent::Restart(None), Some(record)) if record.purpose == Purpose::Restart => case.carry_on(record),
        (Intent::Restart(None), _) => case.restart(&now.with_millis(), Purpose::Restart),
        (Intent::Abort | Intent::Rollback(None), Some(record)) if is_aborting(record) => case.continued(record.clone()),
        (Intent::Rollback(None), Some(record)) if record.purpose == Purpose::Rollback && !record.revision_given => {
            case.carry_on(record)
        }
        (Intent::Abort | Intent::Rollback(None), Some(record)) => case.reverse(record),
        (Intent::Abort, None) => case.nothing(format!("{id} has no unfinished rollout to reverse")),
        (Intent::Rollback(number), _) => case.to_revision(*number),
        (Intent::Resume { .. }, _) => case.resume(),
        (Intent::Pause { .. }, _) => case.pause(),
        (Intent::Release { finish }, _) => case.release(*finish),
        (Intent::Scale(resize), _) => case.scale(resize),
        (Intent::Replace(selection), _) => case.replace(selection, now),
        (Intent::Guard { .. }, _) => case.guard(),
    }
}
