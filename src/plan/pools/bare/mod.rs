//! A pool that is a MachineSet which no deployment owns. It rolls to a successor, and its record is on its sets.

mod clean_up;
mod prepare;
mod rename;
mod sets;
mod successor;

use std::time::Duration;

use serde_json::Value;

use super::interface::{Pool, Unfinished};
use crate::model::edit::Edit;
use crate::model::objects::{Template, keys};
use crate::model::pool::{PoolView, SetView};
use crate::model::problem::{Problem, machines};
use crate::model::stored::format::Unreadable;
use crate::model::stored::record::Record;
use crate::plan::goal::Goal;
use crate::plan::run::{Memory, Overruled, Rollout, Rules, storage};
use crate::plan::step::Step;

pub struct BareSet;

impl Pool for BareSet {
    fn has_controller(&self) -> bool {
        false
    }

    /// The unreadable copy of the record may be the one that counts, so each of the rollout's sets is looked at.
    fn check_stored_data(&self, view: &PoolView) -> Result<(), Problem> {
        let (namespace, key) = (view.namespace(), keys::RECORD);
        let refuse = |whose: String, cause: &Unreadable| {
            let command = format!("kubectl -n {namespace} annotate machineset NAME {key}-");
            let way_out = format!("by hand: scale the rollout's sets as you want them, then for each run `{command}`");
            Err(Problem::new(format!("the rollout record {whose} {cause}")).hint(way_out))
        };
        if let Some(Err(cause)) = &view.head.record {
            return refuse(format!("of {}", view.id), cause);
        }
        for name in view.bare().into_iter().flat_map(|bare| [&bare.source.name, &bare.target.name]) {
            if let Some(Err(cause)) = view.snapshot.sets.get(name).and_then(|set| set.record.as_ref()) {
                return refuse(format!("on mcs/{name}"), cause);
            }
        }
        Ok(())
    }

    fn check_rollable(&self, _: &Goal, _: &PoolView) -> Result<(), Problem> {
        Ok(())
    }

    fn unfinished(&self, view: &PoolView) -> Option<Unfinished> {
        view.record.map(|record| Unfinished { record: record.clone(), by_controller: false })
    }

    fn own_strategy(&self, _: &PoolView) -> Result<Value, Problem> {
        Ok(Value::Null)
    }

    fn plain_template(&self, goal: &Goal, view: &PoolView, template: &Template) -> Template {
        template.with_label(&successor::label_key(goal, view), None)
    }

    fn describe(&self, goal: &Goal, view: &PoolView, record: &mut Record) -> Result<bool, Problem> {
        successor::describe(goal, view, record)
    }

    fn take_hold<'a>(&self, _: &Goal, view: &PoolView<'a>, record: &Record, _: Rules) -> Edit<'a> {
        let edit = storage::with_record(view, record);
        // A change that replaces no machine needs no successor, and is made to the set itself.
        let Some(in_place) = record.bare.as_ref().filter(|bare| bare.source.name == bare.target.name) else {
            return edit;
        };
        edit.spec("template", view.head.template.with_settings_of(&record.target.template))
            .merge(&in_place.target.extras)
    }

    fn overruled(&self, rollout: &Rollout, memory: &Memory) -> Option<Overruled> {
        let view = rollout.view;
        let bare = view.bare().filter(|bare| !bare.cleaning)?;
        let is_alive = |uid: &String| sets::alive(view).any(|set| set.meta.uid == *uid);
        if !memory.course.living_sets.iter().all(is_alive) {
            return Some(Overruled::because(format!("someone has deleted a set of {}", view.id)));
        }
        let live_template = view.target?.set.template.with_label(&bare.label_key, None);
        let has_changed = !live_template.same_machines(&rollout.record.target.template);
        has_changed.then(|| Overruled::because(format!("someone has changed the template of mcs/{}", bare.target.name)))
    }

    fn give_way(&self, view: &PoolView, memory: &mut Memory, _: &Overruled) -> Step {
        clean_up::give_way(view, memory)
    }

    fn prepare(&self, rollout: &Rollout, memory: &mut Memory) -> Step {
        rollout.view.bare().map_or(Step::Done, |bare| prepare::next(rollout, memory, bare))
    }

    fn size_before_rollout(&self, rollout: &Rollout) -> u32 {
        rollout.view.bare().map_or(rollout.desired(), |bare| bare.source.size)
    }

    /// Nothing trims a bare pool's sets, so one that is missing has been deleted on purpose.
    fn restore_proven_set(&self, _: &Rollout) -> Step {
        Step::Done
    }

    fn pause(&self, rollout: &Rollout, _: &mut Memory, record: Record, _: bool) -> Step {
        Step::edit(storage::with_record(rollout.view, &record), "the sets are safe to leave as they are")
    }

    /// The abandoned set is deleted afterwards if it is empty, so it gets longer than a deployment's.
    fn patience_with_abandoned_machines(&self) -> Duration {
        Duration::from_secs(15)
    }

    fn hint_about_draining_set(&self, set: SetView) -> String {
        let (name, namespace, left) = (set.set.name(), &set.set.meta.namespace, machines(set.leaving() as usize));
        format!("{name} is still draining {left}; afterwards: `kubectl -n {namespace} delete machineset {name}`")
    }

    fn finish(&self, rollout: &Rollout, memory: &mut Memory) -> Step {
        rollout.view.bare().map_or(Step::Done, |bare| clean_up::next(rollout, memory, bare))
    }

    fn has_begun_to_finish(&self, _: &Goal, view: &PoolView) -> bool {
        view.bare().is_some_and(|bare| bare.cleaning)
    }
}
