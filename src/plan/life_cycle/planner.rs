//! One plan: finds the phase, and asks it for the next step.

use super::phase::{Outside, Phase};
use super::{closed, fence, roll, stand_by, stop, stopped, timeout};
use crate::model::event::{Event, Outcome, Verdict};
use crate::model::pool::PoolView;
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{Purpose, Record};
use crate::model::values::{Bounds, Time};
use crate::plan::admit::{Admission, admit};
use crate::plan::capacity::victims;
use crate::plan::closure::Closure;
use crate::plan::drain::cordon;
use crate::plan::drain::surge::undo;
use crate::plan::goal::{Goal, Intent};
use crate::plan::ledger::Ledger;
use crate::plan::pools;
use crate::plan::run::reversal::reversed;
use crate::plan::run::rollout::controller_has_caught_up;
use crate::plan::run::{Ending, Memory, Overruled, Rollout, Rules, Surroundings};
use crate::plan::step::{Action, Step, Wait};

#[derive(Debug)]
pub struct Decision {
    /// The name of the phase that decided, for the log.
    pub phase: &'static str,
    pub next: Next,
}

#[derive(Debug)]
pub enum Next {
    /// The text says why.
    Act(Action, &'static str),
    Wait(Wait),
    End(Outcome),
}

impl From<Step> for Next {
    /// A phase that has nothing left to do ends when the cluster shows what it has done.
    fn from(step: Step) -> Self {
        match step {
            Step::Act(action, because) => Self::Act(action, because),
            Step::Wait(wait) => Self::Wait(wait),
            Step::Done => Self::Wait(Wait::because("the cluster has yet to show the last write")),
        }
    }
}

/// The next thing to do. `view` is `None` once the pool no longer exists.
pub fn plan(
    goal: &Goal,
    view: Option<&PoolView>,
    surroundings: Surroundings,
    memory: &mut Memory,
    now: Time,
) -> Decision {
    let own_record = view.and_then(|view| view.record).filter(|record| record.run == goal.run);
    let decision = match view.zip(own_record) {
        None => plan_outside(goal, view, surroundings, memory, now),
        Some((view, record)) => match Rules::new(view, Some(record)) {
            Err(problem) => Decision { phase: "ended", next: Next::End(Outcome::of(Verdict::Failed, problem)) },
            Ok(rules) => {
                memory.follow(record, rules.bounds.desired, now);
                let in_sight = surroundings.current().filter(|_| rules.drain.is_some());
                let ledger = in_sight.map(|(nodes, pods)| Ledger::of(view, record, nodes, pods, now));
                let closure = closed::closure(goal, view, record, memory, now);
                let (ledger, closure) = (ledger.as_ref(), closure.as_ref());
                plan_holding(
                    &Rollout { surroundings, ledger, closure, ..rollout(goal, view, record, rules, memory, now) },
                    memory,
                )
            }
        },
    };
    let takes_no_time = matches!(
        decision.next,
        Next::Act(Action::Announce(_) | Action::Report(_) | Action::Check(_) | Action::Look(_), _)
    );
    if !takes_no_time {
        memory.freshness.expire();
    }
    decision
}

/// What a plan reads, with nothing known of the surroundings.
fn rollout<'a>(
    goal: &'a Goal,
    view: &'a PoolView<'a>,
    record: &'a Record,
    rules: Rules,
    memory: &Memory,
    now: Time,
) -> Rollout<'a> {
    let class_is_proven = record.is_abort() || !record.replaces_machines() && record.replacing.is_none();
    let trusted_until = memory.course.began.filter(|_| class_is_proven);
    let (surroundings, has_failed) = (Surroundings::default(), memory.has_failed());
    Rollout {
        goal,
        view,
        record,
        rules,
        surroundings,
        ledger: None,
        closure: None,
        now,
        trusted_until,
        has_failed,
        is_standing_by: false,
    }
}

fn plan_outside(
    goal: &Goal,
    view: Option<&PoolView>,
    surroundings: Surroundings,
    memory: &mut Memory,
    now: Time,
) -> Decision {
    let phase = Outside::of(goal, view, memory);
    let name = phase.name();
    let next = match phase {
        Outside::Admitting(view) => {
            refuse_futile_pause(goal, view, surroundings).unwrap_or_else(|| begin(goal, view, memory, now))
        }
        Outside::GivingWay(view, cause) => give_way(view, surroundings, memory, cause, now),
        Outside::Sweeping(view, outcome) => match pools::deployment::release::sweep(view, memory) {
            Step::Done => Next::End(outcome),
            step => step.into(),
        },
        Outside::Ended(outcome) => Next::End(outcome),
    };
    Decision { phase: name, next }
}

fn plan_holding(rollout: &Rollout, memory: &mut Memory) -> Decision {
    let phase = Phase::of(rollout, memory);
    let is_letting_go = matches!(phase, Phase::Stopped | Phase::Overtaken | Phase::GivingWay(_));
    if !is_letting_go && let step @ Step::Act(..) = pools::of(rollout.view).take_hold_again(rollout, memory) {
        return Decision { phase: "taking hold again", next: step.into() };
    }
    if memory.course.is_standing_by && matches!(phase, Phase::Rolling) {
        memory.begin_anew(rollout.record);
        memory.follow(rollout.record, rollout.desired(), rollout.now);
    }
    if matches!(phase, Phase::Rolling | Phase::StandingBy(_))
        && let step @ Step::Act(..) = closed::note(rollout, memory)
    {
        return Decision { phase: phase.name(), next: step.into() };
    }
    let goes_on = matches!(phase, Phase::Rolling | Phase::Finishing);
    let decision = step_of(phase, rollout, memory);
    // This very plan may have found a reason to stop, such as a timeout or a failed gate.
    if goes_on
        && matches!(decision.next, Next::Wait(_))
        && let Some(phase) = Phase::cut_short(rollout, memory)
    {
        return step_of(phase, rollout, memory);
    }
    decision
}

fn step_of(phase: Phase, rollout: &Rollout, memory: &mut Memory) -> Decision {
    let name = phase.name();
    let next = match phase {
        Phase::Fencing => fence::next(rollout, memory).into(),
        Phase::StandingBy(reason) => stand_by::next(rollout, memory, reason).into(),
        Phase::Overtaken => {
            let message = format!("the template has changed to class {}", rollout.view.head.template.class());
            Next::End(Outcome::ok(Verdict::Superseded, message))
        }
        Phase::Rolling => timeout::watch(rollout, memory, roll::next).into(),
        Phase::Finishing => timeout::watch(rollout, memory, roll::finish).into(),
        Phase::Reversing(reason) => reverse(rollout, reason),
        Phase::Stopping(halt) => stop::next(rollout, memory, halt).into(),
        Phase::Stopped => Next::End(stop::outcome(rollout, memory)),
        Phase::GivingWay(cause) => give_way(rollout.view, rollout.surroundings, memory, cause, rollout.now),
    };
    Decision { phase: name, next }
}

/// A CronJob that cannot reach the Nodes would otherwise stop the pool anew every few minutes, and fill its list of runs.
fn refuse_futile_pause(goal: &Goal, view: &PoolView, surroundings: Surroundings) -> Option<Next> {
    let is_tidying =
        matches!(goal.intent, Intent::Pause { stale: true }) && view.record.is_some_and(Record::has_stopped);
    let mut problem = surroundings
        .nodes
        .blindness()
        .or(surroundings.pods.blindness().filter(|_| view.withdrawn().next().is_none()))
        .filter(|_| is_tidying)?
        .problem();
    problem.message = format!("in {} {}, and {}", view.id, stopped::about_leftovers(view)?, problem.message);
    Some(Next::End(Outcome::of(Verdict::Refused, problem)))
}

/// Admission is decided anew for each attempt to take hold, so a change that gets in between is never missed.
fn begin(goal: &Goal, view: &PoolView, memory: &mut Memory, now: Time) -> Next {
    let mut record = match admit(goal, view, now) {
        Ok(Admission::Hold(record)) => record,
        Ok(Admission::Settled(outcome)) => return Next::End(outcome),
        Err(problem) => return Next::End(Outcome::of(Verdict::Refused, problem)),
    };
    if goal.intent.rolls() && !goal.intent.is_guard() {
        // The driver sits a closure out before it takes the Lease. A dry run, and one that has just missed its window, do so here.
        let closure = Closure::before_hold(view, &record, memory.permits.as_ref(), now);

        match closure {
            Some(closure) if record.options.stops_when_closed() && !goal.is_rehearsal => {
                return Next::End(closure.outcome_before_hold(view));
            }
            Some(closure) => return closed::tell(Some(&closure), memory).then(|| Step::Wait(closure.wait())).into(),
            None => {}
        }
    }
    record.permits = memory.permits.clone().unwrap_or_default();
    memory.freshness = Default::default();
    if !view.is_complete() || !controller_has_caught_up(view) {
        memory.freshness.suspect_missing_machines();
    }
    // If this write lands, it shows that the record is ours after these fences were seen.
    memory.fences.replaceable = fence::all(view);
    take_hold(goal, view, &record, "the command has been admitted")
}

/// The way back can take long, so the reason for it is given now and not only in the result.
fn reverse(rollout: &Rollout, reason: String) -> Next {
    let warning = Event::Warning { message: format!("rolling back: {reason}") };
    let mut abort = reversed(rollout.goal, rollout.view, rollout.record);
    if let Purpose::Abort { failure, .. } = &mut abort.purpose {
        *failure = Some(reason);
    }
    match take_hold(rollout.goal, rollout.view, &abort, "the rollout has failed, and --on-failure=rollback was given") {
        Next::Act(Action::Write(request, _), because) => Next::Act(Action::Write(request, Some(warning)), because),
        other => other,
    }
}

/// The one write that starts, continues or reverses a rollout.
fn take_hold(goal: &Goal, view: &PoolView, record: &Record, because: &'static str) -> Next {
    match Rules::new(view, Some(record)) {
        Ok(rules) => Step::edit(pools::of(view).take_hold(goal, view, record, rules), because).into(),
        Err(problem) => Next::End(Outcome::of(Verdict::Refused, problem)),
    }
}

fn give_way(view: &PoolView, surroundings: Surroundings, memory: &mut Memory, cause: Overruled, now: Time) -> Next {
    memory.ending = Some(Ending::GiveWay(cause.clone()));
    let put_back = cordon::put_back_all(view, surroundings, |_| true, "someone else has stepped in");
    match undo::all(view, surroundings, memory, now)
        .meanwhile(|| put_back)
        .then(|| pools::of(view).give_way(view, memory, &cause))
    {
        Step::Done => Next::End(Outcome::of(Verdict::Superseded, Problem::new(cause.reason).exit(Exit::Overruled))),
        step => step.into(),
    }
}

/// The counts against the bounds, for the log of decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figures {
    pub serving: u32,
    pub proven: u32,
    pub floor: u32,
    /// Every Machine that exists, terminating ones included.
    pub machines: u32,
    pub ceiling: u32,
}

/// `None` unless the pool shows this run's record.
pub fn figures(goal: &Goal, view: &PoolView, memory: &Memory, now: Time) -> Option<Figures> {
    let record = view.record.filter(|record| record.run == goal.run)?;
    let rules = Rules::new(view, Some(record)).ok()?;
    let serving = victims::serving(&rollout(goal, view, record, rules, memory, now));
    let Bounds { floor, ceiling, .. } = rules.bounds;
    Some(Figures { serving: serving.all, proven: serving.proven, floor, machines: view.counts().total(), ceiling })
}
