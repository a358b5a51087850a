//! Leaves a deployment whose rollout has stopped to a paused controller.

use serde_json::{Value, json};

use super::parking::{self, Parking};
use super::{aside, chores};
use crate::model::edit::Edit;
use crate::model::objects::keys;
use crate::model::objects::meta::count;
use crate::model::pool::SetView;
use crate::model::stored::record::Record;
use crate::plan::run::rollout::CATCH_UP;
use crate::plan::run::{Memory, Rollout, Timer, storage};
use crate::plan::step::Step;

const HAND_OVER: Timer = Timer("the controller, before it has the pool again");

pub fn next(rollout: &Rollout, memory: &mut Memory, record: Record, may_write_sets: bool) -> Step {
    let Parking { is_on_source: parks_on_source, only_set } = parking::choose(rollout, &record).unwrap_or_default();
    // A set that this run could not fence is not its to move.
    if only_set.is_some() && !may_write_sets {
        return Step::edit(storage::with_record(rollout.view, &record), "the sets cannot be made safe to leave");
    }

    let tidied = if parks_on_source { give_target_up(rollout, memory, may_write_sets) } else { Step::Done };
    tidied
        .then(|| if may_write_sets { chores::keep_set_for_gardener(rollout) } else { Step::Done })
        .then(|| match only_set {
            Some(staying) => aside::all_but(rollout.view, memory, staying, rollout.now),
            None => aside::bring_all_back(rollout.view, memory).then(|| aside::wait_until_seen(memory, rollout.now)),
        })
        .then(|| let_controller_catch_up(rollout, memory))
        .then(|| open_sets(rollout))
        .then(|| write_pause(rollout, record, parks_on_source))
}

fn open_sets(rollout: &Rollout) -> Step {
    let closed = rollout.view.sets.iter().filter(|set| set.set.is_closed_by_policy());
    Step::for_any(closed, |set| {
        Step::edit(
            Edit::new(set.set).annotate(keys::HELD, None),
            "the paused controller has to be able to resize the set",
        )
    })
}

fn give_target_up(rollout: &Rollout, memory: &mut Memory, may_write_sets: bool) -> Step {
    let target = rollout.view.target.filter(|_| may_write_sets);
    // While the target has machines, the marks keep the autoscaler off them.
    let is_at_rest = rollout.view.sets_in_use() <= 1;
    target
        .map_or(Step::Done, |target| chores::mark_given_up(target.set))
        .then(|| if is_at_rest { memory.unmark_nodes() } else { Step::Done })
}

pub fn let_controller_catch_up(rollout: &Rollout, memory: &mut Memory) -> Step {
    // Where a reconcile may lift the pause, MCM would delete old machines for new ones that a status still counts.
    let overstates = |set: SetView| count(&set.set.status()["availableReplicas"]) > set.set.replicas;
    let could_mislead = rollout.view.is_gardeners() && rollout.view.real_sets().any(overstates);
    if rollout.controller_has_caught_up() && !could_mislead {
        return Step::Done;
    }
    let end = memory.course.timers.run_once(HAND_OVER, CATCH_UP, rollout.now);
    Step::wait_until(end, "the controller has to see the sets' last sizes before it has the pool again")
}

fn write_pause(rollout: &Rollout, mut record: Record, parks_on_source: bool) -> Step {
    let view = rollout.view;
    let strategy = paused_strategy(rollout);
    record.holds_paused = false;
    if let Some(stop) = &mut record.stop {
        stop.paused_strategy = strategy.clone();
        stop.paused_with = view.set_with(&record.target.template).map(|target| target.set.replicas);
        stop.parked_revision = parks_on_source.then(|| stop.parked_revision.unwrap_or_else(|| view.revision()));
    }

    let edit = storage::with_record(view, &record).spec("strategy", strategy).spec("paused", true);
    if !parks_on_source {
        return Step::edit(edit, "the sets are safe to leave to a paused controller");
    }
    let source = &record.source;
    let edit = edit.spec("template", &source.template).annotate(keys::CHANGE_CAUSE, source.change_cause.as_deref());
    Step::edit(edit, "the target has not passed, so the paused pool is to grow on its source")
}

/// With several sets in use, a paused controller forces their total to `replicas + maxSurge`. So sets of 10 and 5 in
/// a pool of 10 get a surge of 5. With one set in use it does not look at the surge, which then stays the pool's own.
fn paused_strategy(rollout: &Rollout) -> Value {
    let mut strategy = rollout.record.strategy.clone();
    let bounds = &mut strategy["rollingUpdate"];
    if rollout.view.sets_in_use() > 1 {
        bounds["maxSurge"] = json!(rollout.view.replicas().saturating_sub(rollout.desired()));
    }
    // MCM v0.52 crashes on a deployment that lacks either field.
    for field in ["maxSurge", "maxUnavailable"] {
        if bounds[field].is_null() {
            bounds[field] = json!(0);
        }
    }
    strategy
}
