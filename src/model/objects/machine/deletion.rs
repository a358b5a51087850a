//! How far the machine controller has come with a deleted Machine.
//!
//! All steps share one phase and one type of operation. The controller keeps its place by a phrase in the operation's
//! description, so that phrase is as stable as a field.

use std::time::Duration;

use super::Machine;
use crate::model::values::Time;

/// The pause between two steps of the machine controller.
const STEP_PAUSE: Duration = Duration::from_secs(5);
const EVICTION_RETRY: Duration = Duration::from_secs(20);
const DEFAULT_EVICT_RETRIES: u32 = 360;
/// The set controller writes this, with the phase `Terminating`, when it deletes a Machine.
const SET_CONTROLLERS_WORDS: &str = "Deleting machine from cloud provider";
const FORCE_LABEL: &str = "force-deletion";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeletionStep {
    /// The machine controller has not touched the Machine since it was deleted.
    NotBegun,
    FindVm,
    Drain,
    DetachVolumes,
    DeleteVm,
    DeleteNode,
    Finish,
    /// The description has none of the known phrases.
    Other,
}

/// In the order in which the controller looks for them.
const PHRASES: [(&str, DeletionStep); 6] = [
    ("Set machine status to termination. Now, getting VM Status", DeletionStep::FindVm),
    ("Initiate node drain", DeletionStep::Drain),
    ("Delete Volume Attachments", DeletionStep::DetachVolumes),
    ("Initiate VM deletion", DeletionStep::DeleteVm),
    ("Initiate node object deletion", DeletionStep::DeleteNode),
    ("Initiate machine object finalizer removal", DeletionStep::Finish),
];

impl Machine {
    fn deletion_phrase(&self) -> Option<(&'static str, DeletionStep)> {
        PHRASES.into_iter().find(|(phrase, _)| self.operation.description.contains(phrase))
    }

    /// The step that the controller is at, or `None` if the Machine has not been deleted.
    pub fn deletion_step(&self) -> Option<DeletionStep> {
        self.meta.deleted?;
        if self.phase != "Terminating" || self.operation.description == SET_CONTROLLERS_WORDS {
            return Some(DeletionStep::NotBegun);
        }
        Some(self.deletion_phrase().map_or(DeletionStep::Other, |(_, step)| step))
    }

    /// The description of the last operation, without the phrase that only marks the step.
    pub fn operation_in_words(&self) -> &str {
        let description = self.operation.description.as_str();
        self.deletion_phrase().and_then(|(phrase, _)| description.strip_suffix(phrase)).unwrap_or(description).trim()
    }

    /// Whether it is being deleted with no drain ahead: that is over, or it never had a Node.
    pub fn has_nothing_to_drain(&self) -> bool {
        match self.deletion_step() {
            None => false,
            Some(DeletionStep::NotBegun | DeletionStep::Other) => self.node().is_none(),
            Some(DeletionStep::FindVm | DeletionStep::Drain) => !self.has_joined,
            Some(_) => true,
        }
    }

    /// When its `drainTimeout` runs out, and MCM goes on to delete the VM whatever is still running on it.
    pub fn drain_deadline(&self) -> Option<Time> {
        self.meta.deleted.map(|deleted| deleted + self.drain_timeout)
    }

    /// When MCM stops honouring disruption budgets, and deletes the Pods that are left.
    pub fn forced_at(&self) -> Option<Time> {
        let (deleted, deadline) = (self.meta.deleted?, self.drain_deadline()?);
        if self.meta.labels.get(FORCE_LABEL).is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Some(deleted);
        }
        // A drain that fails is begun anew with all its retries, so only the deadline ends it.
        if self.operation.has_failed() && self.phase == "Terminating" {
            return Some(deadline);
        }
        let drain_begins = match self.deletion_step()? {
            DeletionStep::Drain => self.operation.updated.max(deleted) + STEP_PAUSE,
            _ => deleted + 2 * STEP_PAUSE,
        };
        // A drain that begins at 12:00 with 10 retries, 20 seconds apart, is forced at 12:03:20, or at the deadline if
        // that comes first.
        let retries = self.max_evict_retries.unwrap_or(DEFAULT_EVICT_RETRIES);
        Some(deadline.min(drain_begins + EVICTION_RETRY * retries))
    }
}
