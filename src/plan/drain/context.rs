//! What every step of the drains looks at.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::room::Room;
use crate::model::objects::Machine;
use crate::model::pods::{Pod, Pods, Role};
use crate::model::pool::{SetView, Snapshot};
use crate::model::values::Time;
use crate::plan::forecast::{NewNode, Question};
use crate::plan::ledger::Ledger;
use crate::plan::pod_rules::{Occupants, gravest_obstacle};
use crate::plan::run::{Drain, DrainMemory, DrainRules, Memory, Rollout};

pub struct Context<'a> {
    pub rollout: &'a Rollout<'a>,
    pub rules: DrainRules,
    pub nodes: &'a Snapshot,
    pub pods: &'a Pods,
    pub ledger: &'a Ledger<'a>,
    /// The old machines that are being drained or kept, each with its set.
    pub withdrawn: Vec<(SetView<'a>, &'a Machine)>,
    pub room: Room,
    new_node: OnceCell<NewNode>,
}

impl<'a> Context<'a> {
    pub fn new(rollout: &'a Rollout<'a>, rules: DrainRules) -> Option<Self> {
        let (nodes, pods) = rollout.surroundings.current()?;
        let ledger = rollout.ledger?;
        let (withdrawn, room) = (rollout.view.withdrawn().collect(), Room::of(rollout, ledger));
        Some(Self { rollout, rules, nodes, pods, ledger, withdrawn, room, new_node: OnceCell::new() })
    }

    pub fn question(&self) -> Question<'a> {
        let Rollout { view, record, now, .. } = *self.rollout;
        Question { view, record: Some(record), class: &Value::Null, nodes: self.nodes, pods: self.pods, now }
    }

    /// What an empty Node of the target is like.
    pub fn new_node(&self) -> &NewNode {
        self.new_node.get_or_init(|| NewNode::of(&self.question()))
    }

    pub fn occupants(&self, machine: &Machine) -> Occupants<'a> {
        Occupants::of(machine, self.nodes, self.pods, self.rollout.now)
    }

    /// The Pods that the drain of a withdrawn machine still waits for.
    ///
    /// An operator that puts its Pod back on the cordoned Node keeps one there, as a DaemonSet does. That Pod stays.
    pub fn pods_left(&self, memory: &Memory, machine: &Machine) -> Vec<&'a Pod> {
        let drain = memory.course.drains.drains.get(machine.name());
        let belongs_to_node = |pod: &Pod| {
            matches!(pod.shape.role, Role::Operated(_))
                && drain.is_some_and(|drain| drain.is_latecomer(pod))
                && gravest_obstacle(self.pods, pod, self.rollout.now).is_none()
        };
        self.occupants(machine).to_move().filter(|pod| !belongs_to_node(pod)).collect()
    }

    pub fn is_emptied(&self, memory: &Memory, machine: &Machine) -> bool {
        self.pods_left(memory, machine).is_empty() && self.occupants(machine).local_claim().is_none()
    }

    /// Keeps one entry for each withdrawn machine, whichever run withdrew it, and brings it up to date.
    pub fn note_drains(&self, memory: &mut DrainMemory) {
        let now = self.rollout.now;
        let names: BTreeSet<&str> = self.withdrawn.iter().map(|(_, machine)| machine.name()).collect();
        memory.drains.retain(|name, _| names.contains(name.as_str()));
        for (_, machine) in &self.withdrawn {
            let occupants = self.occupants(machine);
            let drain = memory.drains.entry(machine.name().to_owned()).or_insert_with(|| Drain::beginning(now, None));
            let awaits_recovery = occupants.to_move().filter_map(Pod::replica_of).any(|id| self.ledger.is_short(id));
            let is_being_replaced = |pod: &Pod| pod.is_out() && !memory.refusals.contains_key(pod.name());
            let awaits_recovery = awaits_recovery || occupants.to_move().any(is_being_replaced);
            let is_idle = !awaits_recovery && self.owed_time(machine).is_none();
            drain.idle_since = drain.idle_since.or(Some(now)).filter(|_| is_idle);
            let latecomers: Vec<&Pod> = occupants.to_move().filter(|pod| drain.is_latecomer(pod)).collect();
            drain.latecomers.extend(latecomers.iter().map(|pod| pod.meta.uid.clone()));
        }
        memory.refusals.retain(|pod, _| self.pods.get(pod).is_some());
        memory.tried_dead_pods.retain(|pod, _| self.pods.get(pod).is_some());
    }

    /// What the drain has to sit out with no clock running, and until when.
    pub fn owed_time(&self, machine: &Machine) -> Option<(String, Time)> {
        let occupants = self.occupants(machine);
        if let Some(until) = occupants.falters_until().filter(|_| occupants.to_move().next().is_some()) {
            return Some((format!("the Node of {} to be Ready again, or to count as dead", machine.name()), until));
        }
        let ending = occupants.to_move().filter_map(|pod| Some((pod.due_to_end()?, pod.name())));
        let (until, pod) = ending.filter(|(until, _)| *until > self.rollout.now).max()?;
        Some((format!("{pod} to end within its grace period"), until))
    }

    /// Whether an empty machine would go without any Pod having tried the new class.
    pub fn needs_evidence(&self) -> bool {
        self.pods.has_workloads() && !self.ledger.has_evidence() && !self.rollout.record.is_abort()
    }

    /// Whether the machine has a Pod whose move would show if the new class works.
    pub fn could_give_evidence(&self, machine: &Machine) -> bool {
        self.occupants(machine).to_move().any(|pod| pod.is_ready() && pod.replica_of().is_some())
    }
}
