//! The phase in which a guard holds a pool and replaces nothing: before its turn, and after a failure.
//!
//! The target is kept empty as far as the floor allows. So the pool follows its replicas on the proven class, and a
//! reconcile finds a single set in use, which a paused controller leaves alone.

use super::out_of_sight;
use super::reshape;
use crate::model::stored::record::{Record, StopCause};
use crate::plan::drain::cordon;
use crate::plan::guard::turns;
use crate::plan::guard::work;
use crate::plan::pools;
use crate::plan::run::memory::Memory;
use crate::plan::run::rollout::Rollout;
use crate::plan::run::sight::Sight;
use crate::plan::run::storage;
use crate::plan::step::{Closing, Step, Wait};
use crate::plan::strategy::autoscaler;
use std::time::Duration;

const BRIEF_LAPSE: Duration = Duration::from_secs(30);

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
            .or_else(|| lack_of_sight(rollout))
    };
    if is_under_way { memory.awaits_turn.clone() } else { of_its_own().or_else(|| memory.awaits_turn.clone()) }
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
    if is_stalled && !has_failed && memory.course.was_in_line {
        let record = Record { began_empty: true, ..rollout.record.clone() };
        return Step::edit(storage::with_record(view, &record), "the pool is empty before its rollout has begun");
    }
    let stop = if has_failed { StopCause::Failed } else { StopCause::Interrupted };
    // Gardener must not be content with an emptied pool, or it would delete the class that the pool is to grow on.
    let closing = if is_stalled { Closing::Failed } else { Closing::Paused };
    let is_at_rest = view.sets_in_use() <= 1;
    let step = cordon::put_back_all(view, rollout.surroundings, |_| true, "the update waits")
        .then(|| pools::of(view).prepare(rollout, memory))
        .then(|| Step::for_any(&view.sets, |set| autoscaler::mark_named_machines(rollout, *set)))
        .then(|| reshape::again_and_again(rollout, memory, stop))
        .then(|| memory.close_background(closing))
        .then(|| if is_at_rest { memory.unmark_nodes() } else { Step::Done });
    step.meanwhile(|| Step::Wait(Wait { because: reason.into(), until: None, is_by_choice: true }))
}
