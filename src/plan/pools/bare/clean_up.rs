//! The end of a bare pool's rollout: what becomes of the old set, and of the record.

use super::{rename, sets};
use crate::model::edit::Edit;
use crate::model::event::{Event, Scaled};
use crate::model::objects::{Kind, Set};
use crate::model::pool::{PoolView, SetView};
use crate::model::request::Request;
use crate::model::stored::record::{Bare, Cleanup, Record};
use crate::plan::capacity::priority;
use crate::plan::run::{Memory, Rollout, storage};
use crate::plan::step::{Action, Closing, Step};

pub fn next(rollout: &Rollout, memory: &mut Memory, bare: &Bare) -> Step {
    let view = rollout.view;
    let is_renamed = rollout.record.options.cleanup == Some(Cleanup::Rename) && bare.source.name != bare.target.name;
    memory
        .close_background(Closing::Complete)
        .then(|| priority::restore(view))
        .then(|| note_that_cleaning_has_begun(rollout, memory, bare))
        .then(|| view.old_sets().next().map_or(Step::Done, |old| deal_with_old_set(rollout, old)))
        .then(|| match view.target {
            _ if is_renamed => rename::next(rollout, memory, bare),
            Some(target) => Step::edit(sets::concluded(rollout, bare, target.set), "the rollout is over"),
            None => Step::wait("the target set has yet to appear"),
        })
}

fn note_that_cleaning_has_begun(rollout: &Rollout, memory: &mut Memory, bare: &Bare) -> Step {
    if bare.cleaning {
        return Step::Done;
    }
    if rollout.view.target.is_none_or(|target| target.set.replicas != bare.target.size) {
        memory.ending = None;
        return Step::Act(Action::List, "a scale has got in since the end was confirmed, and is rolled out first");
    }
    let record = Record { bare: Some(Bare { cleaning: true, ..bare.clone() }), ..rollout.record.clone() };
    Step::edit(storage::with_record(rollout.view, &record), "a run that takes over must know that sets may be missing")
}

fn deal_with_old_set(rollout: &Rollout, old: SetView) -> Step {
    let (set, cleanup) = (old.set, rollout.record.options.cleanup);
    // Deleting a set deletes its Machines. Only a rename has to wait for them, as it needs the name.
    let is_kept = cleanup == Some(Cleanup::Preserve) || !old.is_empty() && cleanup != Some(Cleanup::Rename);
    if is_kept {
        return Step::edit(sets::scrubbed(set), "the old set stays, without the rollout's annotations");
    }
    if set.meta.deleted.is_some() || !old.is_empty() || !set.is_observed() {
        return Step::wait("the old set has yet to go");
    }
    let request = Request::delete(Kind::Set, &set.meta, "Background");
    Step::write_and_say(request, format!("deleted the empty set {}", set.name()), "the old set is empty")
}

pub fn give_way(view: &PoolView, memory: &mut Memory) -> Step {
    // The set with the newest record comes last, because the others are found through it.
    let mut head_last = view.sets.clone();
    head_last.sort_by_key(|set| set.set.name() == view.head.name());
    restore_size(view)
        .then(|| memory.close_background(Closing::Released))
        .then(|| priority::restore(view))
        .then(|| Step::for_any(head_last, |set| Step::edit(sets::scrubbed(set.set), "someone else has stepped in")))
}

/// Only the record knows a bare pool's size. When someone has deleted one of its sets, the other has to take it.
fn restore_size(view: &PoolView) -> Step {
    let alive: Vec<&Set> = sets::alive(view).collect();
    let (Some(bare), [set]) = (view.bare(), alive.as_slice()) else { return Step::Done };
    let size = bare.target.size;
    let Some(request) = Edit::new(set).spec("replicas", size).request().filter(|_| set.replicas < size) else {
        return Step::Done;
    };
    let scaled = Scaled { machine_set: set.name().to_owned(), from: set.replicas, to: size };
    Step::Act(Action::Write(request, Some(Event::Scale(scaled))), "this is the only set that the pool has left")
}
