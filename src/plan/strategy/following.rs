//! Keeps a pool at its size while its rollout may take no step.

use crate::model::pool::SetView;
use crate::plan::capacity::victims::{Cut, Order};
use crate::plan::capacity::{excess, resize};
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

/// How many machines the pool lacks, if those that are being drained or kept do not count.
pub fn shortfall(rollout: &Rollout) -> u32 {
    let in_service = rollout.view.replicas().saturating_sub(rollout.view.withdrawn().count() as u32);
    rollout.desired().saturating_sub(in_service)
}

/// Follows a shrink as a stopped rollout does. The surge that the pool had when it was closed stays.
pub fn shrink(rollout: &Rollout, memory: &mut Memory) -> Step {
    let (view, desired) = (rollout.view, rollout.desired());
    // A manifest may be shrinking a bare pool, and that is the rollout's own work.
    let by_manifest = view.bare().map_or(0, |bare| bare.source.size.saturating_sub(desired));
    let most = if desired == 0 { 0 } else { rollout.rules.bounds.surge() } + by_manifest;
    let surplus =
        view.replicas().saturating_sub(desired).min(most).min(memory.course.surplus_when_closed.unwrap_or(most));
    memory.course.surplus_when_closed = Some(surplus);
    let cuts = excess::cuts(rollout, desired + surplus, rollout.source());
    if !cuts.is_empty() && view.real_sets().any(|set| set.doomed() > 0) {
        return Step::wait("the controller has yet to act on the last cut");
    }
    Step::for_any(cuts, |(set, at_most, may_take)| {
        let because = "the pool has been scaled down";
        resize::lower(rollout, memory, Cut { set, at_most, may_take, order: Order::MayChange, because })
    })
}

/// Gives the shortfall to the source, if the rollout has yet to try its target.
pub fn grow_source(rollout: &Rollout, memory: &Memory, target: SetView) -> Option<Step> {
    let is_untried = target.set.replicas == 0 && rollout.record.displaced.is_empty();
    let source = rollout.source().filter(|source| is_untried && source.is_live())?;
    Some(resize::grow(rollout, memory, source, shortfall(rollout), "the pool has grown before its rollout could begin"))
}
