//! Writes this run's name on every set, and so shuts out whoever was writing to them before.
//!
//! A reconcile that was in flight then conflicts. So does a run that this one took over, because each of its patches
//! tests the fence. That run must never put its own fence back, so a fence is replaced only if the record has been
//! shown to be ours *after* that fence was seen.

use serde_json::json;

use super::memory::Memory;
use super::{Next, Run};
use crate::model::edit::Edit;
use crate::model::objects::keys;
use crate::model::objects::workload::Set;
use crate::model::pool::view::PoolView;
use crate::model::request::Request;

fn fence_of(set: &Set) -> Option<&str> {
    set.meta.annotation(keys::FENCE)
}

/// The write that takes hold shows that the record is ours, so the fences that are seen before it may be replaced.
pub fn note_before_taking_hold(view: &PoolView, memory: &mut Memory) {
    let fences = view.sets.iter().map(|view| (view.set.meta.uid.clone(), fence_of(view.set).map(str::to_owned)));
    memory.fences_seen = fences.collect();
}

/// A set that this run may not write to yet, or any longer.
pub fn unfenced<'a>(run: &Run<'a>, memory: &Memory) -> Option<&'a Set> {
    let is_open = |set: &&Set| match fence_of(set) {
        Some(fence) => fence != run.goal.run,
        // The end of a rollout takes our own fences off.
        None => memory.ending.is_none(),
    };
    run.view.sets.iter().map(|view| view.set).filter(|set| set.meta.deleted.is_none()).find(is_open)
}

pub fn next(run: &Run, memory: &mut Memory) -> Option<Next> {
    // After an error the fence may be the very write that fails, and the pause has to get through.
    if memory.has_met_an_error() {
        return None;
    }
    let Some(set) = unfenced(run, memory) else {
        memory.fences_seen.clear();
        return None;
    };
    let seen = fence_of(set).map(str::to_owned);
    if memory.fences_seen.get(&set.meta.uid) != Some(&seen) {
        note_before_taking_hold(run.view, memory);
        return Some(Next::Refresh);
    }
    // A paused controller copies the deployment's annotations, the record among them, to the new set.
    let record = set.meta.annotation(keys::RECORD).filter(|_| run.view.deployment.is_none());
    if seen.is_some() {
        return Some(Next::edit(
            Edit::new(set).annotate(keys::FENCE, Some(&run.goal.run)).annotate(keys::RECORD, record),
        ));
    }
    // No patch can test that an annotation is missing, so this one tests that nothing has changed.
    let annotations = json!({keys::FENCE: run.goal.run, keys::RECORD: record});
    Some(Next::quietly(Request::merge_if_unchanged(
        set.kind,
        &set.meta,
        json!({"metadata": {"annotations": annotations}}),
    )))
}
