//! What a run does when it may no longer change machines: it says so, and under `--when-closed=stop` it stops.
//!
//! `conditions.rs` keeps any step from beginning, `drain/closing.rs` ends the drains, and `strategy/following.rs` keeps the
//! pool at its size.

use std::time::Duration;

use crate::model::event::{Event, Verdict};
use crate::model::objects::{StrategySpec, Withdrawal};
use crate::model::pool::PoolView;
use crate::model::stored::record::{Record, StopCause};
use crate::model::values::Time;
use crate::plan::closure::{self, Closure};
use crate::plan::goal::Goal;
use crate::plan::run::{Halt, Memory, Rollout, Timer, storage};
use crate::plan::step::{Action, Step};
use crate::plan::strategy::following;

const LAST_REPLACEMENT: Timer = Timer("the replacement of the last machine that was drained");
/// The ceiling may leave no room for it until an old machine has gone, which can take any time.
const LAST_REPLACEMENT_WAIT: Duration = Duration::from_secs(5 * 60);

/// What holds the run back, if it has anything left that could be held back.
pub fn closure(goal: &Goal, view: &PoolView, record: &Record, memory: &Memory, now: Time) -> Option<Closure> {
    // Between the two classes of a Recreate the pool has no machine at all.
    let is_mid_recreate = StrategySpec(&record.strategy).is_recreate()
        && record.replacing.is_none()
        && !view.old_sets().any(|old| old.set.replicas > 0);
    let applies = goal.intent.rolls() && record.stop.is_none() && has_steps_left(view) && !is_mid_recreate;
    applies.then(|| Closure::of(view, record, memory.permits.as_ref(), now)).flatten()
}

fn has_steps_left(view: &PoolView) -> bool {
    view.old_sets().any(|old| old.set.replicas > 0)
        || view.target.is_none_or(|target| target.set.replicas < view.desired())
}

/// Reports a closure as it begins, changes or ends.
pub fn tell(closure: Option<&Closure>, memory: &mut Memory) -> Step {
    if closure == memory.closure.as_ref() || closure == Some(&Closure::NotAskedYet) {
        return Step::Done;
    }
    memory.closure = closure.cloned();
    let going_on =
        || Event::Window { open: true, cause: None, opens_at: None, message: "machines may be changed now".to_owned() };
    Step::Act(
        Action::Report(closure.map_or_else(going_on, Closure::event)),
        "machines may be changed again, or no longer",
    )
}

/// Comes before each step of a run that rolls or stands by.
pub fn note(rollout: &Rollout, memory: &mut Memory) -> Step {
    let Rollout { view, record, closure, now, .. } = *rollout;
    match closure {
        Some(_) => {
            memory.course.closed_since.get_or_insert(now);
        }
        None => {
            memory.has_been_open = true;
            memory.course.surplus_when_closed = None;
            memory.course.timers.cancel(LAST_REPLACEMENT);
            if memory.course.closed_since.take().is_some() {
                memory.course.drains.restart_clocks();
            }
        }
    }
    // What has only ceased to matter has not opened.
    if record.is_abort() || record.stop.is_some() || !has_steps_left(view) {
        memory.closure = None;
    }
    let changed = memory.permits.clone().filter(|permits| *permits != record.permits && record.options.can_be_closed());
    tell(closure, memory).then(|| match changed {
        Some(permits) => Step::edit(
            storage::with_record(view, &Record { permits, ..record.clone() }),
            "`status` cannot ask for these",
        ),
        None => Step::Done,
    })
}

/// Stops the run once its drains have ended and the pool has its size. Returns when to look at that again.
pub fn stop_if_asked(rollout: &Rollout, memory: &mut Memory) -> Option<Time> {
    let Rollout { goal, view, record, now, .. } = *rollout;
    // A dry run goes on, so as to count the windows.
    let is_asked = record.options.stops_when_closed() && !goal.is_rehearsal && !goal.intent.is_lasting_guard();
    let closure = rollout.closure.filter(|closure| is_asked && closure.counts_as_window() && !memory.has_failed())?;
    if view.withdrawn().any(|(_, machine)| machine.withdrawal == Some(Withdrawal::Draining)) {
        return None;
    }
    // The stop would make up for a machine that has just been drained with one of the old class.
    let is_short = following::shortfall(rollout) > 0;
    let waits_until =
        is_short.then(|| memory.course.timers.run_once(LAST_REPLACEMENT, LAST_REPLACEMENT_WAIT, now)).flatten();
    if waits_until.is_none() {
        stop(memory, closure, &format!("the rollout of {} has stopped", view.id));
    }
    waits_until
}

pub fn stop(memory: &mut Memory, closure: &Closure, what: &str) {
    memory.halt.get_or_insert(Halt { cause: StopCause::Window, outcome: closure.outcome(Verdict::Paused, what) });
}

/// When the window closes, so that the run says so at once.
pub fn next_closing(rollout: &Rollout, memory: &Memory) -> Option<Time> {
    let permits =
        memory.permits.as_ref().filter(|_| rollout.closure.is_none() && rollout.record.options.can_be_closed())?;
    closure::schedule_of(&rollout.record.options, permits)?.opening(rollout.now).closes
}
