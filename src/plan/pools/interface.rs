//! What depends on the kind of pool, in the order in which a run meets it.

use std::time::Duration;

use serde_json::Value;

use crate::model::edit::Edit;
use crate::model::objects::Template;
use crate::model::pool::{PoolView, SetView};
use crate::model::problem::Problem;
use crate::model::stored::record::Record;
use crate::plan::goal::{Goal, Intent};
use crate::plan::run::{Memory, Overruled, Rollout, Rules};
use crate::plan::step::Step;

/// A rollout that has begun and not ended.
pub struct Unfinished {
    pub record: Record,
    /// The controller began it, or someone has given it to the controller.
    pub by_controller: bool,
}

pub trait Pool {
    /// Whether a controller follows the pool's replicas, and could finish its rollout, when mcmctl does not hold it.
    fn has_controller(&self) -> bool;

    /// Refuses a record that is damaged or from a later release.
    fn check_stored_data(&self, view: &PoolView) -> Result<(), Problem>;

    /// Refuses a pool that cannot be rolled, and flags that are for the other kind.
    fn check_rollable(&self, goal: &Goal, view: &PoolView) -> Result<(), Problem>;

    fn unfinished(&self, view: &PoolView) -> Option<Unfinished>;

    /// The strategy that the pool is to have when it is released, or null if it has none.
    fn own_strategy(&self, view: &PoolView) -> Result<Value, Problem>;

    /// The template without any label that mcmctl has added.
    fn plain_template(&self, goal: &Goal, view: &PoolView, template: &Template) -> Template;

    /// Completes the record of a new rollout. Returns whether that rollout would change anything.
    fn describe(&self, goal: &Goal, view: &PoolView, record: &mut Record) -> Result<bool, Problem>;

    /// The one write that starts, continues or reverses a rollout.
    fn take_hold<'a>(&self, goal: &Goal, view: &PoolView<'a>, record: &Record, rules: Rules) -> Edit<'a>;

    /// What someone else has done that ends the run.
    fn overruled(&self, rollout: &Rollout, memory: &Memory) -> Option<Overruled>;

    /// Restores the hold, if something that does not end the run has loosened it.
    fn take_hold_again(&self, _rollout: &Rollout, _memory: &mut Memory) -> Step {
        Step::Done
    }

    /// Stops scaling, and removes what is ours.
    fn give_way(&self, view: &PoolView, memory: &mut Memory, cause: &Overruled) -> Step;

    /// What has to come before any scaling, such as creating the target set.
    fn prepare(&self, rollout: &Rollout, memory: &mut Memory) -> Step;

    /// The pool's size on the source's side. Only a bare set's manifest makes that differ from the desired one.
    fn size_before_rollout(&self, rollout: &Rollout) -> u32;

    /// Makes a set of the proven class again, for a stopped pool that has none left to grow on.
    fn restore_proven_set(&self, rollout: &Rollout) -> Step;

    /// Why a paused controller would harm the pool however its sets were arranged. `record` says why the run has stopped.
    fn harm_of_pausing(&self, _rollout: &Rollout, _record: &Record) -> Option<&'static str> {
        None
    }

    /// The last steps of a stop that does not leave the pool held. `record` already says why the run has stopped.
    fn pause(&self, rollout: &Rollout, memory: &mut Memory, record: Record, may_write_sets: bool) -> Step;

    /// How long an abort waits for the abandoned machines to go, before it ends without them.
    fn patience_with_abandoned_machines(&self) -> Duration;

    /// What to tell the operator of an old set that still has terminating machines at the end.
    fn hint_about_draining_set(&self, set: SetView) -> String;

    /// Tidies up, and gives the pool back.
    fn finish(&self, rollout: &Rollout, memory: &mut Memory) -> Step;

    /// Whether the command is a `release` of a rollout that still has machines to replace.
    fn leaves_the_rest_to_the_controller(&self, goal: &Goal, view: &PoolView) -> bool {
        self.has_controller() && matches!(goal.intent, Intent::Release { .. }) && !view.is_complete()
    }

    /// Whether the command or the cluster shows that no more machines are to be replaced.
    fn has_begun_to_finish(&self, goal: &Goal, view: &PoolView) -> bool;
}
