//! The phase that stops short of the end: after a signal, a failure, a pause or a canary that awaits approval.

use super::{fence, reshape, stopped};
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::{Machine, Withdrawal};
use crate::model::pool::{SetView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{CordonsLeft, OnFailure, Park, Permits, Record, Stop, StopCause, StopStage};
use crate::plan::drain::cordon;
use crate::plan::drain::surge::undo;
use crate::plan::goal::Intent;
use crate::plan::pod_rules::Occupants;
use crate::plan::run::memory::fingerprint;
use crate::plan::run::reversal::given_up;
use crate::plan::run::{Halt, Memory, Rollout, storage};
use crate::plan::step::{Closing, Step};
use crate::plan::{advice, gates, pools, strategy};

/// The record keeps this many characters of a failure's text.
const LONGEST_FAILURE: usize = 1000;

/// Puts Pods back, lifts our cordons, ends the background writes, makes the sets safe to leave, and writes the stop into the record.
pub fn next(rollout: &Rollout, memory: &mut Memory, halt: Halt) -> Step {
    memory.halt = Some(halt.clone());
    let cause = cause_to_go_by(rollout.record, halt.cause);
    let closing = if cause.is_failure() { Closing::Failed } else { Closing::Paused };
    let may_write_sets = fence::first_unfenced(rollout, memory).is_none();

    let to_put_back: Vec<&Machine> = rollout
        .view
        .withdrawn()
        .map(|(_, machine)| machine)
        .filter(|machine| !stays_cordoned(rollout, memory, machine))
        .collect();
    let pods_are_back = undo::all(rollout.view, rollout.surroundings, memory, rollout.now);
    if pods_are_back.acts() {
        return pods_are_back;
    }
    note_time_kept(rollout, &to_put_back, cause)
        .then(|| cordon::put_back(rollout.surroundings, &to_put_back, "the rollout stops"))
        .then(|| memory.close_background(closing))
        .then(|| {
            if may_write_sets && can_be_reshaped(rollout) { reshape::next(rollout, memory, cause) } else { Step::Done }
        })
        .then(|| pods_are_back)
        .then(|| {
            let record = stopped_record(rollout, memory, &halt);
            match why_held(rollout, memory, &record, cause) {
                Some(because) => Step::edit(storage::with_record(rollout.view, &record), because),
                None => pools::of(rollout.view).pause(rollout, memory, record, may_write_sets),
            }
        })
}

/// A run that has reopened a stop leaves the pool as that stop would, unless a person has asked for a pause since.
fn cause_to_go_by(record: &Record, own: StopCause) -> StopCause {
    match record.stop.as_ref().filter(|_| record.is_reopened()) {
        Some(stop) if stop.pause_asked => StopCause::Operator,
        Some(stop) => stop.cause,
        None => own,
    }
}

/// `--keep-drained` goes on from here when the rollout does. Time on a class that has failed counts for nothing.
fn note_time_kept(rollout: &Rollout, machines: &[&Machine], cause: StopCause) -> Step {
    let mut record = rollout.record.clone();
    let counts = record.options.keep_drained.is_some() && !record.at_canary() && !cause.is_failure();
    for machine in machines.iter().filter(|_| counts) {
        if let Some(Withdrawal::Drained(since)) = machine.withdrawal {
            let (noted, seconds) =
                (record.kept.entry(fingerprint(&machine.meta.uid)).or_default(), rollout.now.since(since).as_secs());
            // The stop itself takes a few seconds, which are not worth another write.
            if *noted == 0 || seconds > *noted + 5 {
                *noted = seconds;
            }
        }
    }
    if cause.condemns_class() {
        record.kept.clear();
    }
    if record.kept == rollout.record.kept {
        Step::Done
    } else {
        Step::edit(storage::with_record(rollout.view, &record), "the time for which machines were kept counts")
    }
}

fn stays_cordoned(rollout: &Rollout, memory: &Memory, machine: &Machine) -> bool {
    let stayed_before = rollout.record.cordons_left() == Some(CordonsLeft::ForDeadPods);
    stayed_before || memory.course.drains.with_dead_pods.contains(machine.name())
}

fn can_be_reshaped(rollout: &Rollout) -> bool {
    let is_cleaning_up = rollout.view.bare().is_some_and(|bare| bare.cleaning);
    strategy::of(&rollout.rules).runs_both_classes() && !is_cleaning_up
}

fn stopped_record(rollout: &Rollout, memory: &Memory, halt: &Halt) -> Record {
    let Rollout { goal, view, record, .. } = *rollout;
    let words = match record.failure() {
        Some(failure) if memory.course.has_undone_update => failure,
        _ if halt.cause == StopCause::Undone => "the update was aborted",
        _ => &halt.outcome.message,
    };
    let message = halt.cause.is_failure().then(|| words.chars().take(LONGEST_FAILURE).collect());
    let mut stop = match record.stop.clone() {
        Some(asked) if asked.stage == StopStage::Asked => Stop { cause: halt.cause, message, ..asked },
        Some(earlier) => earlier,
        None => Stop { message, ..Stop::new(halt.cause, StopStage::Complete) },
    };

    stop.stage = StopStage::Complete;
    stop.gate =
        stop.gate.or_else(|| memory.course.gates.failed.map(str::to_owned)).filter(|_| stop.cause.condemns_class());
    stop.pause_asked |= view.is_paused_by_operator();
    stop.target_has_passed = !memory.course.has_undone_update && gates::target_has_passed(rollout, &stop);
    stop.has_blocked_drain |= has_undrainable_machine(rollout, memory);
    stop.cordons = view.withdrawn().next().map(|_| {
        match view.withdrawn().all(|(_, machine)| stays_cordoned(rollout, memory, machine)) {
            true => CordonsLeft::ForDeadPods,
            false => CordonsLeft::OutOfReach,
        }
    });
    if stop.at.is_none() && (record.stop.is_none() || !goal.intent.leaves_it_stopped()) {
        // Someone else has paused the pool, and `mcmctl pause` would have left their name.
        let is_paused_by_hand = view.is_paused_by_operator() && goal.intent.rolls();
        stop.at = Some(rollout.now);
        stop.by = memory.user.clone().filter(|_| !is_paused_by_hand);
    }

    let stopped = if memory.course.has_undone_update { given_up(record) } else { record.clone() };
    let permits = Permits { brake: None, ..record.permits.clone() };
    Record { stop: Some(stop), permits, trouble: None, pods_out: undo::is_unfinished(rollout), ..stopped }
}

/// It matters only in mid-rollout. A pool with no machine of the target is as it was before.
fn has_undrainable_machine(rollout: &Rollout, memory: &Memory) -> bool {
    let Some((nodes, pods)) = rollout.surroundings.last_seen().filter(|_| rollout.rules.drain.is_some()) else {
        return false;
    };
    let is_undrainable = |machine: &Machine| {
        memory.course.drains.blocked.contains_key(machine.name())
            || Occupants::of(machine, nodes, pods, rollout.now).is_undrainable()
    };
    rollout.view.sets_in_use() > 1 && rollout.view.old_sets().flat_map(SetView::survivors).any(is_undrainable)
}

/// Whether a guard's next run takes the pool up at once. The cluster refusing something is no reason to try again.
fn guard_stays(rollout: &Rollout, memory: &Memory) -> bool {
    let has_failed = |halt: &Halt| matches!(halt.outcome.exit, Exit::Failed | Exit::RolledBack);
    rollout.goal.intent.is_lasting_guard() && memory.halt.as_ref().is_some_and(has_failed)
}

/// Why the pool is not left to a paused controller.
fn why_held(rollout: &Rollout, memory: &Memory, record: &Record, cause: StopCause) -> Option<&'static str> {
    let options = &record.options;
    if guard_stays(rollout, memory) {
        return Some("the guard stands by");
    }
    if memory.awaits_next_guard(&rollout.goal.intent) {
        return Some("its update waits for the next guard");
    }
    if cause == StopCause::Error && rollout.goal.intent.is_lasting_guard() {
        return Some("the guard will try again");
    }
    if cause.is_failure() && options.on_failure == Some(OnFailure::Hold) {
        return Some("--on-failure=hold keeps the failed machines");
    }
    if !pools::of(rollout.view).has_controller() {
        return None;
    }
    if cause == StopCause::Window && rollout.view.is_gardeners() && record.replacing.is_none() {
        return Some("a reconcile would replace machines outside the window");
    }
    if options.park == Some(Park::Held) {
        return Some("--park=held asks for that");
    }
    if rollout.view.withdrawn().next().is_some() {
        return Some("the controller would count a cordoned machine as serving");
    }
    if record.pods_out {
        return Some("Pods have yet to be put back into their ReplicaSets");
    }
    if record.stop.as_ref().is_some_and(|stop| stop.has_blocked_drain) {
        return Some("the controller could delete a machine that cannot be drained");
    }
    pools::of(rollout.view).harm_of_pausing(rollout, record)
}

/// The result of a run whose record says that it has stopped.
pub fn outcome(rollout: &Rollout, memory: &Memory) -> Outcome {
    let Rollout { view, record, .. } = *rollout;
    let id = view.id;
    let paused_by_someone = || Outcome::of(Verdict::Paused, Problem::paused_by_operator(id));
    let mut outcome = memory.halt.as_ref().map_or_else(paused_by_someone, |halt| halt.outcome.clone());
    if let Some(leftovers) = stopped::about_leftovers(view) {
        outcome.hints.extend(
            rollout
                .surroundings
                .nodes
                .blindness()
                .map(|blindness| blindness.message.clone())
                .filter(|cause| !outcome.message.contains(cause)),
        );
        let refusals = memory.course.drains.surge.failures.iter().take(1);
        outcome.hints.extend(refusals.map(|(pod, (.., words))| format!("the change to {pod} has failed: {words}")));
        outcome.message = format!("{}; {leftovers}", outcome.message);
        if outcome.exit == Exit::Done && matches!(rollout.goal.intent, Intent::Pause { .. }) {
            outcome.exit = Exit::Error;
        }
        outcome.hints.push(stopped::how_to_tidy_up(view));
    }
    if record.hindrance().is_some() && record.replaces_machines() && !record.is_abort() {
        outcome.hints.push(stopped::about_unjudged_class(record));
    }
    if view.destination.is_some() {
        outcome = outcome.hint("the pool is in mid-rename, and its machines do not heal until that is finished");
    } else if guard_stays(rollout, memory) {
        outcome.hints.extend(stopped::while_guard_stands_by(view, rollout.now));
        return outcome;
    } else if view.state() == State::Held {
        let cause = record.stopped_for().unwrap_or(StopCause::Operator);
        let why = why_held(rollout, memory, record, cause).unwrap_or("the controller could harm it");
        outcome = outcome.hint(format!("the pool stays held, and does not follow its replicas: {why}"));
    }
    outcome.hints.extend(stopped::notes(view));
    let is_signalled = matches!(outcome.exit, Exit::Signal(_));
    let has_live_guard = match rollout.goal.intent {
        Intent::Guard { once } => !once && !is_signalled,
        _ => view.is_guarded(),
    };
    outcome = outcome.hint(format!("to go on: {}", advice::how_to_go_on(view, has_live_guard, rollout.now)));
    outcome.hints.extend(stopped::way_back(view));
    outcome
}
