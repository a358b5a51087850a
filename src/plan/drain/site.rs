//! What every step of the drains looks at.

use std::collections::BTreeSet;

use crate::model::objects::machine::Machine;
use crate::model::pods::index::Pods;
use crate::model::pods::pod::Pod;
use crate::model::pool::snapshot::Snapshot;
use crate::model::pool::view::SetView;
use crate::plan::capacity::{resize, victims};
use crate::plan::run::drain_memory::{Drain, DrainMemory};
use crate::plan::run::memory::Memory;
use crate::plan::run::recovery::Recovery;
use crate::plan::run::rollout::Rollout;
use crate::plan::run::rules::DrainRules;

pub struct Site<'a> {
    pub rollout: &'a Rollout<'a>,
    pub rules: DrainRules,
    pub nodes: &'a Snapshot,
    pub pods: &'a Pods,
    /// The old machines that are being drained or kept, each with its set.
    pub withdrawn: Vec<(SetView<'a>, &'a Machine)>,
}

impl<'a> Site<'a> {
    pub fn new(rollout: &'a Rollout<'a>, rules: DrainRules) -> Option<Self> {
        let (nodes, pods) = rollout.surroundings.nodes.current().zip(rollout.surroundings.pods.current())?;
        Some(Self { rollout, rules, nodes, pods, withdrawn: rollout.view.withdrawn().collect() })
    }

    pub fn recovery<'b>(&'b self, memory: &'b Memory) -> Recovery<'b> {
        Recovery { record: self.rollout.record, pods: self.pods, memory: &memory.course.drains }
    }

    /// Keeps one entry for each withdrawn machine, whichever run withdrew it.
    pub fn note_drains(&self, memory: &mut DrainMemory) {
        let names: BTreeSet<&str> = self.withdrawn.iter().map(|(_, machine)| machine.name()).collect();
        memory.drains.retain(|name, _| names.contains(name.as_str()));
        for name in names {
            if !memory.drains.contains_key(name) {
                let drain = Drain { since: self.rollout.now, displaced: None, last_with_volumes: None };
                memory.drains.insert(name.to_owned(), drain);
            }
        }
        memory.refusals.retain(|pod, _| self.pods.get(pod).is_some());
        memory.tried_dead_pods.retain(|pod, _| self.pods.get(pod).is_some());
    }

    /// The Pods that have to leave the machine. A dead Node ends no Pod, so its machine goes straight to MCM.
    pub fn pods_to_move(&self, machine: &Machine) -> impl Iterator<Item = &'a Pod> + Clone + use<'a> {
        let live_node = self.nodes.node_of(machine).filter(|node| node.is_ready);
        let pods = self.pods;
        live_node.into_iter().flat_map(move |node| pods.to_move(&node.meta.name))
    }

    /// Whether an empty machine would go without any Pod having tried the new class.
    pub fn needs_evidence(&self, memory: &Memory) -> bool {
        memory.course.drains.proven_workloads.is_empty() && !self.rollout.record.is_abort()
    }

    /// Whether the machine has a Pod whose move would show if the new class works.
    pub fn could_give_evidence(&self, machine: &Machine) -> bool {
        self.pods_to_move(machine).any(|pod| pod.is_ready() && pod.replica_of().is_some())
    }

    /// Whether nothing new can boot, and the pool stays below its size, until a drained machine has gone.
    pub fn has_no_room(&self) -> bool {
        self.is_stuck_at_ceiling() && victims::serving(self.rollout).all < self.rollout.desired()
    }

    /// Whether the canary cannot boot until a drained machine has gone, which would otherwise wait for that canary.
    pub fn leaves_canary_no_room(&self) -> bool {
        self.rollout.rules.canary.is_some() && self.is_stuck_at_ceiling()
    }

    fn is_stuck_at_ceiling(&self) -> bool {
        let rollout = self.rollout;
        let Some(target) = rollout.view.target else { return false };
        let wants_more = target.set.replicas < rollout.rules.canary.unwrap_or(rollout.desired());
        let is_booting = target.healthy() < target.set.replicas;
        let is_being_freed = rollout.view.sets.iter().any(|set| set.doomed() + set.leaving() > 0);
        wants_more && !is_booting && !is_being_freed && resize::room(rollout, true) == 0
    }
}
