//! `--timeout`, the time allowed without progress, and `--deadline`, the time allowed for the whole run.

use crate::model::pool::view::SetView;
use crate::model::values::duration;
use crate::model::values::time::Time;
use crate::plan::diagnose::{diagnose, excused_until, is_neglected};
use crate::plan::gates;
use crate::plan::run::memory::Memory;
use crate::plan::run::progress_clock::Standing;
use crate::plan::run::recovery::Recovery;
use crate::plan::run::rollout::Rollout;
use crate::plan::step::{Step, Wait};

/// Takes the step with the clocks running beside it. When the time is up, the rollout has failed.
pub fn watch(rollout: &Rollout, memory: &mut Memory, step: fn(&Rollout, &mut Memory) -> Step) -> Step {
    let step = step(rollout, memory);
    memory.course.clock.observe(standing(rollout));
    let wait = match step {
        Step::Act(..) => return step,
        Step::Wait(wait) => wait,
        Step::Done => Wait::because("the cluster has yet to show the last write"),
    };
    let now = rollout.now;

    let drains_end = drains_end(rollout).filter(|_| !lacks_pods(rollout, memory));
    let clock_runs = !wait.is_by_choice && drains_end.is_none() && !sits_out_controller(rollout);
    memory.course.clock.set_running(clock_runs, now);
    let timeout = rollout.rules.timeout.filter(|_| clock_runs);
    let times_out = timeout.map(|timeout| now + timeout.saturating_sub(memory.course.clock.stalled_for(now)));

    // Once the machines are replaced there is nothing left that a deadline should undo.
    let limit = rollout.record.options.deadline.filter(|limit| !limit.is_zero() && memory.ending.is_none());
    let deadline = limit.zip(memory.holding_since).map(|(limit, since)| since + limit);

    let has_come = |time: Option<Time>| time.is_some_and(|time| time <= now);
    if let Some(limit) = limit.filter(|_| has_come(deadline)) {
        let what = format!("the deadline of {} has passed", duration::brief(limit));
        memory.fail(explain(rollout, &what, &wait, clock_runs));
    } else if let Some(timeout) = timeout.filter(|_| has_come(times_out)) {
        let list = memory.freshness.require("the time is up, unless a silent watch is hiding progress");
        if list.acts() {
            return list;
        }
        let what = format!("no progress for {}", duration::brief(timeout));
        memory.fail(explain(rollout, &what, &wait, clock_runs));
    }
    Step::Wait(wait.at_most_until(drains_end).at_most_until(times_out).at_most_until(deadline))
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

fn lacks_pods(rollout: &Rollout, memory: &Memory) -> bool {
    let is_complete = |pods| Recovery { record: rollout.record, pods, memory: &memory.course.drains }.is_complete();
    !rollout.surroundings.pods.current().is_none_or(is_complete)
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

fn explain(rollout: &Rollout, what: &str, wait: &Wait, controller_had_time: bool) -> String {
    let causes = diagnose(rollout.view, &rollout.rules, rollout.surroundings, controller_had_time, rollout.now);
    let reasons: Vec<&str> =
        wait.choice().into_iter().chain(causes.iter().map(|cause| cause.message.as_str())).collect();
    let counts = rollout.view.counts().describe();
    if reasons.is_empty() { format!("{what} ({counts})") } else { format!("{what} ({counts}): {}", reasons.join("; ")) }
}
