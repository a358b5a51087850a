//! Moves the Machines of a finished rollout to a set of the pool's old name, without replacing one.
//!
//! Deleting a set deletes its Machines even with orphan propagation, and two live sets would each replace what the
//! other holds. So both are made inert, by an empty class name, while the Machines move. The steps are safe only in
//! this order: create the destination inert, make the temporary set inert, move the Machines, delete the temporary
//! set, and give the destination its class.

use std::time::Duration;

use serde_json::json;

use super::sets;
use super::successor::derived_name;
use crate::model::edit::Edit;
use crate::model::objects::{Kind, Machine, Set, keys};
use crate::model::pool::SetView;
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::stored::record::{Bare, BareSide, Purpose, Record};
use crate::plan::run::{Memory, Rollout, Timer};
use crate::plan::step::Step;

const LAST_RECONCILE: Timer = Timer("the last reconcile of an inert set");
const MOVED_MACHINES: Timer = Timer("the controller's cache of moved machines");
/// How long each of the two timers runs.
const SETTLING: Duration = Duration::from_millis(500);

pub fn next(rollout: &Rollout, memory: &mut Memory, bare: &Bare) -> Step {
    match (rollout.view.target, rollout.view.destination) {
        (Some(temporary), None) => create_destination(rollout, memory, bare, temporary.set),
        (Some(temporary), Some(destination)) => make_inert(temporary.set)
            .then(|| move_machines(rollout, memory, temporary, destination.set))
            .then(|| delete_emptied(memory, temporary.set)),
        (None, Some(destination)) => {
            let end = memory.course.timers.run_once(MOVED_MACHINES, SETTLING, rollout.now);
            let seen =
                Step::wait_until(end, "the controller would replace the moved machines that it has not seen yet");
            seen.then(|| revive(rollout, bare, destination.set))
        }
        (None, None) => Step::wait("neither set of the rename is in view"),
    }
}

fn create_destination(rollout: &Rollout, memory: &mut Memory, bare: &Bare, temporary: &Set) -> Step {
    let name = &bare.source.name;
    if rollout.view.snapshot.sets.contains_key(name) {
        memory.stop_for(Problem::new(format!("someone else has created a set named {name}")));
        return Step::wait("the pool's old name is taken");
    }
    let mut set = sets::copy_of(rollout, temporary, name);
    set["spec"]["template"] = json!(temporary.template.with_class(""));
    let request = Request::create(Kind::Set, rollout.view.namespace(), set);
    Step::write_and_say(request, format!("renaming {} to {name}", temporary.name()), "the pool gets its old name back")
}

fn make_inert(set: &Set) -> Step {
    if set.is_inert() {
        return Step::Done;
    }
    let edit = Edit::new(set).spec("template", set.template.with_class(""));
    Step::edit(edit, "a set without a class does not replace the machines that leave it")
}

fn move_machines(rollout: &Rollout, memory: &mut Memory, from: SetView, to: &Set) -> Step {
    if from.members.is_empty() {
        return Step::Done;
    }
    let end = memory.course.timers.run_once(LAST_RECONCILE, SETTLING, rollout.now);
    Step::wait_until(end, "a reconcile that read the set before it was inert would replace the machines that leave")
        .then(|| {
            let owner = to.meta.as_owner(Kind::Set);
            let change_owner = |machine: &Machine| {
                let owners = machine.meta.owners_under(Some(owner.clone()));
                Request::merge_if_unchanged(
                    Kind::Machine,
                    &machine.meta,
                    json!({"metadata": {"ownerReferences": owners}}),
                )
            };
            Step::write_all(
                from.members.all().map(change_owner).collect(),
                "the machines move to the set of the old name",
            )
        })
}

fn delete_emptied(memory: &Memory, set: &Set) -> Step {
    // With nothing left to orphan, the `orphan` finalizer need not wait for a garbage collector.
    let is_in_the_way = |finalizer: &&String| *finalizer == keys::FINALIZER || *finalizer == "orphan";
    let (in_the_way, others): (Vec<&String>, Vec<&String>) = set.meta.finalizers.iter().partition(is_in_the_way);
    if set.meta.deleted.is_some() && in_the_way.is_empty() {
        return Step::wait("the emptied set has yet to disappear");
    }
    memory.freshness.require("only a fresh list can show that the set owns no machine").then(|| {
        if in_the_way.is_empty() {
            return Step::write(Request::delete(Kind::Set, &set.meta, "Orphan"), "the temporary set is empty");
        }
        Step::edit(Edit::new(set).metadata("finalizers", others), "nothing else removes an inert set's finalizers")
    })
}

fn revive(rollout: &Rollout, bare: &Bare, set: &Set) -> Step {
    let class = rollout.record.target.template.class();
    let mut edit = sets::concluded(rollout, bare, set).spec("template", set.template.with_class(class));
    if bare.abort_asked {
        let record = way_back(rollout.record, bare, set).encode();
        edit = edit.annotate(keys::RECORD, Some(&record)).annotate(keys::FENCE, Some(&rollout.goal.run));
    }
    Step::edit(edit, "the renamed set owns every machine, and may heal them again")
}

/// The abort that had to wait for the rename: a rollout from the renamed set to the old template, renamed in turn.
fn way_back(record: &Record, bare: &Bare, set: &Set) -> Record {
    let (from, to) = (record.target.clone(), record.source.clone());
    let name = derived_name(set.name(), &from.template, &to.template);
    let bare = Bare {
        sequence: bare.sequence + 1,
        source: BareSide { name: set.name().to_owned(), uid: Some(set.meta.uid.clone()), ..bare.target.clone() },
        target: BareSide { name, uid: None, ..bare.source.clone() },
        cleaning: false,
        abort_asked: false,
        ..bare.clone()
    };
    Record { purpose: Purpose::ABORT, source: from, target: to, bare: Some(bare), ..record.clone() }
}
