//! The phases that replace the machines and then give the pool back.

use super::{closed, out_of_sight};
use crate::model::event::{Event, Outcome, Verdict};
use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::model::problem::{Exit, Problem, list_some, machines};
use crate::model::stored::record::{Cleanup, Purpose, StopCause};
use crate::plan::capacity::resize;
use crate::plan::drain::cordon;
use crate::plan::drain::surge::undo;
use crate::plan::goal::{Goal, Intent};
use crate::plan::run::{Ending, Halt, Memory, Rollout, Start, Timer};
use crate::plan::step::{Action, Step, Wait};
use crate::plan::{gates, pools, strategy};

const ABANDONED_MACHINES: Timer = Timer("abandoned machines");

pub fn next(rollout: &Rollout, memory: &mut Memory) -> Step {
    match next_step(rollout, memory) {
        Step::Wait(wait) if memory.is_rolling() => {
            let look_again = closed::stop_if_asked(rollout, memory).or_else(|| closed::next_closing(rollout, memory));
            out_of_sight::wait(rollout, memory, wait.at_most_until(look_again))
        }
        step => step,
    }
}

fn next_step(rollout: &Rollout, memory: &mut Memory) -> Step {
    // Every set has the run's fence by now.
    memory.fences = Default::default();
    pools::of(rollout.view).prepare(rollout, memory).then(|| {
        let Some(target) = rollout.view.target else { return Step::wait("the target set has yet to appear") };
        put_back_for_overtaken_canary(rollout, memory)
            .then(|| announce(rollout, memory, target))
            .then(|| put_back_what_is_to_stay(rollout))
            .then(|| undo::those_that_stay(rollout, memory).meanwhile(|| replace_machines(rollout, memory, target)))
            .then(|| await_target(rollout, target))
            .then(|| await_old_machines(rollout, memory))
            .then(|| memory.freshness.require("sets are deleted from here on, so the end must not rest on a watch"))
            .then(
                || if rollout.record.keeps_template() { end_undoing(rollout, memory) } else { finish(rollout, memory) },
            )
    })
}

/// A canary that another template has overtaken goes first, and the machines that were drained for it take its Pods.
fn put_back_for_overtaken_canary(rollout: &Rollout, memory: &Memory) -> Step {
    let has_such_a_canary = rollout.view.old_sets().any(|old| rollout.has_overtaken(old) && old.is_live());
    if memory.course.start == Start::Announced || !has_such_a_canary {
        return Step::Done;
    }
    cordon::put_back_all(rollout.view, rollout.surroundings, |set| rollout.is_source(set), "its canary was given up")
}

fn announce(rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
    let before = std::mem::replace(&mut memory.course.start, Start::Announced);
    if before == Start::Announced {
        return Step::Done;
    }
    let to_go: Option<Vec<String>> =
        rollout.view.split.map(|split| split.old.survivors().map(|old| old.name().to_owned()).collect());
    memory.course.announced_to_go = to_go.clone().filter(|_| rollout.record.is_abort()).unwrap_or_default();
    let event = Event::Start {
        machine_set: target.set.name().to_owned(),
        created: before == Start::CreatedTarget,
        from_class: rollout.record.source.template.class().into(),
        to_class: rollout.record.target.template.class().into(),
        change: rollout.record.describe_change().into(),
        revision: rollout.view.revision(),
        bounds: rollout.rules.bounds,
        replacing: to_go,
    };
    Step::Act(Action::Announce(event), "the sets are ready to be scaled")
}

/// An abort returns to the machines that were being drained, and a run with `--no-drain` drains none.
fn put_back_what_is_to_stay(rollout: &Rollout) -> Step {
    let view = rollout.view;
    match rollout.rules.drain {
        Some(_) => {
            cordon::put_back_all(view, rollout.surroundings, |set| view.is_target(set), "the pool goes back to it")
        }
        None => cordon::put_back_all(view, rollout.surroundings, |_| true, "this run does not drain"),
    }
}

/// Done when every gate has passed and every set has its final size.
fn replace_machines<'a>(rollout: &Rollout<'a>, memory: &mut Memory, target: SetView<'a>) -> Step {
    let settled = memory.freshness.settle(rollout.controller_has_caught_up());
    let gates = settled.meanwhile(|| gates::next(rollout, memory, target));
    if memory.halt.is_some() || memory.course.failure.is_some() {
        return gates;
    }
    gates
        .meanwhile(|| resize::thaw(rollout, target))
        .meanwhile(|| strategy::of(&rollout.rules).next(rollout, memory, target))
}

fn await_target(rollout: &Rollout, target: SetView) -> Step {
    // At the end of the way back no machine is left that a gate could protect.
    let ready = if rollout.trusted_until.is_some() { target.serving() } else { gates::proof(rollout).count(target) };
    if [target.set.replicas, target.living(), ready + rollout.view.count_ill_bystanders()] != [rollout.desired(); 3] {
        return Step::wait("the target has yet to have exactly the desired machines, all of them proven");
    }
    if !rollout.controller_has_caught_up() {
        return Step::wait("the controller has yet to see the last sizes");
    }
    Step::Done
}

fn await_old_machines(rollout: &Rollout, memory: &mut Memory) -> Step {
    let Rollout { view, record, now, .. } = *rollout;
    if view.old_sets().all(SetView::is_empty) {
        return Step::Done;
    }
    // A stuck drain does not hold up an abort, unless the draining set's name is needed.
    let may_leave_them = record.is_abort() && record.options.cleanup != Some(Cleanup::Rename);
    if !may_leave_them || view.old_sets().any(SetView::is_live) {
        return Step::wait("the old machines have yet to go");
    }
    match memory.course.timers.run_once(ABANDONED_MACHINES, pools::of(view).patience_with_abandoned_machines(), now) {
        Some(end) => Step::Wait(Wait::by_choice("the abandoned machines to go", end)),
        None => Step::Done,
    }
}

/// Releasing the pool would have the controller begin Gardener's update again, so its abort ends in a stop.
fn end_undoing(rollout: &Rollout, memory: &mut Memory) -> Step {
    let Rollout { goal, view, record, .. } = *rollout;
    let (size, class) = (machines(rollout.desired() as usize), record.target.template.class());
    let state = format!(
        "{} {} back on {size} of class {class}, and the Shoot still asks for {}",
        view.id,
        goal.tense("is", "would be"),
        record.source.template.class()
    );
    let outcome = match record.failure() {
        Some(reason) if !was_asked_back(goal) => {
            Outcome::of(Verdict::RolledBack, Problem::new(format!("{reason}; {state}")).exit(Exit::RolledBack))
        }
        _ => Outcome::ok(Verdict::Paused, state),
    };
    memory.course.has_undone_update = true;
    let cause = if record.failure().is_some() { StopCause::Failed } else { StopCause::Undone };
    memory.halt.get_or_insert(Halt { cause, outcome });
    Step::wait("the old machines are back")
}

fn was_asked_back(goal: &Goal) -> bool {
    matches!(goal.intent, Intent::Abort | Intent::Rollback(_) | Intent::Release { .. })
}

pub fn finish(rollout: &Rollout, memory: &mut Memory) -> Step {
    if memory.ending.is_none() {
        let mut outcome = outcome(rollout);
        outcome.hints.extend(about_machines_that_stay(rollout, memory));
        memory.ending = Some(Ending::Finish(outcome));
    }
    let put_back = cordon::put_back_all(rollout.view, rollout.surroundings, |_| true, "the pool is being released");
    let pods_are_back = match undo::all_and_note(rollout, memory) {
        Step::Wait(wait) => out_of_sight::wait(rollout, memory, wait),
        step => step,
    };
    pods_are_back.then(|| put_back).then(|| pools::of(rollout.view).finish(rollout, memory))
}

/// A pool that has grown meanwhile cannot do without a replacement that its abort set out to remove.
fn about_machines_that_stay(rollout: &Rollout, memory: &Memory) -> Option<String> {
    let stays = |name: &&String| rollout.view.snapshot.machines.get(*name).is_some_and(|machine| !machine.is_leaving());
    let names = list_some(memory.course.announced_to_go.iter().filter(stays), 5);
    let floor = rollout.rules.bounds.floor;
    (!names.is_empty())
        .then(|| format!("the floor of {floor} needs {names}, so that stays after all; `mcmctl replace` can remove it"))
}

fn outcome_of_replace(rollout: &Rollout, chosen: usize) -> Outcome {
    let Rollout { goal, view, record, .. } = *rollout;
    let (is, replaced) = (goal.tense("is", "would be"), goal.tense("replaced", "would replace"));
    let given_up = format!("the replacement in {} {is} given up, and the machines that were left stay", view.id);
    match record.failure() {
        _ if !record.is_abort() => {
            // Only a machine that MCM has begun to preserve is still there.
            let left: Vec<&Machine> = view.retired_by(record).filter(|machine| !machine.is_leaving()).collect();
            let count = machines(chosen.saturating_sub(left.len()));
            let outcome = Outcome::ok(Verdict::Succeeded, format!("{replaced} {count} of {}", view.id));
            left.iter().fold(outcome, |outcome, machine| {
                outcome.hint(format!("{} stays, since MCM preserves it", machine.name()))
            })
        }
        Some(reason) if !was_asked_back(goal) => {
            Outcome::of(Verdict::RolledBack, Problem::new(format!("{reason}; {given_up}")).exit(Exit::RolledBack))
        }
        _ => Outcome::ok(Verdict::Succeeded, given_up),
    }
}

fn outcome(rollout: &Rollout) -> Outcome {
    let Rollout { goal, view, record, .. } = *rollout;
    let (pool, class) = (pools::of(view), record.target.template.class());
    let is = goal.tense("is", "would be");
    if pool.leaves_the_rest_to_the_controller(goal, view) {
        let how = match record.is_abort() {
            true => format!(", on its old class {class}"),
            false => format!("; the controller {} the rollout", goal.tense("finishes", "would finish")),
        };
        return Outcome::ok(Verdict::Succeeded, format!("{} {is} released{how}", view.id));
    }
    if let Some(replacing) = &record.replacing {
        return outcome_of_replace(rollout, replacing.count());
    }
    let name = view.lasting_id();
    let state = format!("{} of class {class}, revision {}", machines(rollout.desired() as usize), view.revision());
    let succeeded = |message: String| Outcome::ok(Verdict::Succeeded, message);
    let mut outcome = match (record.failure(), &record.purpose) {
        (Some(reason), Purpose::Abort { .. }) if !was_asked_back(goal) => {
            let problem = Problem::new(format!("{reason}; {name} {is} rolled back to {state}")).exit(Exit::RolledBack);
            Outcome::of(Verdict::RolledBack, problem)
        }
        _ if record.goes_back() => succeeded(format!("{name} {is} rolled back: {state}")),
        _ if record.began_empty && record.replaces_machines() => {
            let ran = goal.tense("ran", "would run");
            succeeded(format!("{name} {is} rolled out: {state}; the pool is empty, so no gate {ran}"))
        }
        _ => succeeded(format!("{name} {is} rolled out: {state}")),
    };
    let still_draining = view.old_sets().filter(|old| old.leaving() > 0);
    outcome.hints.extend(still_draining.map(|old| pool.hint_about_draining_set(old)));
    outcome
}
