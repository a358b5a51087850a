//! Writes the record, and keeps what mcmctl stores within the 256 KiB that Kubernetes allows for an object's annotations.

use serde_json::json;

use crate::model::edit::Edit;
use crate::model::objects::{Meta, PoolObject, keys};
use crate::model::pool::PoolView;
use crate::model::problem::Problem;
use crate::model::stored::record::Record;
use crate::model::stored::replaced;
use crate::plan::goal::Goal;

const LIMIT: usize = 256 * 1024;
/// Room for what is added on the way: the text of a failure, the paused strategy, fences and revision numbers.
const RESERVE: usize = 8 * 1024;
/// A machine that passed the check takes up to ten digits and a comma.
const BYTES_PER_CHECKED_MACHINE: usize = 11;
const BYTES_PER_KEPT_MACHINE: usize = 20;

/// About this many displaced workloads fit the room that a rollout that drains reserves for them.
pub const MOST_WORKLOADS: usize = 4000;
const BYTES_PER_WORKLOAD: usize = 37;

/// Puts the record on the object that speaks for the pool.
pub fn with_record<'a>(view: &PoolView<'a>, record: &Record) -> Edit<'a> {
    with_record_on(view, view.head, record)
}

pub fn with_record_on<'a>(view: &PoolView, object: &'a PoolObject, record: &Record) -> Edit<'a> {
    annotations(view, record).into_iter().fold(Edit::new(object), |edit, (key, value)| edit.annotate(key, Some(&value)))
}

/// The annotations that hold the next copy of the record. A bare pool's history travels with it.
pub fn annotations(view: &PoolView, record: &Record) -> Vec<(&'static str, String)> {
    let mut record = record.clone();
    let Some(bare) = &mut record.bare else { return vec![(keys::RECORD, record.encode())] };
    bare.sequence += 1;
    let room = room_for_history(&view.head.meta, &record);
    let history = view.history().ok().map(|history| (keys::HISTORY, history.encode_within(room)));
    history.into_iter().chain([(keys::RECORD, record.encode())]).collect()
}

fn other_annotations(meta: &Meta) -> usize {
    let others = meta.annotations.iter().filter(|(key, _)| ![keys::RECORD, keys::HISTORY].contains(&key.as_str()));
    others.map(|(key, value)| key.len() + value.len()).sum()
}

/// The bytes that a bare set's history may take beside this record.
pub fn room_for_history(meta: &Meta, record: &Record) -> usize {
    LIMIT.saturating_sub(other_annotations(meta) + record.encode().len() + RESERVE)
}

/// Refuses a rollout whose record would outgrow the limit before it ends.
pub fn check_room(goal: &Goal, view: &PoolView, record: &Record, desired: u32) -> Result<(), Problem> {
    let mut needed = other_annotations(&view.head.meta) + record.encode().len();
    // What only stops or reverses a rollout must never be refused for the sake of a margin.
    if goal.intent.rolls() && !record.is_abort() {
        needed += RESERVE;
        if record.replacing.is_some() {
            needed += replaced::MOST_BYTES;
        }
        if record.options.keep_drained.is_some() {
            needed += (desired as usize).saturating_sub(record.kept.len()) * BYTES_PER_KEPT_MACHINE;
        }
        if record.options.drains() {
            needed += MOST_WORKLOADS.saturating_sub(record.displaced.len()) * BYTES_PER_WORKLOAD;
        }
    }
    if record.bare.is_some() {
        // The history keeps at least one revision.
        needed +=
            [&record.source, &record.target].map(|side| json!(side).to_string().len()).into_iter().max().unwrap_or(0);
    }
    let (id, kib) = (view.id, |bytes: usize| bytes.div_ceil(1024));
    if needed > LIMIT {
        let message =
            format!("the rollout of {id} needs {} KiB of annotations, and Kubernetes allows 256", kib(needed));
        return Err(Problem::new(message).hint(match record.replacing {
            Some(_) => "its record names every chosen machine; choose fewer at a time",
            None => "its record holds the old and the new template; make them or the pool's annotations smaller",
        }));
    }
    let most_checked = record.checked.len() + (LIMIT - needed) / BYTES_PER_CHECKED_MACHINE;
    if goal.intent.rolls() && record.options.check && desired as usize > most_checked {
        let message =
            format!("the record of {id} has room for {most_checked} checked machines, and the pool has {desired}");
        return Err(Problem::new(message).hint("leave --check out, or pass --skip-check if the rollout has begun"));
    }
    Ok(())
}
