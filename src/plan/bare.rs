//! The two ends of a bare set's rollout: creating the successor, and cleaning up.

use serde_json::{Value, json};

use super::hold::{self, with_record};
use super::memory::Memory;
use super::narrow::narrow;
use super::priority::restore_priorities;
use super::release::close;
use super::successor::labelled;
use super::{Closing, Next, Run, rename, storage};
use crate::model::edit::{Edit, set_entry};
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::workload::{Set, Workload};
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::stored::history::{History, Revision};
use crate::model::stored::record::{Bare, Cleanup, Purpose, UnknownFields};

/// The next chore that has to come before any scaling.
pub fn prepare(run: &Run, memory: &mut Memory) -> Option<Next> {
    let bare = run.view.bare()?;
    if let (Some(source), Some(label)) = (run.view.old_sets().next(), &bare.source.label)
        && !source.set.selector.mentions(&bare.label_key)
    {
        return Some(narrow(run.view, source, &bare.label_key, label));
    }
    let Some(target) = run.view.target else { return Some(create_target(run, memory, bare)) };
    if target.set.meta.deleted.is_some() {
        // An abort came as the clean-up was deleting this set. It is created anew once it has gone.
        return Some(Next::IDLE);
    }
    // The record lives on the set that will outlast the other.
    let moved = std::ptr::eq(run.view.head, &target.set.0);
    if moved { None } else { with_record(run.view, target.set, run.record).request().map(Next::quietly) }
}

/// A set like `model`, under another name, that carries the record.
pub fn copy_of(run: &Run, model: &Workload, name: &str) -> Value {
    let (mut labels, mut annotations) = (model.meta.labels.clone(), model.meta.annotations.clone());
    labels.remove(keys::FREEZE);
    annotations.retain(|key, _| keys::is_copied(key));
    annotations.insert(keys::FENCE.to_owned(), run.goal.run.clone());
    annotations.extend(hold::stored(run.view, run.record).into_iter().map(|(key, value)| (key.to_owned(), value)));
    json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}, "spec": model.spec()})
}

fn create_target(run: &Run, memory: &mut Memory, bare: &Bare) -> Next {
    let (side, key) = (&bare.target, &bare.label_key);
    if run.view.snapshot.sets.contains_key(&side.name) {
        memory.stop_for(Problem::new(format!("someone else has created a set named {}", side.name)));
        return Next::IDLE;
    }
    let mut set = copy_of(run, run.view.head, &side.name);
    if !side.extras.is_null() {
        json_patch::merge(&mut set, &side.extras);
    }
    let (selector, template) = labelled(side, key, &run.record.target.template);
    set["spec"]["selector"] = selector;
    set["spec"]["template"] = json!(template);
    set["spec"]["replicas"] = json!(0);
    set_entry(&mut set, "labels", key, side.label.as_deref());
    set_entry(&mut set, "annotations", keys::CHANGE_CAUSE, run.record.target.change_cause.as_deref());
    memory.course.created_target = true;
    Next::quietly(Request::create(Kind::Set, run.view.namespace(), set))
}

/// Removes all that a rollout puts on a bare set, except its history.
pub fn scrubbed(set: &Set) -> Edit<'_> {
    let ours = [keys::RECORD, keys::FENCE, keys::DESIRED_REPLICAS, keys::MAX_REPLICAS];
    ours.into_iter().fold(Edit::new(set), |edit, key| edit.annotate(key, None))
}

pub fn clean_up(run: &Run, memory: &mut Memory) -> Next {
    let Some(bare) = run.view.bare() else { return Next::IDLE };
    if let Some(next) = close(memory, Closing::Complete).or_else(|| restore_priorities(run.view)) {
        return next;
    }
    if !bare.cleaning {
        // A scale that got in since the end was confirmed is rolled out first.
        if run.view.target.is_none_or(|target| target.set.replicas != bare.target.size) {
            memory.ending = None;
            return Next::Refresh;
        }
        let mut record = run.record.clone();
        record.bare = Some(Bare { cleaning: true, ..bare.clone() });
        return Next::edit(with_record(run.view, run.view.head, &record));
    }
    let cleanup = run.record.options.cleanup;
    if let Some(old) = run.view.old_sets().next() {
        let name = old.set.name();
        let keep = cleanup == Some(Cleanup::Preserve) || !old.is_empty() && cleanup != Some(Cleanup::Rename);
        if keep {
            if let Some(request) = scrubbed(old.set).request() {
                return Next::quietly(request);
            }
        } else if old.set.meta.deleted.is_none() && old.is_empty() && old.set.is_observed() {
            return Next::step(
                Request::delete(Kind::Set, &old.set.meta, "Background"),
                format!("deleted the empty set {name}"),
            );
        } else {
            return Next::IDLE;
        }
    }
    if cleanup == Some(Cleanup::Rename) && bare.source.name != bare.target.name {
        return rename::next(run, memory, bare);
    }
    let Some(target) = run.view.target else { return Next::IDLE };
    Next::edit(conclude(run, bare, target.set))
}

/// The last write: the surviving set drops the record and gains a revision.
pub fn conclude<'a>(run: &Run, bare: &Bare, survivor: &'a Set) -> Edit<'a> {
    let record = run.record;
    let edit = scrubbed(survivor).annotate(keys::CHANGE_CAUSE, record.target.change_cause.as_deref());
    let Ok(mut history) = History::stored(survivor) else { return edit };
    history.push(Revision {
        revision: 0,
        machine_set: survivor.name().to_owned(),
        created: run.now,
        template: record.target.template.clone(),
        change_cause: record.target.change_cause.clone(),
        rollback: matches!(record.purpose, Purpose::Abort | Purpose::Rollback),
        earlier: Vec::new(),
        given_up: false,
        unknown: UnknownFields::new(),
    });
    if bare.source.name != survivor.name() && !record.is_abort() {
        history.predecessor = Some(bare.source.name.clone());
    }
    history.label_key = Some(bare.label_key.clone()).filter(|key| key != keys::HASH);
    edit.annotate(keys::HISTORY, Some(&history.encode_within(storage::room_for_history(&survivor.meta, record))))
}
