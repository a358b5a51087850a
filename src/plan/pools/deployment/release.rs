//! Gives a deployment back: finished, unfinished at the operator's wish, or because someone else has stepped in.

use std::time::Duration;

use super::pause::let_controller_catch_up;
use super::{aside, chores};
use crate::model::edit::Edit;
use crate::model::objects::{Deployment, Set, StrategySpec, keys};
use crate::model::pool::{PoolView, SetView};
use crate::model::values::{Amount, Bounds};
use crate::plan::capacity::size::with_sizes;
use crate::plan::capacity::{detach, priority};
use crate::plan::run::{Memory, Overruled, Rollout, Timer};
use crate::plan::step::{Closing, Step};
use crate::plan::{marks, strategy};

const TRIMMED_SETS: Timer = Timer("trimmed sets");
const TRIM_WAIT: Duration = Duration::from_secs(2);

/// Leaves the deployment as the controller would have left it.
pub fn finished(rollout: &Rollout, memory: &mut Memory) -> Step {
    let view = rollout.view;
    memory
        .close_background(Closing::Complete)
        .then(|| aside::bring_all_back(view, memory))
        .then(|| detach::return_all(view))
        .then(|| priority::restore(view))
        .then(|| chores::trim(rollout))
        .then(|| edit_sets(view, |set| as_the_controller_leaves_it(rollout, set)))
        .then(|| await_trimmed_sets(rollout, memory))
        .then(|| restore_strategy(rollout))
}

/// `release --finish`: the controller takes the rollout from here, and marks the Nodes itself.
pub fn unfinished(rollout: &Rollout, memory: &mut Memory) -> Step {
    chores::mark_revisions_given_up(rollout)
        .then(|| withdraw(rollout.view, memory))
        .then(|| aside::wait_until_seen(memory, rollout.now))
        .then(|| let_controller_catch_up(rollout, memory))
        .then(|| restore_strategy(rollout))
}

/// The deployment comes first, since a controller may be at work on it.
pub fn give_way(view: &PoolView, memory: &mut Memory, cause: &Overruled) -> Step {
    let mut edit = unpaused(Edit::new(view.head), memory.holds_paused);
    if let Some(record) = view.record {
        edit = edit.annotate(keys::RECORD, None);
        if view.deployment.is_some_and(Deployment::is_held) {
            edit = edit.spec("strategy", &record.strategy);
        } else if cause.puts_source_back && view.head.template.same_machines(&record.target.template) {
            let source = &record.source;
            edit = edit.spec("template", &source.template).annotate(keys::CHANGE_CAUSE, source.change_cause.as_deref());
        }
    }
    Step::edit(edit, "someone else has stepped in").then(|| withdraw(view, memory))
}

/// Lifts the pause that was part of the hold. A person's pause stays.
fn unpaused(edit: Edit, holds_paused: bool) -> Edit {
    if holds_paused { edit.spec("paused", ()) } else { edit }
}

/// Removes what is ours from the Nodes, the Machines and the sets of a rollout that the controller goes on with.
fn withdraw(view: &PoolView, memory: &mut Memory) -> Step {
    // The controller taints a set's Nodes only if the set lacks its note, and untaints the target's only if it has it.
    let for_the_controller = |set| match SetView::is_live(set) && !view.is_target(set) {
        true => scrubbed(set.set).annotate(keys::TAINT, None),
        false => scrubbed(set.set),
    };
    memory
        .close_background(Closing::Released)
        .then(|| aside::bring_all_back(view, memory))
        .then(|| detach::return_all(view))
        .then(|| priority::restore(view))
        .then(|| edit_sets(view, for_the_controller))
}

fn edit_sets<'a>(view: &PoolView<'a>, edit: impl Fn(SetView<'a>) -> Edit<'a>) -> Step {
    let is_real = |set: SetView| view.split.is_none_or(|split| !split.old.is(set));
    let alive = view.sets.iter().filter(|set| set.set.meta.deleted.is_none() && is_real(**set));
    Step::for_any(alive, |set| Step::edit(edit(*set), "the set goes back to the controller"))
}

/// Removes the record and the fence from a set, and what the controller made of the record.
fn scrubbed(set: &Set) -> Edit<'_> {
    let edit = chores::with_earlier_revisions(Edit::new(set), &set.earlier_revisions());
    edit.annotate(keys::RECORD, None).annotate(keys::FENCE, None).annotate(keys::HELD, None)
}

fn as_the_controller_leaves_it<'a>(rollout: &Rollout, set: SetView<'a>) -> Edit<'a> {
    let record = rollout.record;
    let runs_both_classes = strategy::of(&rollout.rules).runs_both_classes();
    let mut edit = scrubbed(set.set);
    if !rollout.view.is_target(set) {
        // The controller notes this on every old set of a rolling update, and would add it.
        return if runs_both_classes { edit.annotate(keys::TAINT, Some("True")) } else { edit };
    }
    if record.goes_back() && record.replacing.is_none() {
        edit = edit.annotate(keys::ROLLBACK_REVISION, set.set.meta.annotation(keys::REVISION));
    }
    // The sizes stay as the last scaling write noted them if the pool has been resized since.
    if set.set.replicas == rollout.desired() {
        let own_surge = StrategySpec(&record.strategy).amount("maxSurge").ok().filter(|_| runs_both_classes);
        edit =
            with_sizes(edit, Bounds::new(rollout.desired(), own_surge.unwrap_or(Amount::Count(0)), Amount::Count(0)));
    }
    edit.annotate(keys::TAINT, taint_note(rollout, set))
}

/// The note by which MCM lifts a taint that the target's Nodes may have kept. The set of an abort was an old one.
fn taint_note(rollout: &Rollout, target: SetView) -> Option<&'static str> {
    let was_tainted = rollout.record.is_abort() || target.set.meta.annotation(keys::TAINT).is_some();
    marks::has_tainted_nodes(target, rollout.surroundings.nodes.current()).unwrap_or(was_tainted).then_some("True")
}

fn await_trimmed_sets(rollout: &Rollout, memory: &mut Memory) -> Step {
    if rollout.view.sets.iter().all(|set| set.set.meta.deleted.is_none()) {
        return Step::Done;
    }
    let end = memory.course.timers.run_once(TRIMMED_SETS, TRIM_WAIT, rollout.now);
    Step::wait_until(end, "the deleted sets have yet to disappear")
}

/// The last write. Until it lands, the record is there for another run to pick up.
fn restore_strategy(rollout: &Rollout) -> Step {
    let edit = Edit::new(rollout.view.head).spec("strategy", &rollout.record.strategy).annotate(keys::RECORD, None);
    Step::edit(unpaused(edit, rollout.record.holds_paused), "the deployment goes back to the controller")
}

/// At a reconcile the controller copies the record to its new set. It may have done so after that set was tidied.
pub fn sweep(view: &PoolView, memory: &Memory) -> Step {
    let listed = memory.freshness.require("a late watch may hide a copy of the record");
    listed.then(|| edit_sets(view, |set| Edit::new(set.set).annotate(keys::RECORD, None)))
}
