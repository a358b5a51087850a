//! Decides what a command means for the pool as it stands: nothing to do, a refusal, or the record to take hold with.

mod case;
mod guarded;
mod left_out;
mod new_target;
mod ongoing;
mod refusals;
mod replace;

use self::case::{Case, Ruling, is_aborting};
use self::refusals::{check_options, check_pool};
use super::gardener::surge;
use super::goal::{Goal, Intent};
use super::run::rules::Rules;
use super::run::storage;
use super::{pools, strategy};
use crate::model::pool::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Begun, Options, Purpose, Record, Stop, StopCause, StopStage};
use crate::model::values::blackout::Blackout;
use crate::model::values::window::Window;
use crate::model::values::{Amount, Time};
use crate::plan::{approval, gates};

pub use self::case::Admission;
pub use self::refusals::{check_expected_target, check_resize};

pub fn admit(goal: &Goal, view: &PoolView, now: Time) -> Result<Admission, Problem> {
    rule_on(goal, view, now).map_err(|problem| match !goal.take_over && would_take_over(goal, view, now) {
        true => problem.hint("to go to the new target instead: repeat this command with --take-over"),
        false => problem,
    })
}

/// Whether the same command with `--take-over` would take hold.
pub fn would_take_over(goal: &Goal, view: &PoolView, now: Time) -> bool {
    matches!(rule_on(&Goal { take_over: true, ..goal.clone() }, view, now), Ok(Admission::Hold(_)))
}

fn rule_on(goal: &Goal, view: &PoolView, now: Time) -> Result<Admission, Problem> {
    check_stored_data(view)?;
    if goal.intent.rolls() {
        check_pool(goal, view)?;
    }
    let pool = pools::of(view);
    let case = Case { goal, view, pool, current: pool.unfinished(view), now };
    let mut admission = decide(&case);
    if let Some(ruling) = case.leave_out(&admission) {
        return ruling;
    }
    if let Ok(Admission::Hold(record)) = &mut admission {
        note_who_asked(goal, view, record, now);
        complete(goal, view, record)?;
    }
    admission
}

/// Notes who has begun the rollout or turned it around, and who has approved its canary.
fn note_who_asked(goal: &Goal, view: &PoolView, record: &mut Record, now: Time) {
    let turns_around = record.is_abort() && !view.record.is_some_and(Record::is_abort);
    if record.run.is_empty() || turns_around {
        let is_by_someone_else = record.purpose.is_by_controller() || goal.intent.is_guard();
        let cause = goal.change_cause.clone().filter(|_| record.goes_back() || record.replacing.is_some());
        record.begun = Some(Begun { at: now, cause, by: goal.user.clone().filter(|_| !is_by_someone_else) });
    }
    if matches!(goal.intent, Intent::Resume { .. }) {
        record.approved = approval::given_by(goal, view, now).or(record.approved.take());
    }
}

/// The record that a guard would take hold with if an update came now, or the reason why it could not.
pub fn foresee_update(goal: &Goal, view: &PoolView, now: Time) -> Result<Record, Problem> {
    check_stored_data(view)?;
    let case = Case { goal, view, pool: pools::of(view), current: None, now };
    let mut record = Record { options: goal.options.over(&Options::of_guard()), ..case.in_place() };
    complete(goal, view, &mut record)?;
    Ok(record)
}

/// Fills in what does not depend on the command, and checks the whole.
fn complete(goal: &Goal, view: &PoolView, record: &mut Record) -> Result<(), Problem> {
    record.strategy = pools::of(view).own_strategy(view)?;
    record.options.window.retain(|window| *window != Window::Any);
    record.options.blackout.retain(|blackout| *blackout != Blackout::None);
    if record.is_abort() {
        record.options = record.options.clone().without_windows();
    }
    if goal.intent.rolls() {
        choose_safe_defaults(goal, view, record)?;
    }
    let rules = Rules::new(view, Some(record))?;
    let desired = match &goal.intent {
        Intent::Scale(resize) => resize.replicas,
        _ => rules.bounds.desired,
    };
    make_it_this_runs(goal, view, record, desired);
    let has_much_to_lose = record.options.has_gates()
        || record.options.can_be_closed()
        || !rules.min_ready.is_zero()
        || rules.drain.is_some()
        || record.keeps_template();
    // A `replace` shows the controller nothing to roll.
    record.holds_paused = has_much_to_lose && record.replacing.is_none() && (view.is_gardeners() || record.guarded);
    check_options(goal, view, record)?;
    storage::check_room(goal, view, record, desired)
}

/// Unless its flags or its record say otherwise, a rollout drains, and builds a machine before it deletes one.
fn choose_safe_defaults(goal: &Goal, view: &PoolView, record: &mut Record) -> Result<(), Problem> {
    let rules = Rules::new(view, Some(record))?;
    let options = &mut record.options;
    // A pool whose spec says Recreate has asked for its outage.
    options.drain.get_or_insert(strategy::of(&rules).runs_both_classes());

    surge::borrow_by_default(goal, view, options);
    // No reconcile and no controller cuts the surge of a `replace`, so it needs nobody's leave for one.
    if record.replacing.is_some() && options.max_surge.is_none() && rules.surge.is_zero() {
        options.max_surge = Some(Amount::Count(1));
        options.max_unavailable.get_or_insert(Amount::Count(0));
    }
    Ok(())
}

/// Refuses a record that is damaged or from a later release.
pub fn check_stored_data(view: &PoolView) -> Result<(), Problem> {
    pools::of(view).check_stored_data(view)?;
    let checked =
        view.record.map(|record| gates::own_flags().try_for_each(|flags| (flags.check)(&record.options.of_gates)));
    checked
        .unwrap_or(Ok(()))
        .map_err(|error| Problem::new(format!("the rollout record of {} is damaged ({error})", view.id)))
}

/// Puts this run's name on the record, and clears what it has no use for.
fn make_it_this_runs(goal: &Goal, view: &PoolView, record: &mut Record, desired: u32) {
    let is_new = record.run.is_empty();
    record.began_empty = desired == 0 && (is_new || record.began_empty);
    record.run.clone_from(&goal.run);
    record.nodes_elsewhere |= goal.names_node_cluster;
    record.guarded = goal.intent.is_guard() || record.guarded && goal.intent.leaves_it_stopped();
    if !record.options.drains() {
        record.displaced.clear();
        record.daemon_sets.clear();
    }
    record.trouble = None;
    record.pods_out |= view.record.is_some_and(|earlier| earlier.pods_out);
    match stop_to_keep(goal, view, record) {
        Some(stop) => record.stop = Some(stop),
        None => record.go_on(),
    }
}

/// A command that leaves the rollout stopped carries its stop over. Any other ends it.
fn stop_to_keep(goal: &Goal, view: &PoolView, record: &Record) -> Option<Stop> {
    if goal.intent.leaves_it_stopped() {
        let by_person = view.is_paused_by_operator().then(|| Stop::new(StopCause::Operator, StopStage::Asked));
        let mut stop = record.stop.clone().or(by_person)?.taken_up(StopStage::Reopened);
        stop.pause_asked |= view.is_paused_by_operator();
        return Some(stop);
    }

    let stop = record.stop.clone().filter(|_| goal.intent.is_guard())?;
    if stop.awaits_person() {
        // Up to v1.137 a reconcile lifts a pause. The guard then only puts it back.
        return Some(stop.taken_up(StopStage::Reopened));
    }
    // A guard has paused for a minute after an error, and now simply tries again.
    let stands_by = stop.cause.is_failure() && stop.cause != StopCause::Error && !record.is_abort();
    stands_by.then(|| Stop { parked_revision: None, has_blocked_drain: false, ..stop.taken_up(StopStage::StandingBy) })
}

fn decide(case: &Case) -> Ruling {
    let (id, live) = (case.view.id, case.view.template());
    let current = case.current.as_ref().map(|current| &current.record);
    match (&case.goal.intent, current) {
        (Intent::Class(class), _) => case.toward(live.with_class(class), Purpose::UPDATE),
        (Intent::Manifest(wanted), _) => {
            // Dropping the note of an earlier restart would replace every machine again.
            let kept = live.restart_id().filter(|_| wanted.template.restart_id().is_none());
            case.toward(
                kept.map_or_else(|| wanted.template.clone(), |id| wanted.template.with_restart(id)),
                Purpose::UPDATE,
            )
        }
        (Intent::Restart(Some(restart)), _) if case.has_restarted(restart)? => {
            case.nothing(format!("{id} has had the restart {restart}"))
        }
        (Intent::Restart(Some(restart)), _) => case.restart(restart, Purpose::UPDATE),
        (Intent::Restart(None), Some(record)) if matches!(record.purpose, Purpose::Restart { .. }) => {
            case.carry_on(record)
        }
        (Intent::Restart(None), _) => case.restart(&case.now.with_millis(), Purpose::Restart { by_controller: false }),
        (Intent::Abort | Intent::Rollback(None), Some(record)) if is_aborting(record) => case.continued(record.clone()),
        (Intent::Rollback(None), Some(record)) if record.purpose == Purpose::Rollback { revision_given: false } => {
            case.carry_on(record)
        }
        (Intent::Abort | Intent::Rollback(None), Some(record)) => case.reverse(record),
        (Intent::Abort, None) => case.nothing(format!("{id} has no unfinished rollout to reverse")),
        (Intent::Rollback(None), None) if !case.goal.is_named => case.leave_at_rest(),
        (Intent::Rollback(number), _) => case.to_revision(*number),
        (Intent::Resume { .. }, _) => case.resume(),
        (Intent::Pause { .. }, _) => case.pause(),
        (Intent::Release { finish }, _) => case.release(*finish),
        (Intent::Scale(resize), _) => case.scale(resize),
        (Intent::Replace(selection), _) => case.replace(selection),
        (Intent::Guard { .. }, _) => case.guard(),
    }
}
