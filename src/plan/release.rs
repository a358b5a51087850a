//! Gives a pool back: finished, unfinished at the operator's wish, or because someone else has stepped in.

use std::time::Duration;

use super::capacity::with_sizes;
use super::goal::Intent;
use super::handover::let_controller_catch_up;
use super::memory::{Ending, Memory, Timer};
use super::priority::restore_priorities;
use super::{Closing, Next, Run, chores, gates, marks};
use crate::model::edit::Edit;
use crate::model::event::{Event, Outcome, Scaled, Verdict};
use crate::model::objects::keys;
use crate::model::objects::workload::{Set, StrategySpec};
use crate::model::pool::view::{PoolView, SetView};
use crate::model::problem::{Exit, Problem, machines};
use crate::model::stored::record::Purpose;
use crate::model::values::bound::{Amount, Bounds};

const TRIM_WAIT: Duration = Duration::from_secs(2);

pub fn success(run: &Run) -> Outcome {
    let (view, record) = (run.view, run.record);
    let name = record.final_name().map_or_else(|| view.id.to_string(), |name| format!("mcs/{name}"));
    let size = machines(run.rules.bounds.desired as usize);
    let state = format!("{size} of class {}, revision {}", record.target.template.class(), view.revision());
    let asked_back = matches!(run.goal.intent, Intent::Abort | Intent::Rollback(_) | Intent::Release { .. });
    let outcome = match (&record.failure, record.purpose) {
        (Some(reason), Purpose::Abort) if !asked_back => {
            let problem = Problem::new(format!("{reason}; {name} is rolled back to {state}")).exit(Exit::RolledBack);
            Outcome::of(Verdict::RolledBack, problem)
        }
        (_, Purpose::Abort | Purpose::Rollback) => {
            Outcome::ok(Verdict::Succeeded, format!("{name} is rolled back: {state}"))
        }
        _ if record.began_empty && record.replaces_machines() => {
            Outcome::ok(Verdict::Succeeded, format!("{name} is rolled out: {state}; the pool is empty, so no gate ran"))
        }
        _ => Outcome::ok(Verdict::Succeeded, format!("{name} is rolled out: {state}")),
    };
    view.old_sets().filter(|old| old.leaving() > 0).fold(outcome, |outcome, old| {
        let (set, left) = (old.set.name(), machines(old.leaving() as usize));
        outcome.hint(match view.deployment {
            Some(_) => format!("{set} is still draining {left}"),
            None => format!(
                "{set} is still draining {left}; afterwards: `kubectl -n {} delete machineset {set}`",
                view.namespace()
            ),
        })
    })
}

/// Ends the lane of marks and status, once.
pub fn close(memory: &mut Memory, closing: Closing) -> Option<Next> {
    (memory.closed.replace(closing) != Some(closing)).then_some(Next::Close(closing))
}

/// Removes the record and the fence from a deployment's set, and what the controller made of the record.
fn scrubbed(set: &Set) -> Edit<'_> {
    chores::with_earlier_revisions(Edit::new(set), &set.earlier_revisions())
        .annotate(keys::RECORD, None)
        .annotate(keys::FENCE, None)
}

fn first_edit<'a>(view: &PoolView<'a>, edit: impl Fn(SetView<'a>) -> Edit<'a>) -> Option<Next> {
    let alive = view.sets.iter().filter(|set| set.set.meta.deleted.is_none());
    alive.into_iter().find_map(|set| edit(*set).request()).map(Next::quietly)
}

/// The last write: until it lands, the record is there for another run to pick up.
fn restore(run: &Run) -> Next {
    let edit = Edit::new(run.view.head).spec("strategy", &run.record.strategy).annotate(keys::RECORD, None);
    Next::edit(edit)
}

/// Leaves a deployment as the controller would have left it.
pub fn finished(run: &Run, memory: &mut Memory) -> Next {
    let view = run.view;
    let own_surge = StrategySpec(&run.record.strategy).amount("maxSurge").ok().filter(|_| !run.rules.recreate);
    let own = Bounds::new(run.rules.bounds.desired, own_surge.unwrap_or(Amount::Count(0)), Amount::Count(0));
    let went_back = matches!(run.record.purpose, Purpose::Abort | Purpose::Rollback);
    let tidy = |set: SetView<'_>| -> Option<Next> {
        let edit = scrubbed(set.set);
        let edit = if !view.is_target(set) {
            // The controller notes this on every old set, and would add it.
            edit.annotate(
                keys::TAINT,
                Some("True").filter(|_| !run.rules.recreate).or(set.set.meta.annotation(keys::TAINT)),
            )
        } else if went_back {
            edit.annotate(keys::ROLLBACK_REVISION, set.set.meta.annotation(keys::REVISION))
        } else {
            edit
        };
        let edit = if view.is_target(set) { edit.annotate(keys::TAINT, taint_note(run, set)) } else { edit };
        // The sizes stay as the last scaling write noted them if the pool has been resized since.
        let current = view.is_target(set) && set.set.replicas == own.desired;
        let edit = if current { with_sizes(edit, own) } else { edit };
        edit.request().filter(|_| set.set.meta.deleted.is_none()).map(Next::quietly)
    };
    close(memory, Closing::Complete)
        .or_else(|| restore_priorities(view))
        .or_else(|| chores::trim(run))
        .or_else(|| view.sets.iter().find_map(|set| tidy(*set)))
        .or_else(|| {
            let deleting = view.sets.iter().any(|set| set.set.meta.deleted.is_some());
            deleting.then(|| memory.wait(Timer::Trim, TRIM_WAIT, run.now)).flatten().map(Next::until)
        })
        .unwrap_or_else(|| restore(run))
}

/// The note by which MCM lifts a taint that the target's Nodes may have kept. The set of an abort was an old one.
fn taint_note(run: &Run, target: SetView) -> Option<&'static str> {
    let was_tainted = run.record.is_abort() || target.set.meta.annotation(keys::TAINT).is_some();
    marks::has_tainted_nodes(target, run.surroundings.nodes).unwrap_or(was_tainted).then_some("True")
}

/// `release --finish`: the controller takes the rollout from here, and marks the Nodes itself.
pub fn unfinished(run: &Run, memory: &mut Memory) -> Next {
    let (id, class) = (run.view.id, run.record.target.template.class());
    let message = match run.record.is_abort() {
        true => format!("{id} is released, on its old class {class}"),
        false => format!("{id} is released; the controller finishes the rollout"),
    };
    memory.ending.get_or_insert(Ending::Finish(Outcome::ok(Verdict::Succeeded, message)));
    close(memory, Closing::Released)
        .or_else(|| restore_priorities(run.view))
        .or_else(|| first_edit(run.view, |set| unmarked(run.view, set)))
        .or_else(|| let_controller_catch_up(run, memory))
        .unwrap_or_else(|| restore(run))
}

/// The controller taints a set's Nodes only if the set lacks its note, and untaints the target's only if it has it.
fn unmarked<'a>(view: &PoolView, set: SetView<'a>) -> Edit<'a> {
    let edit = scrubbed(set.set);
    if set.is_live() && !view.is_target(set) { edit.annotate(keys::TAINT, None) } else { edit }
}

/// What someone else has done that ends the run.
pub fn overruled(run: &Run, memory: &mut Memory) -> Option<String> {
    let (view, id) = (run.view, run.view.id);
    let target = &run.record.target.template;
    let Some(deployment) = view.deployment else {
        let bare = view.bare().filter(|bare| !bare.cleaning)?;
        let alive: Vec<&Set> = view.sets.iter().map(|set| set.set).filter(|set| set.meta.deleted.is_none()).collect();
        if memory.alive.iter().any(|uid| alive.iter().all(|set| set.meta.uid != *uid)) {
            return Some(format!("someone has deleted a set of {id}"));
        }
        memory.alive.extend(alive.iter().map(|set| set.meta.uid.clone()));
        let changed = !view.target?.set.template.with_label(&bare.label_key, None).same_machines(target);
        return changed.then(|| format!("someone has changed the template of mcs/{}", bare.target.name));
    };
    let same_template = deployment.template.same_machines(target);
    if deployment.meta.deleted.is_some() && run.goal.intent.rolls() {
        Some(format!("someone has deleted {id}"))
    } else if !same_template {
        Some(format!("someone has changed the template of {id}, to class {}", deployment.template.class()))
    } else if !deployment.is_held() {
        memory.put_back = run.record.at_canary() || gates::is_open(view, run.record);
        let back = if memory.put_back { "; a gate was still open, so the old template is back" } else { "" };
        Some(format!("someone has restored the strategy of {id}{back}"))
    } else {
        None
    }
}

/// Stops scaling and removes what is ours. The deployment comes first, since a controller may be at work on it.
pub fn give_way(view: &PoolView, memory: &mut Memory, reason: &str) -> Next {
    if let (Some(deployment), Some(record)) = (view.deployment, view.record) {
        let mut edit = Edit::new(deployment).annotate(keys::RECORD, None);
        if deployment.is_held() {
            edit = edit.spec("strategy", &record.strategy);
        } else if memory.put_back && deployment.template.same_machines(&record.target.template) {
            edit = (edit.spec("template", &record.source.template))
                .annotate(keys::CHANGE_CAUSE, record.source.change_cause.as_deref());
        }
        if let Some(request) = edit.request() {
            return Next::quietly(request);
        }
    }
    if let Some(next) = restore_bare_size(view) {
        return next;
    }
    // The set with the newest record comes last, because the others are found through it.
    let others_first = || {
        let mut sets = view.sets.clone();
        sets.sort_by_key(|set| std::ptr::eq(&set.set.0, view.head));
        sets.into_iter().find_map(|set| super::bare::scrubbed(set.set).request()).map(Next::quietly)
    };
    close(memory, Closing::Released)
        .or_else(|| restore_priorities(view))
        .or_else(
            || if view.deployment.is_some() { first_edit(view, |set| unmarked(view, set)) } else { others_first() },
        )
        .unwrap_or_else(|| superseded(reason))
}

/// Only the record knows a bare pool's size. When someone has deleted one of its sets, the other has to take it.
fn restore_bare_size(view: &PoolView) -> Option<Next> {
    let size = view.bare()?.target.size;
    let alive: Vec<&SetView> = view.sets.iter().filter(|set| set.set.meta.deleted.is_none()).collect();
    let [SetView { set, .. }] = alive.as_slice() else { return None };
    let scaled = Scaled { machine_set: set.name().to_owned(), from: set.replicas, to: size };
    let request = Edit::new(set).spec("replicas", size).request().filter(|_| set.replicas < size)?;
    Some(Next::Write(request, Some(Event::Scale(scaled))))
}

fn superseded(reason: &str) -> Next {
    Next::End(Outcome::of(Verdict::Superseded, Problem::new(reason).exit(Exit::Overruled)))
}

/// The record has gone: by our own last write, or by someone else's.
pub fn record_gone(view: &PoolView, memory: &mut Memory) -> Next {
    let held = view.deployment.is_some_and(|deployment| deployment.is_held());
    match memory.ending.clone() {
        Some(Ending::Finish(outcome)) if !held => Next::End(outcome),
        _ if held || view.head.record.is_some() => {
            let problem = super::admit::check_stored_data(view).and_then(|()| super::admit::own_strategy(view));
            let problem = problem.err().unwrap_or_else(|| Problem::new("the rollout record has changed"));
            Next::End(Outcome::of(Verdict::Superseded, problem.exit(Exit::Overruled)))
        }
        _ => {
            let reason = format!("someone has overwritten {} and its rollout record", view.id);
            memory.ending = Some(Ending::GiveWay(reason.clone()));
            give_way(view, memory, &reason)
        }
    }
}

pub fn vanished(memory: &Memory) -> Next {
    match &memory.ending {
        Some(Ending::GiveWay(reason)) => superseded(reason),
        _ => superseded("someone has deleted the pool"),
    }
}
