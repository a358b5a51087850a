//! Moves the Machines of a finished rollout to a set of the pool's old name, without replacing one.
//!
//! Deleting a set deletes its Machines even with orphan propagation, and two live sets would each replace what the
//! other holds. So both are made inert, by an empty class name, while the Machines move. The order is all.

use std::time::Duration;

use serde_json::json;

use super::bare::{conclude, copy_of};
use super::memory::{Memory, Timer};
use super::successor::derived_name;
use super::{Next, Run};
use crate::model::edit::Edit;
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::workload::Set;
use crate::model::pool::view::SetView;
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::stored::record::{Bare, BareSide, Purpose, Record};

/// How long the controller is given to end a reconcile of the set, and later to see the moved Machines.
const CATCH_UP: Duration = Duration::from_millis(500);

pub fn next(run: &Run, memory: &mut Memory, bare: &Bare) -> Next {
    match (run.view.target, run.view.destination) {
        (Some(from), Some(to)) => vacate(run, memory, from, to.set),
        (Some(from), None) => create_destination(run, memory, bare, from.set),
        (None, Some(to)) => match memory.wait(Timer::Rename, CATCH_UP, run.now) {
            Some(end) => Next::until(end),
            None => revive(run, bare, to.set),
        },
        (None, None) => Next::IDLE,
    }
}

fn create_destination(run: &Run, memory: &mut Memory, bare: &Bare, from: &Set) -> Next {
    let name = &bare.source.name;
    if run.view.snapshot.sets.contains_key(name) {
        memory.stop_for(Problem::new(format!("someone else has created a set named {name}")));
        return Next::IDLE;
    }
    let mut set = copy_of(run, from, name);
    set["spec"]["template"] = json!(from.template.with_class(""));
    let request = Request::create(Kind::Set, run.view.namespace(), set);
    Next::step(request, format!("renaming {} to {name}", from.name()))
}

fn vacate(run: &Run, memory: &mut Memory, SetView { set, members }: SetView, to: &Set) -> Next {
    if !set.is_inert() {
        return Next::edit(Edit::new(set).spec("template", set.template.with_class("")));
    }
    if !members.is_empty() {
        memory.course.vacated = false;
        let owner = to.meta.as_owner(Kind::Set);
        let moves = members.all().map(|machine| {
            let owners = machine.meta.owners_under(Some(owner.clone()));
            Request::merge_if_unchanged(Kind::Machine, &machine.meta, json!({"metadata": {"ownerReferences": owners}}))
        });
        // A reconcile that read the set before it was inert would replace the Machines that it sees leave.
        return memory
            .wait(Timer::Inert, CATCH_UP, run.now)
            .map_or_else(|| Next::WriteAll(moves.collect()), Next::until);
    }
    // Only a fresh list can show that the set owns no Machine.
    if !std::mem::replace(&mut memory.course.vacated, true) {
        return Next::Refresh;
    }
    // With nothing left to orphan, the `orphan` finalizer need not wait for a garbage collector.
    let is_ours = |finalizer: &&String| *finalizer == keys::FINALIZER || *finalizer == "orphan";
    if set.meta.finalizers.iter().any(|finalizer| is_ours(&finalizer)) {
        let others: Vec<&String> = set.meta.finalizers.iter().filter(|finalizer| !is_ours(finalizer)).collect();
        return Next::edit(Edit::new(set).metadata("finalizers", others));
    }
    if set.meta.deleted.is_none() { Next::quietly(Request::delete(Kind::Set, &set.meta, "Orphan")) } else { Next::IDLE }
}

fn revive(run: &Run, bare: &Bare, set: &Set) -> Next {
    let mut edit =
        conclude(run, bare, set).spec("template", set.template.with_class(run.record.target.template.class()));
    if bare.abort_asked {
        let record = way_back(run.record, bare, set).encode();
        edit = edit.annotate(keys::RECORD, Some(&record)).annotate(keys::FENCE, Some(&run.goal.run));
    }
    Next::edit(edit)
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
    Record { purpose: Purpose::Abort, source: from, target: to, bare: Some(bare), ..record.clone() }
}
