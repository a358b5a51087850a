//! What a command asks for: a goal for each pool, and how to go about them.

use crate::cluster::Mirror;
use crate::manifest::Manifest;
use crate::model::pool::PoolId;
use crate::model::stored::record::Record;
use crate::plan::goal::{Goal, Intent};

/// One pool, and what is to become of it.
pub struct Job {
    pub id: PoolId,
    pub goal: Goal,
    /// The set that the command named, if a finished rollout has put this one in its place.
    pub replaced: Option<PoolId>,
}

impl Job {
    pub fn new(id: PoolId, goal: &Goal) -> Self {
        Self { id, goal: goal.clone(), replaced: None }
    }

    pub fn for_each(ids: Vec<PoolId>, goal: &Goal) -> Vec<Self> {
        ids.into_iter().map(|id| Self::new(id, goal)).collect()
    }

    /// The name that the pool's Lease goes by.
    pub(super) fn identity(&self, pools: &Mirror) -> PoolId {
        match &self.replaced {
            Some(replaced) => replaced.clone(),
            None => pools.view(&self.id, |view| view.identity()).unwrap_or_else(|| self.id.clone()),
        }
    }

    pub(super) fn pauses_only_if_abandoned(&self) -> bool {
        matches!(self.goal.intent, Intent::Pause { stale: true })
    }
}

#[derive(Default)]
pub struct Order {
    pub jobs: Vec<Job>,
    /// MachineClasses to create first.
    pub classes: Vec<Manifest>,

    /// How many pools may be in progress at once.
    pub parallel: usize,
    pub dry_run: bool,
    /// Whether to end with a summary even if there is one pool or none.
    pub summarise: bool,
}

impl Order {
    /// `pause --stale` mends what it can, whatever is wrong with another pool. Every other command stops.
    pub(super) fn stops_at_first_failure(&self) -> bool {
        !self.jobs.iter().all(Job::pauses_only_if_abandoned)
    }
}

/// A pool that is about to be held.
pub struct Candidate<'a> {
    pub id: &'a PoolId,
    pub goal: &'a Goal,
    pub record: &'a Record,
}

impl Candidate<'_> {
    /// False for a pause or a release, which replace no machine.
    pub(super) fn rolls(&self) -> bool {
        self.goal.intent.rolls()
    }
}
