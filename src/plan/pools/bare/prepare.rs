//! What comes before any scaling of a bare pool: keeping the selectors apart, and creating the successor.

use serde_json::json;

use super::sets;
use super::successor::labelled;
use crate::model::objects::meta::set_entry;
use crate::model::objects::{Kind, keys};
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::stored::record::Bare;
use crate::plan::pools::narrow::narrow;
use crate::plan::run::{Memory, Rollout, storage};
use crate::plan::step::Step;

pub fn next(rollout: &Rollout, memory: &mut Memory, bare: &Bare) -> Step {
    let view = rollout.view;
    memory.course.living_sets.extend(sets::alive(view).map(|set| set.meta.uid.clone()));
    if let (Some(source), Some(label)) = (view.old_sets().next(), &bare.source.label)
        && !source.set.selector.mentions(&bare.label_key)
    {
        return narrow(view, source, &bare.label_key, label);
    }
    let Some(target) = view.target else { return create_target(rollout, memory, bare) };
    if target.set.meta.deleted.is_some() {
        // An abort came as the clean-up was deleting this set.
        return Step::wait("the target set is being deleted, and is created anew once it has gone");
    }
    if view.head.name() == target.set.name() {
        return Step::Done;
    }
    Step::edit(storage::with_record_on(view, target.set, rollout.record), "the record moves to the set that will stay")
}

fn create_target(rollout: &Rollout, memory: &mut Memory, bare: &Bare) -> Step {
    let Rollout { view, record, .. } = *rollout;
    let (side, key) = (&bare.target, &bare.label_key);
    if view.snapshot.sets.contains_key(&side.name) {
        memory.stop_for(Problem::new(format!("someone else has created a set named {}", side.name)));
        return Step::wait("the successor's name is taken");
    }
    let mut set = sets::copy_of(rollout, view.head, &side.name);
    if !side.extras.is_null() {
        json_patch::merge(&mut set, &side.extras);
    }
    let (selector, template) = labelled(side, key, &record.target.template);
    set["spec"]["selector"] = selector;
    set["spec"]["template"] = json!(template);
    set["spec"]["replicas"] = json!(0);
    set_entry(&mut set, "labels", key, side.label.as_deref());
    set_entry(&mut set, "annotations", keys::CHANGE_CAUSE, record.target.change_cause.as_deref());
    memory.course.start.note_created_target();
    Step::write(Request::create(Kind::Set, view.namespace(), set), "the successor does not exist yet")
}
