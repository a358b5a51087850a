//! The revisions that a pool has had, and the one that it is going to.

use super::pool::PoolView;
use crate::model::objects::Template;
use crate::model::problem::Problem;
use crate::model::stored::history::{History, Revision};
use crate::model::stored::record::Record;

impl PoolView<'_> {
    /// The revision that a deployment has once its template is this one.
    pub fn revision_for(&self, template: &Template) -> u64 {
        let reused = self.set_with(template);
        let others = self.sets.iter().filter(|view| reused.is_none_or(|reused| !reused.is(**view)));
        let next = others.filter_map(|view| view.set.revision()).max().unwrap_or(0).saturating_add(1);
        reused.and_then(|view| view.set.revision()).unwrap_or(0).max(next)
    }

    /// The revision that the pool is on, or is being rolled to.
    pub fn revision(&self) -> u64 {
        if let Some(parked) = self.record.and_then(Record::parked_revision).filter(|_| self.is_parked_on_source()) {
            return parked;
        }
        match self.deployment {
            Some(deployment) => self.revision_for(&deployment.template),
            None => self.history().map_or(1, |history| history.number_for(&history.plain(self.template()))),
        }
    }

    /// A bare pool's history. During a rollout it ends with the source.
    pub fn history(&self) -> Result<History, Problem> {
        let head = &self.snapshot.sets[self.head.name()];
        if self.record.is_some() { History::stored(head) } else { History::of(head) }
    }

    /// Oldest first.
    pub fn revisions(&self) -> Result<Vec<Revision>, Problem> {
        if self.deployment.is_none() {
            return Ok(self.history()?.revisions);
        }
        let mut revisions: Vec<Revision> =
            self.sets.iter().filter_map(|view| Some(Revision::of(view.set, view.set.revision()?))).collect();
        revisions.sort_by_key(|entry| entry.revision);
        Ok(revisions)
    }
}
