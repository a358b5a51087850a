//! The phase in which a guard holds a pool and replaces nothing: before its turn, and after a failure.
//!
//! The target is kept empty as far as the floor allows. So the pool follows its replicas on the proven class, and a
//! reconcile finds a single set in use, which a paused controller leaves alone.

use std::time::Duration;

use super::{closed, out_of_sight, reshape};
use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::model::request::Request;
use crate::model::stored::record::{Record, StopCause};
use crate::plan::drain::cordon;
use crate::plan::drain::surge::undo;
use crate::plan::guard::{turns, work};
use crate::plan::pod_rules::Occupants;
use crate::plan::run::{Memory, Rollout, Sight, storage};
use crate::plan::step::{Action, Closing, Step, Wait};
use crate::plan::strategy::autoscaler;
use crate::plan::{marks, pools};

const BRIEF_LAPSE: Duration = Duration::from_secs(30);
/// The pause before an update is tried again that has stopped with its class unjudged.
const RETRY_AFTER: Duration = Duration::from_secs(10 * 60);

/// Why the run stands by, if it does.
pub fn reason(rollout: &Rollout, memory: &Memory) -> Option<String> {
    if !rollout.goal.intent.is_guard() || memory.ending.is_some() {
        return None;
    }
    // A pool that is emptied in mid-rollout is for the gates to judge.
    let is_under_way = memory.is_rolling();
    let of_its_own = || {
        work::why_stalled(rollout.view)
            .or_else(|| turns::why_empty_zone_waits(rollout.view, rollout.now))
            .or_else(|| closed_before_it_has_begun(rollout))
            .or_else(|| lack_of_sight(rollout))
    };
    if is_under_way { memory.awaits_turn.clone() } else { of_its_own().or_else(|| memory.awaits_turn.clone()) }
}

/// One that has new machines already keeps them, and waits as any rollout does.
fn closed_before_it_has_begun(rollout: &Rollout) -> Option<String> {
    let closure = rollout.closure.filter(|_| !rollout.view.target.is_some_and(SetView::is_live))?;
    Some(format!("waiting for {}", closure.awaited()))
}

/// A watch that has only just failed is no reason to give up what the rollout has built.
fn lack_of_sight(rollout: &Rollout) -> Option<String> {
    let is_brief =
        matches!(rollout.surroundings.pods, Sight::Stale { since, .. } if rollout.now.since(since) < BRIEF_LAPSE);
    out_of_sight::reason(rollout).filter(|_| rollout.goal.intent.is_lasting_guard() && !is_brief)
}

pub fn next(rollout: &Rollout, memory: &mut Memory, reason: String) -> Step {
    let (rollout, view) = (&Rollout { is_standing_by: true, ..*rollout }, rollout.view);
    memory.fences = Default::default();
    memory.course.is_standing_by = true;
    // `--deadline` runs from the pool's turn.
    memory.holding_since = Some(rollout.now);

    let (has_failed, is_stalled) = (rollout.record.failure().is_some(), work::why_stalled(view).is_some());
    memory.course.was_in_line |= !is_stalled;
    let is_hindered = work::hindrance_to_wait_out(rollout.record).is_some();
    if is_hindered && is_worth_another_try(rollout) {
        let record = Record { stop: None, ..rollout.record.clone() };
        return Step::edit(storage::with_record(view, &record), "what stopped the update may have passed");
    }
    if is_stalled && !has_failed && !is_hindered && memory.course.was_in_line {
        let record = Record { began_empty: true, ..rollout.record.clone() };
        return Step::edit(storage::with_record(view, &record), "the pool is empty before its rollout has begun");
    }
    let stop = if has_failed { StopCause::Failed } else { StopCause::Interrupted };
    // Gardener must not be content with an emptied pool, or it would delete the class that the pool is to grow on.
    let closing = if is_stalled { Closing::Failed } else { Closing::Paused };

    let pods_are_back = undo::all_and_note(rollout, memory);
    if pods_are_back.acts() {
        return pods_are_back;
    }
    let step = cordon::put_back_all(view, rollout.surroundings, |_| true, "the update waits")
        .then(|| pools::of(view).prepare(rollout, memory))
        .then(|| Step::for_any(&view.sets, |set| autoscaler::mark_named_machines(rollout, *set)))
        .then(|| reshape::again_and_again(rollout, memory, stop))
        .then(|| memory.close_background(closing))
        .then(|| shield_nodes(rollout));
    if step.is_done() {
        closed::stop_if_asked(rollout, memory);
    }
    step.meanwhile(|| pods_are_back).meanwhile(|| Step::Wait(Wait::open_ended(reason)))
}

/// Each try builds a machine and moves Pods, so there is none while the obstacle is still to be seen.
fn is_worth_another_try(rollout: &Rollout) -> bool {
    let stopped_at = rollout.record.stop.as_ref().and_then(|stop| stop.at).unwrap_or_default();
    let is_undrainable = |machine: &Machine| rollout.occupants(machine).is_none_or(Occupants::is_undrainable);
    let mut old_machines = rollout.view.old_sets().flat_map(SetView::survivors);
    rollout.now.since(stopped_at) >= RETRY_AFTER && (rollout.rules.drain.is_none() || !old_machines.any(is_undrainable))
}

fn shield_nodes(rollout: &Rollout) -> Step {
    let Some(nodes) = rollout.surroundings.nodes.current() else { return Step::Done };
    let requests: Vec<Request> = marks::while_standing_by(rollout.view, nodes).take(marks::AT_ONCE).collect();
    if requests.is_empty() { Step::Done } else { Step::Act(Action::Mark(requests), "the zone stands by") }
}
