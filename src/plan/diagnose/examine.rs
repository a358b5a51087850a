//! Finds out what is the matter with one machine. Its phase alone never says.

use std::collections::BTreeSet;
use std::time::Duration;

use super::silence::{LONGEST_SILENCE, PATIENCE, has_lost_its_controller, last_sign_of_life, quick_step_due};
use super::symptom::Symptom;
use crate::model::objects::machine::deletion::DeletionStep;
use crate::model::objects::{Machine, keys};
use crate::model::pool::PoolView;
use crate::model::values::Time;
use crate::plan::pod_rules::{Obstacle, obstacles};
use crate::plan::run::{ClassFault, Surroundings};

const LONGEST_QUOTE: usize = 400;

pub struct Examiner<'a> {
    around: Surroundings<'a>,
    now: Time,
    /// How long the machine controller may stay silent before it is doubted.
    patience: Duration,
    last_sign_of_life: Time,
}

impl<'a> Examiner<'a> {
    pub fn new(view: &PoolView, around: Surroundings<'a>, overdue: bool, now: Time) -> Self {
        let patience = if overdue { PATIENCE } else { LONGEST_SILENCE };
        Self { around, now, patience, last_sign_of_life: last_sign_of_life(view) }
    }

    /// What is the matter with a machine that is not healthy.
    pub fn symptom(&self, machine: &Machine) -> Symptom {
        if let Some(fault) = self.class_fault(machine) {
            return Symptom::Class(fault);
        }
        if self.is_unattended(machine) {
            return Symptom::Unattended;
        }
        match machine.deletion_step() {
            Some(step) => self.while_deleted(machine, step),
            None => self.before_deletion(machine),
        }
    }

    /// Without its class the controller does nothing for a Machine, and without the Secret it creates none.
    fn class_fault(&self, machine: &Machine) -> Option<String> {
        let class = &machine.class;
        match self.around.class_faults?.get(class)? {
            ClassFault::Missing => Some(format!("the MachineClass {class} does not exist")),
            ClassFault::SecretMissing(secret) if machine.phase.is_empty() && machine.meta.deleted.is_none() => {
                Some(format!("the Secret {secret} of the MachineClass {class} does not exist"))
            }
            ClassFault::SecretMissing(_) => None,
        }
    }

    /// A controller that has just reported on another machine is busy, not down.
    fn is_unattended(&self, machine: &Machine) -> bool {
        let silent_since = quick_step_due(machine, self.around).map(|due| due.max(self.last_sign_of_life));
        silent_since.is_some_and(|since| self.now.since(since) >= self.patience)
            || has_lost_its_controller(machine, self.around)
    }

    fn before_deletion(&self, machine: &Machine) -> Symptom {
        let operation = &machine.operation;
        match machine.phase.as_str() {
            _ if machine.preserved_until.is_some() => Symptom::Preserved,
            "InPlaceUpdateFailed" => Symptom::UpdateFailed(quote(machine)),
            "InPlaceUpdating" | "InPlaceUpdateSuccessful" => Symptom::Updating,
            "CrashLoopBackOff" => Symptom::CreationRefused(quote(machine)),
            "Failed" if operation.description.contains("failed to join") => self.while_joining(machine),
            "Failed" if operation.kind == "Create" => Symptom::CreationRefused(quote(machine)),
            "Failed" | "Unknown" => Symptom::Unhealthy(illness(machine)),
            "" | "Pending" if operation.has_failed() => Symptom::CreationRefused(quote(machine)),
            "Pending" => self.while_joining(machine),
            "" if machine.meta.finalizers.is_empty() => Symptom::NotTakenUp,
            "" if machine.provider_id.is_empty() && self.now.since(machine.meta.created) >= self.patience => {
                Symptom::NotCreated
            }
            "" => Symptom::Booting,
            phase => Symptom::UnknownPhase(phase.to_owned()),
        }
    }

    fn while_joining(&self, machine: &Machine) -> Symptom {
        let node = self.around.node_of(machine);
        if !machine.ailments.is_empty() {
            return Symptom::NodeNotReady(illness(machine));
        }
        match (node, machine.has_joined) {
            (Some(node), true) if node.has_taint(keys::CRITICAL_COMPONENTS) => Symptom::CriticalComponents,
            // That taint is all that keeps a Machine pending whose Node is healthy.
            (None, true) => Symptom::ProbablyCriticalComponents,
            (Some(_), _) => Symptom::NodeNotReady(String::new()),
            (None, false) => Symptom::NotJoined,
        }
    }

    fn while_deleted(&self, machine: &Machine, step: DeletionStep) -> Symptom {
        let has_failed = machine.operation.has_failed();
        match step {
            DeletionStep::NotBegun => Symptom::NotTakenUp,
            DeletionStep::FindVm | DeletionStep::DeleteVm if has_failed => Symptom::DeletionRefused(quote(machine)),
            DeletionStep::DeleteNode if has_failed => Symptom::NodeDeletionFailed(quote(machine)),
            DeletionStep::DetachVolumes => Symptom::Deleting("MCM waits for the volumes to detach"),
            DeletionStep::DeleteVm => Symptom::Deleting("the provider is deleting the VM"),
            DeletionStep::DeleteNode | DeletionStep::Finish => Symptom::Deleting("the VM is gone"),
            _ if machine.has_nothing_to_drain() && !has_failed => Symptom::Deleting("there is no Node to drain"),
            DeletionStep::FindVm | DeletionStep::Drain | DeletionStep::Other => self.while_draining(machine),
        }
    }

    fn while_draining(&self, machine: &Machine) -> Symptom {
        let is_forced = machine.forced_at().is_some_and(|forced| forced <= self.now);
        let pods_and_node = self.around.pods.last_seen().zip(machine.node()).filter(|_| !is_forced);
        let (mut blocking, mut waiting) = (BTreeSet::new(), BTreeSet::new());
        if let Some((pods, node)) = pods_and_node {
            let with_obstacles = |pod| obstacles(pods, pod, self.now).map(move |obstacle| (pod, obstacle));
            for (pod, obstacle) in pods.to_move(node).flat_map(with_obstacles) {
                blocking.extend(obstacle.blocking_budgets(pods, pod, self.now));
                if let Obstacle::BudgetSpent(budget) = obstacle {
                    waiting.insert(budget);
                }
            }
        }
        let [blocking, waiting] = [blocking, waiting].map(|budgets| Vec::from_iter(budgets).join(", "));
        if !blocking.is_empty() {
            Symptom::DrainBlocked(format!("PodDisruptionBudget {blocking} allows no disruption"))
        } else if machine.operation.has_failed() {
            Symptom::DrainBlocked(quote(machine))
        } else if !waiting.is_empty() {
            Symptom::Draining(format!("PodDisruptionBudget {waiting} waits for a Pod to become ready"))
        } else {
            Symptom::Draining(String::new())
        }
    }
}

fn illness(machine: &Machine) -> String {
    // The conditions on a Machine whose Node has vanished are the last that the Node had.
    if machine.ailments.is_empty() || machine.operation.description.starts_with("Node object went missing") {
        return quote(machine);
    }
    machine.ailments.chars().take(LONGEST_QUOTE).collect()
}

/// The controller's own words, less its dump of all conditions, and less the machine's name so that like cases group.
fn quote(machine: &Machine) -> String {
    let words = machine.operation_in_words();
    let dump_begins = words.find("Node conditions:").or_else(|| words.find("Node Conditions:"));
    let words = words[..dump_begins.unwrap_or(words.len())].trim_end();
    words.replace(machine.name(), "…").chars().take(LONGEST_QUOTE).collect()
}
