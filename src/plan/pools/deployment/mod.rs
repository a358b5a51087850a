//! A pool that is a MachineDeployment. mcmctl takes it from the controller, and gives it back.

mod admission;
mod aside;
pub mod chores;
mod hold;
mod parking;
mod pause;
pub mod release;
pub mod status;

use std::time::Duration;

use serde_json::Value;

use super::interface::{Pool, Unfinished};
use crate::model::edit::Edit;
use crate::model::objects::Template;
use crate::model::pool::{PoolView, SetView};
use crate::model::problem::{Problem, machines};
use crate::model::stored::record::Record;
use crate::plan::goal::Goal;
use crate::plan::run::{Memory, Overruled, Rollout, Rules};
use crate::plan::step::Step;

pub struct MachineDeployment;

impl Pool for MachineDeployment {
    fn has_controller(&self) -> bool {
        true
    }

    fn check_stored_data(&self, view: &PoolView) -> Result<(), Problem> {
        admission::check_stored_data(view)
    }

    fn check_rollable(&self, goal: &Goal, view: &PoolView) -> Result<(), Problem> {
        admission::check_rollable(goal, view)
    }

    fn unfinished(&self, view: &PoolView) -> Option<Unfinished> {
        admission::unfinished(view)
    }

    fn own_strategy(&self, view: &PoolView) -> Result<Value, Problem> {
        admission::own_strategy(view)
    }

    fn plain_template(&self, _: &Goal, _: &PoolView, template: &Template) -> Template {
        template.clone()
    }

    fn describe(&self, _: &Goal, view: &PoolView, record: &mut Record) -> Result<bool, Problem> {
        let (selector, wanted) = (&view.head.selector, &record.target.template);
        let changes = !view.template().same_entirely(wanted);
        if changes && !selector.matches(&wanted.labels()) {
            return Err(Problem::new(format!("the new template's labels do not match the selector {selector}")));
        }
        Ok(changes)
    }

    fn take_hold<'a>(&self, goal: &Goal, view: &PoolView<'a>, record: &Record, rules: Rules) -> Edit<'a> {
        hold::take(goal, view, record, rules)
    }

    fn overruled(&self, rollout: &Rollout, _: &Memory) -> Option<Overruled> {
        hold::overruled(rollout)
    }

    fn take_hold_again(&self, rollout: &Rollout, memory: &mut Memory) -> Step {
        hold::take_again(rollout, memory)
    }

    fn give_way(&self, view: &PoolView, memory: &mut Memory, cause: &Overruled) -> Step {
        release::give_way(view, memory, cause)
    }

    fn prepare(&self, rollout: &Rollout, memory: &mut Memory) -> Step {
        chores::next(rollout, memory)
    }

    fn size_before_rollout(&self, rollout: &Rollout) -> u32 {
        rollout.desired()
    }

    /// A paused controller trims the source's set while the pool is at 0. Another tool would insist on its template,
    /// which only a guard, who keeps holding the pool, can withstand.
    fn restore_proven_set(&self, rollout: &Rollout) -> Step {
        match rollout.view.manager() {
            Some(_) if !rollout.goal.intent.is_guard() => Step::Done,
            _ => chores::create_set(rollout, &rollout.record.proven_side().template),
        }
    }

    fn harm_of_pausing(&self, rollout: &Rollout, record: &Record) -> Option<&'static str> {
        parking::choose(rollout, record).err()
    }

    fn pause(&self, rollout: &Rollout, memory: &mut Memory, record: Record, may_write_sets: bool) -> Step {
        pause::next(rollout, memory, record, may_write_sets)
    }

    fn patience_with_abandoned_machines(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn hint_about_draining_set(&self, set: SetView) -> String {
        format!("{} is still draining {}", set.set.name(), machines(set.leaving() as usize))
    }

    fn finish(&self, rollout: &Rollout, memory: &mut Memory) -> Step {
        match self.leaves_the_rest_to_the_controller(rollout.goal, rollout.view) {
            true => release::unfinished(rollout, memory),
            false => release::finished(rollout, memory),
        }
    }

    fn has_begun_to_finish(&self, goal: &Goal, view: &PoolView) -> bool {
        self.leaves_the_rest_to_the_controller(goal, view)
    }
}
