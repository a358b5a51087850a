//! `--timeout`, the time allowed without progress, and `--deadline`, the time allowed for the whole run.

use super::{closed, fault};
use crate::model::pool::SetView;
use crate::model::problem::Problem;
use crate::model::stored::record::StopCause;
use crate::model::values::{Time, duration};
use crate::plan::diagnose::{Cause, Reason, diagnose, excused_until, is_neglected};
use crate::plan::gates::{self, moved_pods, results};
use crate::plan::ledger::Account;
use crate::plan::run::progress_clock::Standing;
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::{Look, Step, Wait};

const PODS_LOOKED_AT: usize = 16;

/// Takes the step with the clocks running beside it. When the time is up, the rollout stops.
pub fn watch(rollout: &Rollout, memory: &mut Memory, step: fn(&Rollout, &mut Memory) -> Step) -> Step {
    let step = step(rollout, memory);
    note_progress(rollout, memory);
    let wait = match step {
        Step::Act(..) => return step,
        Step::Wait(wait) => wait,
        Step::Done => Wait::because("the cluster has yet to show the last write"),
    };
    let now = rollout.now;
    let overdue: Vec<&Account> = moved_pods::overdue_accounts(rollout, memory).collect();
    // A Pod that lacks room gets it when a machine has gone, and then no other is to blame for the wait.
    let drains_end = drains_end(rollout).filter(|_| overdue.iter().all(|account| account.lacks_room()));
    let is_by_choice = wait.is_by_choice && overdue.is_empty();
    let awaited_pods = overdue.iter().flat_map(|account| account.awaited()).take(PODS_LOOKED_AT);
    let look = Look::at_pods(awaited_pods.map(|moved| moved.pod));
    let clock_runs =
        !is_by_choice && rollout.closure.is_none() && drains_end.is_none() && !sits_out_controller(rollout);
    memory.course.clock.set_running(clock_runs, now);

    let timeout = rollout.rules.timeout.filter(|_| clock_runs);
    let times_out = timeout.map(|timeout| now + timeout.saturating_sub(memory.course.clock.stalled_for(now)));
    // Once the machines are replaced there is nothing left that a deadline should undo.
    let limit = rollout.record.options.deadline.filter(|limit| !limit.is_zero() && memory.ending.is_none());
    // Nobody waits for the end of a lasting guard, so its deadline begins anew with each window.
    if rollout.closure.is_some() && rollout.goal.intent.is_lasting_guard() {
        memory.holding_since = Some(now);
    }
    let deadline =
        limit.zip(memory.holding_since).map(|(limit, since)| since + limit.saturating_sub(rollout.goal.waited));
    let has_come = |time: Option<Time>| time.is_some_and(|time| time <= now);
    if let Some(limit) = limit.filter(|_| has_come(deadline)) {
        let causes = diagnose(rollout.view, &rollout.rules, rollout.surroundings, clock_runs, now);
        let what = format!("the deadline of {} has passed", duration::brief(limit));
        match rollout.closure {
            Some(closure) if closure.counts_as_window() && !memory.has_failed() => {
                closed::stop(memory, closure, &format!("{what}, so the rollout of {} has stopped", rollout.view.id))
            }
            closure => {
                let is_judged = fault::lies_with_class(rollout, &causes) || !fault::lies_elsewhere(rollout, &causes);
                give_up(rollout, memory, explain(rollout, &what, &wait, &causes), is_judged && closure.is_none());
            }
        }
    } else if let Some(timeout) = timeout.filter(|_| has_come(times_out)) {
        let because = "the time is up, unless a silent watch is hiding progress";
        let read = memory.freshness.require(because).then(|| memory.course.drains.require_look(look, now, because));
        if read.acts() {
            return read;
        }
        let causes = diagnose(rollout.view, &rollout.rules, rollout.surroundings, true, now);
        let what = format!("no progress for {}", duration::brief(timeout));
        give_up(rollout, memory, explain(rollout, &what, &wait, &causes), fault::lies_with_class(rollout, &causes));
    }
    Step::Wait(wait.at_most_until(drains_end).at_most_until(times_out).at_most_until(deadline))
}

fn give_up(rollout: &Rollout, memory: &mut Memory, reason: String, fails_class: bool) {
    if fails_class {
        memory.course.gates.failed = memory.course.gates.failed.or(results::awaited(rollout, memory));
        memory.fail(reason);
    } else if !memory.has_failed() {
        memory.stop_unjudged(StopCause::Stalled, Problem::new(reason));
    }
}

fn note_progress(rollout: &Rollout, memory: &mut Memory) {
    memory.course.clock.observe(standing(rollout));
    let Some(is_short) = rollout.ledger.map(|ledger| !ledger.is_complete()) else { return };
    if std::mem::replace(&mut memory.course.drains.was_short, is_short) && !is_short {
        memory.course.clock.restart();
    }
}

/// A failure would keep a guard from going on until a person comes, and a controller that is down says nothing about
/// the class. With `--once` someone is waiting for an answer.
fn sits_out_controller(rollout: &Rollout) -> bool {
    rollout.goal.intent.is_lasting_guard() && rollout.view.sets.iter().copied().any(is_neglected)
}

fn standing(rollout: &Rollout) -> Standing {
    let (view, counts) = (rollout.view, rollout.view.counts());
    let terminating_old: u32 = view.old_sets().map(SetView::leaving).sum();
    Standing {
        healthy_new: counts.updated,
        proven_new: view.target.map_or(0, |target| gates::proof(rollout).count(target)),
        living_old: counts.old,
        existing_old: counts.old + terminating_old,
    }
}

/// If the rollout waits only for machines to go, a time until which one of them may well take.
fn drains_end(rollout: &Rollout) -> Option<Time> {
    let view = rollout.view;
    let awaits_new_machines = view.target.is_none_or(|target| target.healthy() < target.set.replicas);
    let awaits_controller = view.sets.iter().any(|set| set.doomed() > 0);
    let drains_hold_nothing_up = !rollout.rules.counts_terminating && view.counts().old > 0;
    if awaits_new_machines || awaits_controller || drains_hold_nothing_up {
        return None;
    }
    let leaving = view.sets.iter().flat_map(|set| set.members.leaving());
    leaving.filter_map(|machine| excused_until(machine, rollout.surroundings)).find(|end| *end > rollout.now)
}

fn explain(rollout: &Rollout, what: &str, wait: &Wait, causes: &[Cause]) -> String {
    let choice =
        wait.choice(rollout.now).filter(|_| causes.iter().all(|cause| cause.reason != Reason::WorkloadNotReady));
    let reasons: Vec<&str> =
        choice.as_deref().into_iter().chain(causes.iter().map(|cause| cause.message.as_str())).collect();
    let counts = rollout.view.counts().describe();
    if reasons.is_empty() { format!("{what}; {counts}") } else { format!("{what}: {}; {counts}", reasons.join("; ")) }
}
