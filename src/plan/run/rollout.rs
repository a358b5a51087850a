//! What one plan of a rollout reads. None of it changes during the plan.

use std::time::Duration;

use super::rules::Rules;
use super::surroundings::Surroundings;
use crate::model::objects::Machine;
use crate::model::pool::{PoolView, SetView};
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::closure::Closure;
use crate::plan::goal::Goal;
use crate::plan::ledger::Ledger;
use crate::plan::pod_rules::Occupants;

/// How long the controller is given to see our last writes. With a stale cache it would scale the wrong sets.
pub const CATCH_UP: Duration = Duration::from_millis(1100);

#[derive(Clone, Copy)]
pub struct Rollout<'a> {
    pub goal: &'a Goal,
    pub view: &'a PoolView<'a>,
    pub record: &'a Record,
    pub rules: Rules,
    pub surroundings: Surroundings<'a>,
    /// It is there if the rollout drains and the Pods are in sight.
    pub ledger: Option<&'a Ledger<'a>>,
    /// Why no step may begin now.
    pub closure: Option<&'a Closure>,
    pub now: Time,
    /// On the way back the class is proven already, so a machine that was healthy at this time waits for nothing.
    pub trusted_until: Option<Time>,
    pub has_failed: bool,
    /// A guard holds the pool, and replaces nothing for now.
    pub is_standing_by: bool,
}

impl<'a> Rollout<'a> {
    pub fn desired(&self) -> u32 {
        self.rules.bounds.desired
    }

    /// What is on the machine's Node, if that is in sight.
    pub fn occupants(&self, machine: &Machine) -> Option<Occupants<'a>> {
        let (nodes, pods) = self.surroundings.current()?;
        Some(Occupants::of(machine, nodes, pods, self.now))
    }

    /// The replicas of all the sets but the target.
    pub fn old_replicas(&self) -> u32 {
        self.view.old_sets().fold(0, |sum, old| sum.saturating_add(old.set.replicas))
    }

    /// The old set that the rollout came from, or else the newest that is in use.
    pub fn source(&self) -> Option<SetView<'a>> {
        let usable = self.view.old_sets().filter(|old| old.set.meta.deleted.is_none());
        let is_source = |old: &SetView| match &self.record.bare {
            Some(bare) => old.set.name() == bare.source.name,
            None => old.set.template.same_machines(&self.record.source.template),
        };
        usable.clone().find(is_source).or_else(|| usable.rev().find(|old| old.is_live()))
    }

    /// Whether going back would lead to this old set. The others, such as an overtaken canary, are the first to go.
    pub fn is_source(&self, old: SetView) -> bool {
        self.source().is_some_and(|source| source.is(old))
    }

    /// Whether this old set is the target of a rollout that was given up for the present one.
    pub fn has_overtaken(&self, old: SetView) -> bool {
        old.set.was_given_up() && !self.is_source(old)
    }

    /// Whether the controller has acted on the current spec of every set that it looks after.
    pub fn controller_has_caught_up(&self) -> bool {
        controller_has_caught_up(self.view) || self.has_been_empty_throughout()
    }

    /// The controller has nothing to do for such a pool, and Gardener does not run it in a hibernated shoot.
    fn has_been_empty_throughout(&self) -> bool {
        self.record.began_empty && self.desired() == 0 && self.view.sets.iter().all(|set| set.is_empty())
    }
}

pub fn controller_has_caught_up(view: &PoolView) -> bool {
    view.sets.iter().all(|SetView { set, .. }| set.is_observed() || set.is_inert() || set.meta.deleted.is_some())
}
