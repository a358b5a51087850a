//! What `scale` decides: by which writes a pool is resized, and when it has its new size.

pub mod shrink;

use serde_json::json;

use crate::model::event::{Outcome, Verdict};
use crate::model::objects::Kind;
use crate::model::pool::{PoolView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::stored::record::Record;
use crate::plan::admit::check_stored_data;
use crate::plan::goal::Resize;
use crate::plan::life_cycle::stopped::is_stopped;
use crate::plan::run::{Rules, storage};
use crate::plan::strategy;

/// Whether the pool's rollout has stopped in a shape whose sets `scale` resizes itself.
pub fn is_resized_by_scale(view: &PoolView) -> bool {
    let rules = Rules::new(view, view.record);
    is_stopped(view) && rules.is_ok_and(|rules| strategy::of(&rules).runs_both_classes())
}

impl Resize {
    /// Whether `scale` has to take hold and resize the sets itself.
    ///
    /// A paused controller would give the growth to an unproven class, and cut an excess without looking at any
    /// machine's health. A pool that is held, or bare, follows nothing.
    pub fn needs_hold(&self, view: &PoolView) -> bool {
        let Ok(rules) = Rules::new(view, view.record) else { return false };
        if !is_resized_by_scale(view) || check_stored_data(view).is_err() {
            return false;
        }
        let is_unfinished = view.record.is_some_and(Record::is_reopened);
        let most = if rules.bounds.desired == 0 { 0 } else { rules.bounds.ceiling };
        let sets_fit = (rules.bounds.desired..=most).contains(&view.replicas());
        view.desired() != self.replicas || is_unfinished || !sets_fit
    }

    /// The one write that any other pool needs, unless it has its size.
    pub fn request(&self, view: &PoolView) -> Option<Request> {
        if view.desired() == self.replicas {
            return None;
        }
        if let Some(mut record) = view.record.filter(|record| record.bare.is_some()).cloned() {
            record.bare.as_mut()?.resize(self.replicas);
            return storage::with_record(view, &record).request();
        }
        // A rollout that began or stopped just now could make this the wrong write.
        let guarded = self.current_replicas.is_some()
            || self.resource_version.is_some()
            || view.head.kind == Kind::Set
            || view.state() == State::Held;
        let merge = if guarded { Request::merge_if_unchanged } else { Request::merge };
        Some(merge(view.head.kind, &view.head.meta, json!({"spec": {"replicas": self.replicas}})).to("scale"))
    }

    /// How `--wait` ends, once it does. `scaled` is the outcome of the write.
    pub fn reached(&self, view: &PoolView, scaled: &Outcome) -> Option<Outcome> {
        let counts = view.counts();
        if counts.desired != self.replicas {
            let message = format!("someone has scaled {} to {} meanwhile", view.id, counts.desired);
            return Some(Outcome::of(Verdict::Superseded, Problem::new(message).exit(Exit::Overruled)));
        }
        let observed = view.is_observed() && view.sets.iter().all(|set| set.doomed() == 0);
        // A stopped rollout with two sets in use keeps its canary on top.
        let keeps_surge = is_stopped(view) && view.sets_in_use() > 1;
        let surge = if keeps_surge { view.replicas().saturating_sub(self.replicas) } else { 0 };
        let size = self.replicas.saturating_add(surge);
        let more = if surge > 0 { format!(", and {surge} more that the paused rollout keeps") } else { String::new() };
        (observed && counts.available == size && counts.total() == size)
            .then(|| Outcome { message: format!("{}, all available{more}", scaled.message), ..scaled.clone() })
    }
}
