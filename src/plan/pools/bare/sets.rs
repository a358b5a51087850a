//! What a rollout puts on a bare pool's sets, and what it leaves there.

use serde_json::{Value, json};

use crate::model::edit::Edit;
use crate::model::objects::{PoolObject, Set, keys};
use crate::model::pool::PoolView;
use crate::model::stored::history::{History, Revision};
use crate::model::stored::record::Bare;
use crate::plan::run::{Rollout, storage};

pub fn alive<'a>(view: &PoolView<'a>) -> impl Iterator<Item = &'a Set> {
    view.sets.iter().map(|view| view.set).filter(|set| set.meta.deleted.is_none())
}

/// A set like `model`, under another name, that carries the record and the fence.
pub fn copy_of(rollout: &Rollout, model: &PoolObject, name: &str) -> Value {
    let mut labels = model.meta.labels.clone();
    labels.remove(keys::FREEZE);
    let mut annotations = model.meta.annotations.clone();
    annotations.retain(|key, _| keys::is_copied(key) || key == keys::LOCK);
    annotations.insert(keys::FENCE.to_owned(), rollout.goal.run.clone());
    for (key, value) in storage::annotations(rollout.view, rollout.record) {
        annotations.insert(key.to_owned(), value);
    }
    json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}, "spec": model.spec()})
}

/// Removes all that a rollout puts on a bare set, except its history.
pub fn scrubbed(set: &Set) -> Edit<'_> {
    let ours = [keys::RECORD, keys::FENCE, keys::DESIRED_REPLICAS, keys::MAX_REPLICAS];
    ours.into_iter().fold(Edit::new(set), |edit, key| edit.annotate(key, None))
}

/// The last write: the surviving set drops the record and gains a revision.
pub fn concluded<'a>(rollout: &Rollout, bare: &Bare, survivor: &'a Set) -> Edit<'a> {
    let record = rollout.record;
    let edit = scrubbed(survivor).annotate(keys::CHANGE_CAUSE, record.target.change_cause.as_deref());
    let Ok(mut history) = History::stored(survivor) else { return edit };
    history.push(Revision {
        revision: 0,
        machine_set: survivor.name().to_owned(),
        created: rollout.now,
        template: record.target.template.clone(),
        change_cause: record.target.change_cause.clone(),
        rollback: record.goes_back(),
        earlier: Vec::new(),
        given_up: false,
    });
    if bare.source.name != survivor.name() && !record.is_abort() {
        history.predecessor = Some(bare.source.name.clone());
    }
    history.label_key = Some(bare.label_key.clone()).filter(|key| key != keys::HASH);
    edit.annotate(keys::HISTORY, Some(&history.encode_within(storage::room_for_history(&survivor.meta, record))))
}
