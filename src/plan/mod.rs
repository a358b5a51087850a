//! The planner. It makes every decision of a rollout, one action at a time, with no I/O and no clock.
//!
//! Each phase is derived from what the cluster shows, so resuming is just the next plan. [`Memory`] holds only what
//! is safe to lose.

pub mod admit;
mod bare;
mod capacity;
mod chores;
pub mod diagnose;
mod fence;
mod gates;
pub mod goal;
mod handover;
mod hold;
pub mod marks;
pub mod memory;
mod narrow;
mod node_template;
pub mod preflight;
mod priority;
mod progress;
mod release;
mod rename;
mod reshape;
pub mod rules;
pub mod scale;
pub mod status;
mod step;
pub mod stopped;
mod storage;
mod successor;

#[cfg(test)]
mod tests;

use self::admit::Admission;
use self::diagnose::Surroundings;
use self::goal::{Goal, Intent};
use self::memory::{Ending, Memory};
use self::rules::Rules;
use crate::model::edit::Edit;
use crate::model::event::{Event, Outcome, Verdict};
use crate::model::pool::view::PoolView;
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::stored::record::Record;
use crate::model::values::time::Time;

pub use self::gates::Batch;
pub use self::hold::write_record;

#[derive(Debug)]
pub enum Next {
    /// Send the request, and report the event if it lands.
    Write(Request, Option<Event>),
    /// Send patches to Machines, in any order.
    WriteAll(Vec<Request>),
    /// List the pool afresh.
    Refresh,
    /// Start the operator's check. The run goes on meanwhile.
    Check(Batch),
    Announce(Event),
    /// End the lane of Node marks, Events and status.
    Close(Closing),
    /// Take the marks off the Nodes, as far as that can be done in a moment.
    Unmark,
    /// Plan again when the pool changes, or at `until`.
    Wait {
        until: Option<Time>,
        by_choice: Option<String>,
    },
    End(Outcome),
}

/// How the pool is about to leave our hands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Closing {
    Complete,
    /// Given back unfinished.
    Released,
    Paused,
    Failed,
}

impl Next {
    const IDLE: Self = Self::Wait { until: None, by_choice: None };

    fn until(time: Time) -> Self {
        Self::Wait { until: Some(time), by_choice: None }
    }

    fn quietly(request: Request) -> Self {
        Self::Write(request, None)
    }

    /// Writes the edit. One that changes nothing is waiting for the cluster to show its effect.
    fn edit(edit: Edit) -> Self {
        edit.request().map_or(Self::IDLE, Self::quietly)
    }

    fn step(request: Request, message: String) -> Self {
        Self::Write(request, Some(Event::Step { message }))
    }
}

/// What one plan of a running rollout reads.
struct Run<'a> {
    goal: &'a Goal,
    view: &'a PoolView<'a>,
    record: &'a Record,
    rules: Rules,
    surroundings: Surroundings<'a>,
    now: Time,
    /// On the way back the class is proven already, so a machine that was healthy at this time waits for nothing.
    trusted_until: Option<Time>,
}

/// The next thing to do. `view` is `None` once the pool no longer exists.
pub fn plan(goal: &Goal, view: Option<&PoolView>, surroundings: Surroundings, memory: &mut Memory, now: Time) -> Next {
    let Some(view) = view else { return release::vanished(memory) };
    if let Some(Ending::GiveWay(reason)) = memory.ending.clone() {
        return release::give_way(view, memory, &reason);
    }
    match view.record {
        Some(record) if record.run == goal.run => {
            memory.holding = true;
            let rules = match Rules::new(view, Some(record)) {
                Ok(rules) => rules,
                Err(problem) => return Next::End(Outcome::of(Verdict::Failed, problem)),
            };
            memory.follow(record, rules.bounds.desired, now);
            let class_is_proven = record.is_abort() || !record.replaces_machines();
            let trusted_until = memory.course.began.filter(|_| class_is_proven);
            drive(&Run { goal, view, record, rules, surroundings, now, trusted_until }, memory)
        }
        Some(_) if memory.holding => {
            let problem = Problem::new(format!("another mcmctl has taken over {}", view.id)).exit(Exit::Busy);
            Next::End(Outcome::of(Verdict::Superseded, problem))
        }
        None if memory.holding => release::record_gone(view, memory),
        _ => begin(goal, view, memory, now),
    }
}

/// Admission is decided anew for each attempt to take hold, so a change that gets in between is never missed.
fn begin(goal: &Goal, view: &PoolView, memory: &mut Memory, now: Time) -> Next {
    if let Some(halt) = &memory.halt {
        return Next::End(halt.outcome.clone());
    }
    match admit::admit(goal, view, now) {
        Ok(Admission::Hold(record)) => {
            memory.unsettled = !view.is_complete() || !capacity::all_observed(view);
            fence::note_before_taking_hold(view, memory);
            hold::take(goal, view, &record)
        }
        Ok(Admission::Settled(outcome)) => Next::End(outcome),
        Err(problem) => Next::End(Outcome::of(Verdict::Refused, problem)),
    }
}

fn drive(run: &Run, memory: &mut Memory) -> Next {
    if let Some(stop) = run.record.stop {
        return handover::outcome(run, memory, stop);
    }
    if let Some(reason) = release::overruled(run, memory) {
        memory.ending = Some(Ending::GiveWay(reason.clone()));
        return release::give_way(run.view, memory, &reason);
    }
    if let Some(next) = fence::next(run, memory).or_else(|| handover::stop(run, memory)) {
        return next;
    }
    let next = match run.goal.intent {
        Intent::Release { .. } if run.view.deployment.is_some() && !run.view.is_complete() => {
            release::unfinished(run, memory)
        }
        _ if memory.ending.is_some() || run.view.bare().is_some_and(|bare| bare.cleaning) => finish(run, memory),
        _ => roll(run, memory),
    };
    let next = progress::watch(run, memory, next);
    // This plan may have found a reason to stop.
    match next {
        Next::Wait { .. } => handover::stop(run, memory).unwrap_or(next),
        _ => next,
    }
}

fn roll(run: &Run, memory: &mut Memory) -> Next {
    let chore = if run.view.deployment.is_some() { chores::next(run, memory) } else { bare::prepare(run, memory) };
    if let Some(next) = chore {
        return next;
    }
    let Some(target) = run.view.target else { return Next::IDLE };
    if !std::mem::replace(&mut memory.course.announced, true) {
        return Next::Announce(Event::Start {
            machine_set: target.set.name().to_owned(),
            created: memory.course.created_target,
            from_class: run.record.source.template.class().to_owned(),
            to_class: run.record.target.template.class().to_owned(),
            revision: run.view.revision(),
            bounds: run.rules.bounds,
        });
    }
    if memory.unsettled && capacity::all_observed(run.view) {
        memory.unsettled = false;
        return Next::Refresh;
    }
    if let Some(next) = gates::next(run, memory, target).or_else(|| step::next(run, memory, target)) {
        return next;
    }
    if !step::is_done(run, memory, target) {
        memory.course.confirmed = false;
        return progress::awaited(run, memory, target);
    }
    // Sets are deleted from here on, so the end is confirmed from a fresh list, not from a watch.
    if !std::mem::replace(&mut memory.course.confirmed, true) {
        return Next::Refresh;
    }
    memory.ending = Some(Ending::Finish(release::success(run)));
    finish(run, memory)
}

fn finish(run: &Run, memory: &mut Memory) -> Next {
    memory.ending.get_or_insert_with(|| Ending::Finish(release::success(run)));
    if run.view.deployment.is_some() { release::finished(run, memory) } else { bare::clean_up(run, memory) }
}
