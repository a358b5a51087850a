//! The phase that a run is in. It is derived anew for each plan and stored nowhere, so resuming is just the next plan.

use super::{fence, stand_by};
use crate::model::event::{Outcome, Verdict};
use crate::model::objects::Deployment;
use crate::model::pool::PoolView;
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{OnFailure, Record, StopCause};
use crate::plan::gardener::hibernation;
use crate::plan::goal::{Goal, Intent};
use crate::plan::guard::work;
use crate::plan::pools;
use crate::plan::run::{Ending, Halt, Memory, Overruled, Rollout};

/// The phases in which the pool does not show this run's record.
pub enum Outside<'a> {
    /// The run has yet to take hold.
    Admitting(&'a PoolView<'a>),
    /// Someone else has stepped in, and the run removes what is its own.
    GivingWay(&'a PoolView<'a>, Overruled),
    /// The pool has been given back, and the run removes the copies that the controller has made of its record.
    Sweeping(&'a PoolView<'a>, Outcome),
    Ended(Outcome),
}

/// The phases in which the run holds the pool.
pub enum Phase {
    /// The run writes its name on every set.
    Fencing,
    /// A guard holds the pool and replaces nothing, for this reason.
    StandingBy(String),
    /// A guard's pool has got another template. The run ends and keeps the hold, so that the next can take it up.
    Overtaken,
    /// The run replaces machines, forwards or backwards.
    Rolling,
    /// The rollout has failed for this reason, and `--on-failure=rollback` turns it around.
    Reversing(String),
    /// The run stops short of the end.
    Stopping(Halt),
    /// The record says that the run has stopped, so only its result is left to give.
    Stopped,
    /// The run tidies up and gives the pool back.
    Finishing,
    /// Someone else has stepped in, and the run removes what is its own.
    GivingWay(Overruled),
}

impl<'a> Outside<'a> {
    /// `view` is `None` once the pool no longer exists.
    pub fn of(goal: &Goal, view: Option<&'a PoolView<'a>>, memory: &Memory) -> Self {
        let overruled = |reason: &str| Outcome::of(Verdict::Superseded, Problem::new(reason).exit(Exit::Overruled));
        match (view, &memory.ending, &memory.halt) {
            (None, Some(Ending::GiveWay(cause)), _) => Self::Ended(overruled(&cause.reason)),
            (None, ..) => Self::Ended(overruled("someone has deleted the pool")),
            (Some(view), Some(Ending::GiveWay(cause)), _) => Self::GivingWay(view, cause.clone()),
            (Some(view), ..) if memory.is_holding() => Self::without_own_record(view, memory),
            // A guard that is stopped between two of its runs has to take hold once more, so as to pause the pool.
            (Some(view), _, Some(halt)) if !(goal.intent.is_guard() && work::is_held_by_guard(view)) => {
                Self::Ended(halt.outcome.clone())
            }
            (Some(view), ..) => Self::Admitting(view),
        }
    }

    /// The record has gone or changed hands: by our own last write, or by someone else's.
    fn without_own_record(view: &'a PoolView<'a>, memory: &Memory) -> Self {
        if view.record.is_some() {
            let problem = Problem::new(format!("another mcmctl has taken over {}", view.id)).exit(Exit::Busy);
            return Self::Ended(Outcome::of(Verdict::Superseded, problem));
        }
        let is_held = view.deployment.is_some_and(Deployment::is_held);
        if let Some(Ending::Finish(outcome)) = memory.ending.as_ref().filter(|_| !is_held) {
            return if memory.was_reconciled {
                Self::Sweeping(view, outcome.clone())
            } else {
                Self::Ended(outcome.clone())
            };
        }
        if is_held || view.head.record.is_some() {
            let pool = pools::of(view);
            let unreadable = pool.check_stored_data(view).and_then(|()| pool.own_strategy(view)).err();
            let problem = unreadable.unwrap_or_else(|| Problem::new("the rollout record has changed"));
            return Self::Ended(Outcome::of(Verdict::Superseded, problem.exit(Exit::Overruled)));
        }
        Self::GivingWay(view, Overruled::because(format!("someone has overwritten {} and its rollout record", view.id)))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Admitting(_) => "admitting",
            Self::GivingWay(..) => "giving way",
            Self::Sweeping(..) => "sweeping",
            Self::Ended(_) => "ended",
        }
    }
}

impl Phase {
    /// The first that applies is the phase.
    pub fn of(rollout: &Rollout, memory: &Memory) -> Self {
        let Rollout { goal, view, record, .. } = *rollout;
        let pool = pools::of(view);
        if let Some(Ending::GiveWay(cause)) = &memory.ending {
            return Self::GivingWay(cause.clone());
        }
        if record.has_stopped() {
            return Self::Stopped;
        }
        if let Some(cause) = pool.overruled(rollout, memory) {
            let is_next_update =
                work::current_record(view).is_none() && work::has_any(view) && !hibernation::must_be_let_go(view);
            let is_overtaken = goal.intent.is_guard() && is_next_update && !cause.leaves_class_unjudged;
            return if is_overtaken { Self::Overtaken } else { Self::GivingWay(cause) };
        }
        // After an error the fence may be the very write that fails, and the pause has to get through.
        if fence::first_unfenced(rollout, memory).is_some() && !memory.has_met_an_error() {
            return Self::Fencing;
        }
        if let Some(phase) = Self::cut_short(rollout, memory) {
            return phase;
        }
        if let Some(reason) = stand_by::reason(rollout, memory) {
            return Self::StandingBy(reason);
        }
        if memory.ending.is_some() || pool.has_begun_to_finish(goal, view) { Self::Finishing } else { Self::Rolling }
    }

    /// The phase of a run that has a reason not to go on to its end.
    pub fn cut_short(rollout: &Rollout, memory: &Memory) -> Option<Self> {
        let asked = memory.halt.clone().or_else(|| stop_asked_for(rollout.goal, rollout.view));
        let halt = match (asked, &memory.course.failure) {
            (Some(halt), _) => halt,
            (None, Some(reason)) if rollout.record.options.on_failure == Some(OnFailure::Rollback) => {
                return Some(Self::Reversing(reason.clone()));
            }
            (None, Some(reason)) => {
                let outcome = Outcome::of(Verdict::Failed, Problem::new(reason).exit(Exit::Failed));
                Halt { cause: StopCause::Failed, outcome }
            }
            (None, None) => return None,
        };
        // An inert set does not heal, so a rename is finished unless that is what failed.
        let is_renaming = rollout.view.destination.is_some();
        (!is_renaming || halt.cause.is_failure()).then_some(Self::Stopping(halt))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Fencing => "fencing",
            Self::StandingBy(_) => "standing by",
            Self::Overtaken => "overtaken",
            Self::Rolling => "rolling",
            Self::Reversing(_) => "reversing",
            Self::Stopping(_) => "stopping",
            Self::Stopped => "stopped",
            Self::Finishing => "finishing",
            Self::GivingWay(_) => "giving way",
        }
    }
}

/// The stop that this command is for, or that a person has asked of it from elsewhere.
fn stop_asked_for(goal: &Goal, view: &PoolView) -> Option<Halt> {
    let has_stopped = goal.tense("has stopped", "would stop");
    let as_asked = || Outcome::ok(Verdict::Paused, format!("the rollout of {} {has_stopped}", view.id));
    match goal.intent {
        Intent::Pause { stale: false } => Some(Halt { cause: StopCause::Operator, outcome: as_asked() }),
        Intent::Pause { stale: true } | Intent::Scale(_) => {
            Some(Halt { cause: StopCause::Interrupted, outcome: as_asked() })
        }
        Intent::Guard { .. } if view.record.is_some_and(Record::is_reopened) => {
            let outcome = Outcome::ok(Verdict::Unchanged, format!("{} is paused again", view.id));
            Some(Halt { cause: StopCause::Interrupted, outcome })
        }
        _ if view.is_paused_by_operator() => {
            let outcome = Outcome::of(Verdict::Paused, Problem::paused_by_operator(view.id));
            Some(Halt { cause: StopCause::Operator, outcome })
        }
        _ => None,
    }
}
