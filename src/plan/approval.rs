//! The approval that a pool's canary asks for, and whether one that is given still fits the pool.

use super::goal::Goal;
use super::pools;
use crate::model::objects::Template;
use crate::model::objects::template::stable_hash;
use crate::model::pool::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::{Approved, Record, Replacing, StopCause};
use crate::model::values::{Approval, Target, Time};
use crate::plan::goal::Intent;

/// The server's URL is left out, since two jobs of a pipeline may reach the cluster in different ways.
fn hash_of_pool(view: &PoolView) -> u32 {
    stable_hash(&[view.namespace(), "/", &view.identity().to_string()])
}

/// It goes by the template, because the number of a revision changes when a stop parks the pool on its source.
fn target(goal: &Goal, view: &PoolView, template: &Template) -> Target {
    let template = pools::of(view).plain_template(goal, view, template).hash("");
    Target { template, choice: view.record.and_then(|record| record.replacing.as_ref()).map(Replacing::hash) }
}

/// At a canary it is for the template that was tried, even if someone has just given the pool another.
fn of(goal: &Goal, view: &PoolView) -> Approval {
    let at_canary = view.record.filter(|record| record.stopped_for() == Some(StopCause::Canary));
    let template = at_canary.map_or(view.template(), |record| &record.target.template);
    Approval::of_one(hash_of_pool(view), target(goal, view, template))
}

/// The approval in the result of a run that went well.
///
/// A pool that had no canary to stop at gets one too, so that a pipeline's next job needs no special case.
pub fn for_result(goal: &Goal, view: &PoolView) -> Option<Approval> {
    let is_at_canary = view.record.is_some_and(|record| record.stopped_for() == Some(StopCause::Canary));
    let was_asked_to_stop = goal.options.stop_after_canary && !goal.intent.is_guard();
    (goal.intent.rolls() && (is_at_canary || was_asked_to_stop)).then(|| of(goal, view))
}

/// The approval that the pool's canary is waiting for. One that another template has overtaken waits for none.
pub fn awaited(view: &PoolView) -> Option<Approval> {
    let is_at_canary = |record: &Record| record.stopped_for() == Some(StopCause::Canary);
    let is_waiting = view.record.is_some_and(is_at_canary) && !view.is_overtaken();
    is_waiting.then(|| of(&Goal::new(Intent::Resume { revision: None, approval: None }), view))
}

pub fn is_about(approval: &Approval, view: &PoolView) -> bool {
    approval.target_of(hash_of_pool(view)).is_some()
}

pub fn check(approval: &Approval, goal: &Goal, view: &PoolView) -> Result<(), Problem> {
    let (id, class, revision) = (view.id, view.template().class(), view.revision());
    let current = target(goal, view, view.template());
    match approval.target_of(hash_of_pool(view)) {
        Some(approved) if approved.template != current.template => {
            let message = format!("{id} has another target than the approved one: revision {revision}, class {class}");
            Err(Problem::new(message).hint(format!("see what changed: `mcmctl history {id}`")))
        }
        // A `replace` that has ended leaves no choice behind, and nothing to resume.
        Some(approved) if current.choice.is_some() && approved.choice != current.choice => {
            Err(Problem::new(format!("{id} is replacing other machines than the approved ones"))
                .hint(format!("see which: `mcmctl status {id}`")))
        }
        Some(_) => Ok(()),
        None => Err(Problem::new(format!("the approval is not for {id}"))
            .hint("with no POOL, -l or --all, the approval itself chooses its pools")),
    }
}

/// What the record keeps of a `resume` that approves the pool's canary.
pub fn given_by(goal: &Goal, view: &PoolView, now: Time) -> Option<Approved> {
    Some(Approved { at: now, by: goal.user.clone(), approval: awaited(view)?.to_string() })
}
