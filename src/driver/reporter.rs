//! What the driver tells whoever is watching.

use std::time::Duration;

use crate::model::event::{Event, Finding};
use crate::model::pool::{Counts, PoolId};
use crate::model::values::Bounds;
use crate::plan::diagnose::Reason;

/// Where events go. The report layer turns them into bars, lines or JSON.
pub trait Reporter {
    fn event(&self, pool: Option<&PoolId>, event: Event);

    /// An event that is about a namespace, and about no one pool of it.
    fn namespace_event(&self, _namespace: &str, event: Event) {
        self.event(None, event);
    }

    /// What preflight has found in the pools of one namespace, of which it has examined `pool_count`.
    fn findings(&self, findings: Vec<(PoolId, Finding)>, _pool_count: usize) {
        for (pool, finding) in findings {
            self.event(Some(&pool), Event::Finding(finding));
        }
    }

    /// Called every [`Self::heartbeat`] while a pool is waited for.
    fn progress(&self, pool: &PoolId, progress: Progress);

    fn heartbeat(&self) -> Duration;

    /// A rollout has its Nodes in a cluster that this command does not name, so suggested commands have to ask for it.
    fn ask_for_node_cluster(&self) {}

    /// Called as each wait begins, with its reason if the run waits by choice and not for the cluster.
    fn waiting(&self, _by_choice: Option<&str>) {}
}

#[derive(Clone)]
pub struct Progress {
    pub counts: Counts,
    pub bounds: Bounds,
    pub subject: Awaited,
    /// The same in words.
    pub awaited: String,
    /// What one of the drains is moving and what holds it up, unless `awaited` says that.
    pub drain: Option<String>,
    /// Something has gone wrong that is worth a line at once.
    pub is_trouble: bool,
    pub time_left: Option<Duration>,
    /// A guard may stand by for days, so its reason is said once and not repeated.
    pub is_standing_by: bool,
}

/// What tells one wait from another. Its words change as it lasts.
#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    /// With the names of the machines that it is about.
    Cause(Reason, Vec<String>),
    Choice(String),
}
