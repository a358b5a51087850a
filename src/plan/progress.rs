//! The progress timeout and the deadline, and what the run is waiting for when it waits by choice.

use std::time::Duration;

use super::diagnose::{diagnose, excused_until};
use super::memory::{Memory, Timer};
use super::{Next, Run, node_template};
use crate::model::pool::view::SetView;
use crate::model::values::duration;
use crate::model::values::time::Time;

/// Measures the time since the last progress, leaving out waits by choice and drains.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Clock {
    /// The most healthy and available target machines so far, and the fewest living and existing old ones.
    best: Option<([u32; 2], [u32; 2])>,
    counted: Duration,
    running_since: Option<Time>,
    /// The pool has been listed afresh since the time ran out.
    confirmed: bool,
}

impl Clock {
    pub fn restart(&mut self) {
        *self = Self { best: self.best, ..Self::default() };
    }

    fn stalled(&self, now: Time) -> Duration {
        self.counted + self.running_since.map_or(Duration::ZERO, |since| now.since(since))
    }

    /// Only new highs and lows count, so replacing failed machines is not progress.
    fn observe(&mut self, new: [u32; 2], old: [u32; 2]) {
        let best = self.best.map_or((new, old), |(high, low)| {
            ([high[0].max(new[0]), high[1].max(new[1])], [low[0].min(old[0]), low[1].min(old[1])])
        });
        if self.best.replace(best) != Some(best) {
            self.restart();
        }
    }

    fn set_running(&mut self, running: bool, now: Time) {
        self.counted = self.stalled(now);
        self.running_since = running.then_some(now);
    }
}

/// The wait of a rollout that has no step to take.
pub fn awaited(run: &Run, memory: &Memory, target: SetView) -> Next {
    let now = run.now;
    let warming = target.members.healthy().rev().take_while(|machine| !run.is_warm(machine)).last();
    let timer = |timer: Timer, what: &str| memory.running(timer, now).map(|end| (end, what.to_owned()));
    let waits = [
        timer(Timer::Soak, "the canary's soak"),
        warming.map(|machine| {
            let (span, name) = (run.rules.min_ready, machine.name());
            (machine.healthy_since + span, format!("{name} to stay healthy for {}", duration::brief(span)))
        }),
        timer(Timer::Period, "the update period"),
        timer(Timer::Drain, "the abandoned machines to go"),
    ];
    let first = waits.into_iter().flatten().min();
    let by_choice = match &first {
        _ if memory.course.checking => Some("waiting for the check".to_owned()),
        Some((end, what)) => Some(format!("waiting for {what}: {} left", duration::age(end.since(now)))),
        None => None,
    };
    Next::Wait { until: first.map(|(end, _)| end), by_choice }
}

/// If the rollout waits only for machines to go, a time until which one of them may well take.
fn drains_end(run: &Run) -> Option<Time> {
    let view = run.view;
    let booting = view.target.is_none_or(|target| target.healthy() < target.set.replicas);
    if booting || view.sets.iter().any(|set| set.doomed() > 0) || !run.rules.count_leaving && view.counts().old > 0 {
        return None;
    }
    let leaving = view.sets.iter().flat_map(|set| set.members.leaving());
    leaving.filter_map(|machine| excused_until(machine, run.surroundings)).find(|end| *end > run.now)
}

/// Runs the clock alongside the plan, and notes a failure when the time is up.
pub fn watch(run: &Run, memory: &mut Memory, next: Next) -> Next {
    let (now, counts) = (run.now, run.view.counts());
    let available = run.view.target.map_or(0, |target| run.proven(target));
    let old_leaving: u32 = run.view.old_sets().map(SetView::leaving).sum();
    let clock = &mut memory.course.clock;
    clock.observe([counts.updated, available], [counts.old, counts.old + old_leaving]);
    let Next::Wait { until, by_choice } = next else { return next };

    let drains_end = drains_end(run);
    let running = by_choice.is_none() && drains_end.is_none();
    clock.set_running(running, now);
    let timeout = run.rules.timeout.filter(|_| running);
    let times_out = timeout.map(|timeout| now + timeout.saturating_sub(clock.stalled(now)));
    // Once the machines are replaced there is nothing left that a deadline should undo.
    let limit = run.record.options.deadline.filter(|limit| !limit.is_zero() && memory.ending.is_none());
    let deadline = limit.zip(memory.started).map(|(limit, started)| started + limit);

    let expired = if deadline.is_some_and(|deadline| deadline <= now) {
        limit.map(|limit| format!("the deadline of {} has passed", duration::brief(limit)))
    } else if times_out.is_some_and(|end| end <= now) {
        // The watch may have gone silent.
        if !std::mem::replace(&mut clock.confirmed, true) {
            return Next::Refresh;
        }
        timeout.map(|timeout| format!("no progress for {}", duration::brief(timeout)))
    } else {
        None
    };
    if let Some(what) = expired {
        let causes = diagnose(run.view, &run.rules, run.surroundings, running, now);
        let why = by_choice.clone().into_iter().chain(causes.into_iter().map(|cause| cause.message));
        let reason = format!("{what} ({}): {}", counts.describe(), why.collect::<Vec<_>>().join("; "));
        memory.course.failure.get_or_insert(reason.trim_end_matches([':', ' ']).to_owned());
    }
    let next_look = node_template::next_look(run.view, run.surroundings, now);
    Next::Wait { until: [until, drains_end, next_look, times_out, deadline].into_iter().flatten().min(), by_choice }
}
