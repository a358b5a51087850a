//! What can be the matter with a machine, and the words for it.

use std::time::Duration;

use super::cause::{Cause, Reason};
use crate::model::objects::Machine;
use crate::model::objects::keys::CRITICAL_COMPONENTS;
use crate::model::problem::list_some;
use crate::model::values::Time;
use crate::model::values::duration::age;
use crate::plan::gates::node_template::Lag;

const NAMES_SHOWN: usize = 3;

/// Machines with equal symptoms share one cause. The strings give details, and may be empty.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    Class(String),
    /// The machine controller should have acted long ago.
    Unattended,
    /// It has not acted yet, and still has time to.
    NotTakenUp,
    CreationRefused(String),
    NotCreated,
    Booting,
    NotJoined,
    NodeNotReady(String),
    CriticalComponents,
    /// The same, when the Node cannot be read.
    ProbablyCriticalComponents,
    NodeTemplate(Lag),
    Unhealthy(String),
    Preserved,
    Updating,
    UpdateFailed(String),
    UnknownPhase(String),
    Draining(String),
    DrainBlocked(String),
    Deleting(&'static str),
    DeletionRefused(String),
    NodeDeletionFailed(String),
}

impl Symptom {
    pub fn cause(&self, group: &[&Machine], now: Time) -> Cause {
        let message = self.message(group, now).trim_end_matches([':', ' ']).to_owned();
        let machines = group.iter().map(|machine| machine.name().to_owned()).collect();
        Cause { reason: self.reason(), machines, message }
    }

    fn reason(&self) -> Reason {
        match self {
            Self::Class(_) => Reason::Class,
            Self::Unattended => Reason::MachineControllerDown,
            Self::NotTakenUp => Reason::MachineController,
            Self::CreationRefused(_) => Reason::Provider,
            Self::NotCreated => Reason::NotCreated,
            Self::Booting => Reason::Booting,
            Self::NotJoined => Reason::NotJoined,
            Self::NodeNotReady(_) => Reason::NodeNotReady,
            Self::CriticalComponents | Self::ProbablyCriticalComponents => Reason::CriticalComponents,
            Self::NodeTemplate(_) => Reason::NodeTemplate,
            Self::Unhealthy(_) => Reason::Unhealthy,
            Self::Preserved => Reason::Preserved,
            Self::Updating => Reason::Updating,
            Self::UpdateFailed(_) => Reason::UpdateFailed,
            Self::UnknownPhase(_) => Reason::UnknownPhase,
            Self::Draining(_) => Reason::Draining,
            Self::DrainBlocked(_) => Reason::DrainBlocked,
            Self::Deleting(_) => Reason::Deleting,
            Self::DeletionRefused(_) | Self::NodeDeletionFailed(_) => Reason::DeletionFailed,
        }
    }

    fn message(&self, group: &[&Machine], now: Time) -> String {
        let names = list_some(group.iter().map(|machine| machine.name()), NAMES_SHOWN);
        let (is, has, it) = if group.len() == 1 { ("is", "has", "it") } else { ("are", "have", "them") };
        let began = group.iter().map(|machine| machine.meta.deleted.unwrap_or(machine.meta.created)).min();
        let so_far = format!("{} so far", age(began.map_or(Duration::ZERO, |began| now.since(began))));
        let forced = match group.iter().filter_map(|machine| machine.forced_at()).min() {
            Some(time) if time > now => format!("MCM forces it in {}", age(time.since(now))),
            _ => "MCM is forcing it".to_owned(),
        };
        match self {
            Self::Class(fault) => format!("the machine controller cannot act on {names}: {fault}"),
            Self::Unattended => format!(
                "the machine controller has not acted on {names} ({so_far}): it seems not to be running, or cannot \
                 use the MachineClass"
            ),
            Self::NotTakenUp => format!("the machine controller has yet to act on {names} ({so_far})"),
            Self::CreationRefused(why) => format!("the provider cannot create {names}: {why}"),
            Self::NotCreated => format!(
                "the machine controller has reported no VM for {names} ({so_far}): the provider is slow, the class's \
                 Secret is missing, or the controller has stopped"
            ),
            Self::Booting => format!("{names} {is} booting ({so_far})"),
            Self::NotJoined => format!("{names} booted but {has} not joined the cluster ({so_far})"),
            Self::NodeNotReady(why) => format!("{names} joined, but the Node is not ready ({so_far}): {why}"),
            Self::CriticalComponents => {
                format!("{names} joined, but the Node still has the taint {CRITICAL_COMPONENTS} ({so_far})")
            }
            Self::ProbablyCriticalComponents => {
                format!("{names} joined with a healthy Node, which may have the taint {CRITICAL_COMPONENTS} ({so_far})")
            }
            Self::NodeTemplate(Lag::Lacks(what)) => {
                format!("the check waits for MCM to apply the nodeTemplate: the Node of {names} lacks {what}")
            }
            Self::NodeTemplate(Lag::Unseen) => {
                format!("the check gives MCM a moment to apply the nodeTemplate to the Node of {names}")
            }
            Self::Unhealthy(why) => format!("{names} joined and then turned unhealthy: {why}"),
            Self::Preserved => format!("MCM preserves the failed {names}, and removes {it} last"),
            Self::Updating => format!("{names} {is} being updated in place"),
            Self::UpdateFailed(why) => format!("the in-place update of {names} has failed: {why}"),
            Self::UnknownPhase(phase) => format!("{names} {is} in the phase {phase}"),
            Self::Draining(why) => format!("{names} {is} draining ({so_far}; {forced}): {why}"),
            Self::DrainBlocked(why) => format!("the drain of {names} is blocked ({so_far}; {forced}): {why}"),
            Self::Deleting(step) => format!("{names} {is} being deleted ({so_far}): {step}"),
            Self::DeletionRefused(why) => {
                format!("the provider cannot delete {names} ({so_far}; MCM keeps trying): {why}")
            }
            Self::NodeDeletionFailed(why) => {
                format!("MCM cannot delete the Node of {names} ({so_far}; it keeps trying): {why}")
            }
        }
    }
}
