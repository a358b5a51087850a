//! What `scale` decides: whether a pool may be resized, by which writes, and when it has its new size.

use serde_json::json;

use super::admit::{check_stored_data, refuse_if_managed};
use super::hold::write_record;
use crate::model::event::{Outcome, Verdict};
use crate::model::kind::Kind;
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::view::{PoolView, State};
use crate::model::workload::Workload;

pub struct Resize {
    pub replicas: u32,
    /// kubectl's two preconditions.
    pub current_replicas: Option<u32>,
    pub resource_version: Option<String>,
    pub allow_managed: bool,
}

impl Resize {
    /// Refuses a pool that does not meet the preconditions, or may not be scaled.
    pub fn check(&self, view: &PoolView) -> Result<(), Problem> {
        let (id, desired, version) = (view.id, view.desired(), view.head.meta.version.to_string());
        if view.deployment.is_none() {
            check_stored_data(view)?;
        }
        if let Some(expected) = self.current_replicas.filter(|expected| *expected != desired) {
            return Err(Problem::new(format!("{id} has {desired} replicas, not the {expected} of --current-replicas")));
        }
        if let Some(expected) = self.resource_version.as_ref().filter(|expected| **expected != version) {
            return Err(Problem::new(format!(
                "{id} has the resource version {version}, not the {expected} of --resource-version"
            )));
        }
        if view.head.meta.deleted.is_some() {
            return Err(Problem::new(format!("{id} is being deleted")));
        }
        if view.bare().is_some_and(|bare| bare.cleaning) {
            return Err(Problem::new(format!("the rollout of {id} is cleaning up"))
                .hint(format!("try again in a moment; if the run has died, `mcmctl resume {id}` ends it")));
        }
        if desired == self.replicas { Ok(()) } else { refuse_if_managed(view, self.allow_managed, "a scale") }
    }

    /// The next write, if the pool needs one.
    pub fn request(&self, view: &PoolView) -> Option<Request> {
        let resize = |object: &Workload, replicas: u32, guarded: bool| {
            let merge = if guarded { Request::merge_if_unchanged } else { Request::merge };
            (object.replicas != replicas)
                .then(|| merge(object.kind, &object.meta, json!({"spec": {"replicas": replicas}})).to("scale"))
        };
        let Some(mut record) = view.record.filter(|record| record.bare.is_some()).cloned() else {
            // On a bare set, a rollout that began just now would make this the wrong write.
            let guarded =
                self.current_replicas.is_some() || self.resource_version.is_some() || view.head.kind == Kind::Set;
            return resize(view.head, self.replicas, guarded);
        };
        let size = &mut record.bare.as_mut()?.target.size;
        if std::mem::replace(size, self.replicas) != self.replicas {
            return write_record(view, &record);
        }
        // No run and no controller follows the size of a paused bare pool. The other set keeps its
        // healthy machines, and the trusted one makes up the rest.
        record.stop?;
        let (source, target) = (view.old_sets().next().filter(|source| source.set.replicas > 0), view.target);
        let (trusted, other) = if record.is_abort() || source.is_none() { (target, source) } else { (source, target) };
        let kept = other.map_or(0, |other| other.set.replicas.min(other.healthy()).min(self.replicas));
        other
            .and_then(|other| resize(other.set, kept, true))
            .or_else(|| resize(trusted?.set, self.replicas - kept, true))
    }

    /// How `--wait` ends, once it does. `scaled` is the outcome of the write.
    pub fn reached(&self, view: &PoolView, scaled: &Outcome) -> Option<Outcome> {
        let counts = view.counts();
        if counts.desired != self.replicas {
            let message = format!("someone has scaled {} to {} meanwhile", view.id, counts.desired);
            return Some(Outcome::of(Verdict::Superseded, Problem::new(message).exit(Exit::Overruled)));
        }
        let observed = view.is_observed() && view.sets.iter().all(|set| set.doomed() == 0);
        // With two sets in use, a paused controller keeps the surge that the rollout had reached.
        let paused = view.deployment.filter(|_| view.state() == State::Paused && view.sets_in_use() > 1);
        let surge = paused.and_then(|live| live.strategy().amount("maxSurge").ok());
        let surge = surge.map_or(0, |surge| surge.rounded_up(self.replicas));
        let size = self.replicas.saturating_add(surge);
        let more = if surge > 0 { format!(", and {surge} more that the paused rollout keeps") } else { String::new() };
        (observed && counts.available == size && counts.total() == size)
            .then(|| Outcome { message: format!("{}, all available{more}", scaled.message), ..scaled.clone() })
    }
}
