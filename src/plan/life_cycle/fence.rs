//! The phase that writes this run's name on every set, and so shuts out whoever was writing to them before.
//!
//! A reconcile that was in flight then conflicts. So does a run that this one took over, because each of its patches
//! tests the fence. That run must never put its own fence back, so a fence is replaced only if the record has been
//! shown to be ours *after* that fence was seen.

use serde_json::json;

use crate::model::edit::Edit;
use crate::model::objects::{Set, keys};
use crate::model::pool::PoolView;
use crate::model::request::Request;
use crate::plan::run::{FenceBySet, Memory, Rollout};
use crate::plan::step::{Action, Step};

fn fence_of(set: &Set) -> Option<&str> {
    set.meta.annotation(keys::FENCE)
}

pub fn all(view: &PoolView) -> FenceBySet {
    view.sets.iter().map(|view| (view.set.meta.uid.clone(), fence_of(view.set).map(str::to_owned))).collect()
}

/// A set that this run may not write to yet, or any longer.
pub fn first_unfenced<'a>(rollout: &Rollout<'a>, memory: &Memory) -> Option<&'a Set> {
    let is_open = |set: &&Set| match fence_of(set) {
        Some(fence) => fence != rollout.goal.run,
        // The end of a rollout takes our own fences off.
        None => memory.ending.is_none(),
    };
    rollout.view.sets.iter().map(|view| view.set).filter(|set| set.meta.deleted.is_none()).find(is_open)
}

pub fn next(rollout: &Rollout, memory: &mut Memory) -> Step {
    let Some(set) = first_unfenced(rollout, memory) else { return Step::Done };
    let present = fence_of(set).map(str::to_owned);
    if memory.fences.replaceable.get(&set.meta.uid) != Some(&present) {
        memory.fences.seen = all(rollout.view);
        return Step::Act(Action::List, "a set lacks this run's fence, so another run may have taken over");
    }
    let (run, because) = (&rollout.goal.run, "no other writer may change the set from now on");
    // A paused controller copies the deployment's annotations, the record among them, to the new set.
    let record = set.meta.annotation(keys::RECORD).filter(|_| rollout.record.bare.is_some());
    let held = rollout.goal.has_fence_policy.then_some(run.as_str());
    if present.is_some() {
        let edit = Edit::new(set).annotate(keys::FENCE, Some(run)).annotate(keys::HELD, held);
        return Step::edit(edit.annotate(keys::RECORD, record), because);
    }
    // No patch can test that an annotation is missing, so this one tests that nothing has changed.
    let patch = json!({"metadata": {"annotations": {keys::FENCE: run, keys::HELD: held, keys::RECORD: record}}});
    Step::write(Request::merge_if_unchanged(set.kind, &set.meta, patch), because)
}
