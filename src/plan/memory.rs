//! What a run remembers between plans. Losing any of it costs time, never safety.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Closing;
use super::gates::{Batch, fingerprint};
use super::progress::Clock;
use crate::model::event::{Outcome, Verdict};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{Record, Stop};
use crate::model::values::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    /// The pool has shown this run's record.
    pub(super) holding: bool,
    /// By set UID, the fence that the set had when the record was last known to be this run's. Only that may be replaced.
    pub(super) fences_seen: BTreeMap<String, Option<String>>,
    /// The controller may have made or deleted Machines that the view does not show. Nothing that a bound depends
    /// on moves until it has caught up and the pool has been listed afresh.
    pub(super) unsettled: bool,
    /// The pool has been listed afresh for the cut that comes next.
    pub(super) listed_for_cut: bool,
    /// The set for whose adoption the deployment was read again.
    pub(super) adopting: Option<String>,
    /// The bare sets that have been seen alive, by UID.
    pub(super) alive: BTreeSet<String>,
    pub(super) started: Option<Time>,
    pub(super) halt: Option<Halt>,
    pub(super) ending: Option<Ending>,
    /// The lane of marks and status has ended.
    pub(super) closed: Option<Closing>,
    /// The hand-over has begun to cut the target.
    pub(super) cutting: bool,
    /// The marks have been taken off the Nodes of a pool that is parked on its source.
    pub(super) unmarked: bool,
    /// Someone released the pool past an open gate, so the source template goes back.
    pub(super) put_back: bool,
    pub(super) course: Course,
}

/// The part that starts anew when the rollout is reversed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Course {
    pub reversed: bool,
    pub began: Option<Time>,
    pub has_proven_a_machine: bool,
    pub desired: u32,
    pub announced: bool,
    pub created_target: bool,
    /// Whether a fresh list has confirmed the end, and the end of the soak.
    pub confirmed: bool,
    pub soak_confirmed: bool,
    /// A fresh list has shown that the set being renamed owns no Machine.
    pub vacated: bool,
    pub failure: Option<String>,
    pub clock: Clock,
    pub checking: bool,
    pub checked: BTreeSet<u32>,
    /// The machines that have been healthy as canaries.
    pub canaries: BTreeSet<String>,
    /// The old sets' replicas when last seen, to notice a step for `--update-period`.
    pub old_replicas: Option<u32>,
    pub timers: BTreeMap<Timer, Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Timer {
    Soak,
    Period,
    /// For the controller to see our last writes before it takes the pool back.
    Handover,
    /// For the controller to delete the machines that a hand-over has cut.
    Cut,
    /// For the abandoned machines to go, at the end of an abort.
    Drain,
    /// For deleted sets to disappear.
    Trim,
    /// For a reconcile of a set that has just been made inert to end.
    Inert,
    /// For the controller's cache to see renamed Machines.
    Rename,
}

/// A reason to stop short of the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Halt {
    pub stop: Stop,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Ending {
    Finish(Outcome),
    GiveWay(String),
}

impl Memory {
    pub fn is_holding(&self) -> bool {
        self.holding
    }

    /// Whether the run is replacing machines, with no stop or end begun.
    pub fn is_rolling(&self) -> bool {
        self.course.announced && self.halt.is_none() && self.ending.is_none()
    }

    pub fn is_stopping(&self) -> bool {
        self.halt.is_some()
    }

    /// Whether the run is stopping because the cluster refused something, not because the rollout failed.
    pub(super) fn has_met_an_error(&self) -> bool {
        self.halt.as_ref().is_some_and(|halt| halt.outcome.exit == Exit::Error)
    }

    pub fn interrupt(&mut self, signal: u8) {
        self.halt_with(Stop::Interrupted, Outcome::of(Verdict::Interrupted, Problem::interrupted(signal)));
    }

    /// Stops for an error that retrying will not mend. Returns false if the run was stopping already.
    pub fn stop_for(&mut self, problem: Problem) -> bool {
        let first = self.halt.is_none();
        self.halt_with(Stop::Failed, Outcome::of(Verdict::Failed, problem));
        first
    }

    pub(super) fn halt_with(&mut self, stop: Stop, outcome: Outcome) {
        self.halt.get_or_insert(Halt { stop, outcome });
    }

    pub fn check_ended(&mut self, batch: &Batch, result: Result<(), String>) {
        self.course.checking = false;
        match result {
            Ok(()) => self.course.checked.extend(batch.uids.iter().map(|uid| fingerprint(uid))),
            // A reversal has no gates, so a check that outlives the way forwards no longer counts.
            Err(_) if self.course.reversed => {}
            Err(reason) => drop(self.course.failure.get_or_insert(reason)),
        }
    }

    /// An outage is not a lack of progress.
    pub fn outage_ended(&mut self) {
        self.course.clock.restart();
    }

    /// Notices a reversal or a resize.
    pub(super) fn follow(&mut self, record: &Record, desired: u32, now: Time) {
        self.started.get_or_insert(now);
        if self.course.reversed != record.is_abort() {
            self.course = Course { reversed: record.is_abort(), ..Course::default() };
            (self.ending, self.closed) = (None, None);
            self.alive.clear();
        }
        self.course.began.get_or_insert(now);
        if self.course.desired != desired {
            self.course.desired = desired;
            self.course.clock = Clock::default();
            self.course.canaries.clear();
        }
    }

    /// Starts the timer unless it has been started, and returns its end while that lies ahead.
    pub(super) fn wait(&mut self, timer: Timer, span: Duration, now: Time) -> Option<Time> {
        Some(*self.course.timers.entry(timer).or_insert(now + span)).filter(|end| *end > now)
    }

    pub(super) fn running(&self, timer: Timer, now: Time) -> Option<Time> {
        self.course.timers.get(&timer).copied().filter(|end| *end > now)
    }

    /// Lets every timer run out, for an explorer whose clock stands still.
    #[cfg(feature = "testkit")]
    pub fn expire_timers(&mut self) {
        self.course.timers.values_mut().for_each(|end| *end = Time::default());
    }

    /// This memory with only what it knows of each fence: that there is none, or whether it is the present run's.
    #[cfg(feature = "testkit")]
    pub fn without_names(&self, is_ours: impl Fn(&str) -> bool) -> Self {
        let anonymous = |(index, fence): (usize, &Option<String>)| {
            (index.to_string(), fence.as_deref().map(|fence| is_ours(fence).to_string()))
        };
        Self { fences_seen: self.fences_seen.values().enumerate().map(anonymous).collect(), ..self.clone() }
    }

    /// Forgets what decides nothing in a run without a timeout.
    #[cfg(feature = "testkit")]
    pub fn forget_progress(&mut self) {
        (self.course.announced, self.course.created_target, self.course.desired) = (true, false, 0);
        self.course.clock = Clock::default();
        self.course.has_proven_a_machine = false;
    }
}
