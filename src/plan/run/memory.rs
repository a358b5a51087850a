//! What a run remembers between plans. Losing any of it costs time, never safety.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::drain_memory::DrainMemory;
use super::freshness::Freshness;
use super::progress_clock::ProgressClock;
use super::surge_memory::SurgeMemory;
use crate::model::event::{CheckStage, Outcome, Verdict};
use crate::model::objects::template::stable_hash;
use crate::model::pods::{WorkloadId, WorkloadName};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{Permits, Record, StopCause};
use crate::model::values::Time;
use crate::plan::closure::Closure;
use crate::plan::goal::Intent;
use crate::plan::step::{Action, Batch, CheckFailure, Closing, Eviction, Step};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    /// When the pool first showed this run's record.
    pub holding_since: Option<Time>,
    pub freshness: Freshness,
    pub fences: Fences,
    /// Why the run stops short of the end, once it has a reason.
    pub halt: Option<Halt>,
    /// How the run gives the pool back, once it has begun to.
    pub ending: Option<Ending>,
    pub background: Background,
    pub course: Course,
    /// Whether the pause is part of the hold. It has to be lifted even if someone removes the record that says so.
    pub holds_paused: bool,
    /// Whether a reconcile has given the controller the pool for a moment.
    pub was_reconciled: bool,
    /// A set that was put aside is back, and the controller has yet to be given time to see that.
    pub has_returned_a_set: bool,
    /// Why a guard's rollout may not replace machines yet, as the driver sees it.
    pub awaits_turn: Option<String>,
    /// What the driver has last heard from `--while` and of the Shoot's window, once it has asked.
    pub permits: Option<Permits>,
    /// What the operator has been told holds the rollout back.
    pub closure: Option<Closure>,
    /// The run has been free to change machines at some time.
    pub has_been_open: bool,
    /// Whose run this is, once the driver has found out.
    pub user: Option<String>,
}

/// The part of the memory that starts anew when the rollout is reversed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Course {
    pub is_abort: bool,
    pub began: Option<Time>,
    /// The pool's size at the last plan, by which a resize is noticed.
    pub desired: u32,
    pub start: Start,
    /// Why the rollout has failed. Whether it then stops or goes back is up to `--on-failure`.
    pub failure: Option<String>,
    pub clock: ProgressClock,
    pub timers: Timers,
    pub gates: GateMemory,
    pub drains: DrainMemory,
    /// The old sets' replicas at the last plan, by which `--update-period` notices a step.
    pub old_replicas: Option<u32>,
    /// The UIDs of the bare sets that have been seen alive, by which their deletion is noticed.
    pub living_sets: BTreeSet<String>,
    /// A stop has begun to cut the target, and completes that even when the reason for it has gone.
    pub is_cutting_target: bool,
    pub is_standing_by: bool,
    pub closed_since: Option<Time>,
    /// The fewest machines that the pool has had above its replicas since then.
    pub surplus_when_closed: Option<u32>,
    /// It has stood by for nothing but its turn, so no gate has been opened.
    pub was_in_line: bool,
    /// The machines that the start of a `replace` has said would go.
    pub announced_to_go: Vec<String>,
    /// An abort has brought the old machines back, and the update that it has undone is to be noted as stopped.
    pub has_undone_update: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GateMemory {
    pub has_proven_a_machine: bool,
    pub is_checking: bool,
    /// A simulation has taken a command of the operator's as passed, without running it.
    pub has_skipped_a_command: bool,
    /// The name of the gate that has failed.
    pub failed: Option<&'static str>,
    pub has_warned_of_idle_canary: bool,
    /// The fingerprints of the machines that have passed the check, until the record has them.
    pub checked: BTreeSet<u32>,
    /// The machines that have been healthy as canaries.
    pub canaries: BTreeSet<String>,
    pub daemons: DaemonMemory,
    pub verified: Verified,
}

/// What `--verify` has passed for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Verified {
    pub stages: BTreeSet<CheckStage>,
    /// The fingerprints of the drained machines that may go.
    pub before_machines: BTreeSet<u32>,
    /// Whether a moved Pod was steady on a new Node when it last began, and when it last passed.
    pub is_seeing_pods: bool,
    pub has_seen_pods: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DaemonMemory {
    /// Those that the old Nodes have, once they have been looked for.
    pub names: Option<BTreeMap<WorkloadId, WorkloadName>>,
    /// The fingerprints of the new machines on which all of them have been Ready.
    pub passed: BTreeSet<u32>,
    /// Those that a new Node has been waited for in vain.
    pub absent: BTreeSet<WorkloadId>,
    /// As of this plan: a new machine still waits for one.
    pub are_awaited: bool,
    /// As of this plan: one that has broken on a new machine, or does not start there, and the words for that.
    pub trouble: Option<(WorkloadId, String)>,
}

/// Whether the operator has been told that the rollout is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Start {
    #[default]
    Unannounced,
    CreatedTarget,
    Announced,
}

impl Start {
    pub fn note_created_target(&mut self) {
        if *self == Self::Unannounced {
            *self = Self::CreatedTarget;
        }
    }
}

/// The state of the background writes of Node marks, Events and status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Background {
    #[default]
    Open,
    Closed(Closing),
    /// A stop has closed it, and has taken the marks off the Nodes too.
    Unmarked(Closing),
}

/// By set UID, the fence that the set had, if any.
pub type FenceBySet = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fences {
    /// These were seen before a list that has yet to be made.
    pub seen: FenceBySet,
    /// These were seen before the record was last shown to be this run's.
    pub replaceable: FenceBySet,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Halt {
    pub cause: StopCause,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    Finish(Outcome),
    GiveWay(Overruled),
}

/// What someone else has done that ends the run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Overruled {
    pub reason: String,
    /// They have released the pool past an open gate, so the source's template goes back.
    pub puts_source_back: bool,
    /// The pool goes on to a class that has not passed.
    pub leaves_class_unjudged: bool,
}

impl Overruled {
    pub fn because(reason: String) -> Self {
        Self { reason, puts_source_back: false, leaves_class_unjudged: false }
    }
}

/// The name of a timer. Each is a constant in the file that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer(pub &'static str);

/// When each timer that has been started ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Timers(pub BTreeMap<Timer, Time>);

impl Timers {
    /// Starts the timer unless it has been started, and returns its end while that lies ahead.
    pub fn run_once(&mut self, timer: Timer, span: Duration, now: Time) -> Option<Time> {
        self.0.entry(timer).or_insert(now + span);
        self.end_of(timer, now)
    }

    pub fn restart(&mut self, timer: Timer, span: Duration, now: Time) {
        self.0.insert(timer, now + span);
    }

    pub fn cancel(&mut self, timer: Timer) {
        self.0.remove(&timer);
    }

    /// The timer's end, while that lies ahead.
    pub fn end_of(&self, timer: Timer, now: Time) -> Option<Time> {
        self.0.get(&timer).copied().filter(|end| *end > now)
    }
}

/// What the driver asks, and what it tells.
impl Memory {
    pub fn is_holding(&self) -> bool {
        self.holding_since.is_some()
    }

    /// Whether the run is replacing machines, with no stop or end begun.
    pub fn is_rolling(&self) -> bool {
        self.course.start == Start::Announced && self.halt.is_none() && self.ending.is_none()
    }

    pub fn is_stopping(&self) -> bool {
        self.halt.is_some()
    }

    pub fn pool_was_listed(&mut self) {
        self.freshness.confirm();
        self.fences.replaceable.append(&mut self.fences.seen);
    }

    pub fn interrupt(&mut self, signal: u8) {
        let outcome = Outcome::of(Verdict::Interrupted, Problem::interrupted(signal));
        self.halt.get_or_insert(Halt { cause: StopCause::Interrupted, outcome });
    }

    /// Stops a rollout that a guard has yet to begin, because that guard is ending.
    pub fn call_off(&mut self, message: String) {
        self.halt.get_or_insert(Halt { cause: StopCause::Interrupted, outcome: Outcome::ok(Verdict::Paused, message) });
    }

    /// Stops for an error that retrying will not mend. Returns false if the run was stopping already.
    pub fn stop_for(&mut self, problem: Problem) -> bool {
        let is_first_reason = self.halt.is_none();
        self.halt.get_or_insert(Halt { cause: StopCause::Error, outcome: Outcome::of(Verdict::Failed, problem) });
        is_first_reason
    }

    pub fn check_ended(&mut self, batch: &Batch, result: Result<(), CheckFailure>) {
        self.course.gates.is_checking = false;
        let (gates, fingerprints) = (&mut self.course.gates, batch.uids.iter().map(|uid| fingerprint(uid)));
        match result {
            Ok(()) if batch.flag == "verify" => {
                gates.verified.stages.insert(batch.stage);
                gates.verified.has_seen_pods = gates.verified.is_seeing_pods;
                gates.verified.before_machines.extend(fingerprints);
            }
            Ok(()) => gates.checked.extend(fingerprints),
            // An abort has no gates, so a check that outlives the way forwards no longer counts.
            Err(_) if self.course.is_abort => {}
            Err(CheckFailure::Verdict(reason)) => {
                gates.failed.get_or_insert(batch.flag);
                self.fail(reason);
            }
            Err(CheckFailure::NotRun(reason)) => self.stop_unjudged(StopCause::Stalled, Problem::new(reason)),
        }
    }

    /// A Pod that has moved is progress.
    pub fn eviction_ended(&mut self, eviction: &Eviction, result: Result<(), String>, now: Time) {
        if result.is_ok() {
            self.course.clock.restart();
        }
        self.course.drains.eviction_ended(eviction, result, now);
    }

    /// Whether the rollout has failed, so that the run is stopping or about to.
    pub fn has_failed(&self) -> bool {
        self.course.failure.is_some()
    }

    /// An outage is not a lack of progress.
    pub fn outage_ended(&mut self) {
        self.course.clock.restart();
        self.course.drains.restart_clocks();
    }
}

/// What the steps use.
impl Memory {
    pub fn fail(&mut self, reason: String) {
        self.course.failure.get_or_insert(reason);
    }

    /// Stops a rollout that cannot go on, for a cause that says nothing about its class.
    pub fn stop_unjudged(&mut self, cause: StopCause, problem: Problem) {
        self.halt.get_or_insert(Halt { cause, outcome: Outcome::of(Verdict::Failed, problem.exit(Exit::Failed)) });
    }

    /// Whether the run is stopping because the cluster refused something, and not because the rollout failed.
    pub fn has_met_an_error(&self) -> bool {
        self.halt.as_ref().is_some_and(|halt| halt.outcome.exit == Exit::Error)
    }

    /// Whether a signal stops a guard's run that the next guard is to take up.
    pub fn awaits_next_guard(&self, intent: &Intent) -> bool {
        let exit = self.halt.as_ref().map(|halt| halt.outcome.exit);
        exit.is_some_and(|exit| matches!(exit, Exit::Signal(_)) && intent.expects_next_guard(exit))
    }

    /// Notices that the run holds the pool, and that the rollout has been reversed or the pool resized.
    pub fn follow(&mut self, record: &Record, desired: u32, now: Time) {
        self.holding_since.get_or_insert(now);
        self.holds_paused = record.holds_paused;
        if self.course.is_abort != record.is_abort() {
            self.begin_anew(record);
        }
        self.course.began.get_or_insert(now);
        if self.course.desired != desired {
            self.course.desired = desired;
            self.course.clock = ProgressClock::default();
            self.course.gates.canaries.clear();
        }
    }

    pub fn begin_anew(&mut self, record: &Record) {
        let SurgeMemory { in_doubt, returned, .. } = std::mem::take(&mut self.course.drains.surge);
        self.course = Course { is_abort: record.is_abort(), ..Course::default() };
        self.course.drains.surge = SurgeMemory { in_doubt, returned, ..SurgeMemory::default() };
        self.ending = None;
        self.background = Background::Open;
    }

    /// Takes the marks off the Nodes of a run that has closed its background writes, once.
    pub fn unmark_nodes(&mut self) -> Step {
        let Background::Closed(closing) = self.background else { return Step::Done };
        self.background = Background::Unmarked(closing);
        Step::Act(Action::Unmark, "nothing is rolling any longer, and the autoscaler cannot remove a shielded Node")
    }

    pub fn close_background(&mut self, closing: Closing) -> Step {
        if [Background::Closed(closing), Background::Unmarked(closing)].contains(&self.background) {
            return Step::Done;
        }
        self.background = Background::Closed(closing);
        Step::Act(Action::CloseBackground(closing), "the pool is about to leave this run's hands")
    }
}

/// What the record keeps of a machine that passed the check. Thousands of whole UIDs would not fit an annotation.
pub fn fingerprint(uid: &str) -> u32 {
    stable_hash(&[uid])
}
