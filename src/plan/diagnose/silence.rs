//! Tells a machine controller that is at work from one that has stopped.
//!
//! It is a program of its own, and when it is down it writes nothing. So the evidence is a step that takes it seconds
//! and has not been taken, or its leader's Lease having run out.

use std::time::Duration;

use crate::model::objects::Machine;
use crate::model::objects::machine::deletion::DeletionStep;
use crate::model::pool::PoolView;
use crate::model::values::Time;
use crate::plan::run::Surroundings;

/// How long the controller may take to act on a set before it is said not to be running.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// How long the machine controller may leave a quick step untaken. It takes them 5 s apart.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// How long a provider may take to detach the volumes, or to delete the VM, before that counts as a lack of progress.
const LONGEST_PROVIDER_STEP: Duration = Duration::from_secs(5 * 60);

/// The last time that the Machine was created, deleted or reported on.
fn last_change(machine: &Machine) -> Time {
    machine.operation.updated.max(machine.meta.deleted.unwrap_or(machine.meta.created))
}

/// Since when the Machine has been waiting for a step that takes a running controller only seconds.
pub(super) fn quick_step_due(machine: &Machine, around: Surroundings) -> Option<Time> {
    let node = around.node_of(machine);
    let is_due = match machine.deletion_step() {
        Some(DeletionStep::NotBegun) => true,
        _ if machine.operation.has_failed() => false,
        Some(DeletionStep::FindVm | DeletionStep::DeleteNode | DeletionStep::Finish) => true,
        // A drain writes no status while it lasts, but it begins by cordoning the Node.
        Some(DeletionStep::Drain) => !machine.has_joined || node.is_some_and(|node| !node.cordoned),
        Some(_) => false,
        // The controller copies the conditions of a new Node at once.
        None if machine.phase == "Pending" && !machine.has_joined => return node.map(|node| node.meta.created),
        // Its first step is to add its finalizer.
        None => machine.phase.is_empty() && machine.meta.finalizers.is_empty(),
    };
    is_due.then(|| last_change(machine))
}

/// Whether the Machine is left to a controller whose Lease has run out. A Machine that changed well after that shows
/// that the Lease is merely left over from a time when the controller elected a leader.
pub(super) fn has_lost_its_controller(machine: &Machine, around: Surroundings) -> bool {
    let needs_controller = machine.meta.deleted.is_some() || matches!(machine.phase.as_str(), "" | "Pending");
    needs_controller && around.leader_lost.is_some_and(|lost| last_change(machine) <= lost + LONGEST_SILENCE)
}

/// The last time that the controller reported on a machine of the pool.
pub(super) fn last_sign_of_life(view: &PoolView) -> Time {
    let recently_changed = view.sets.iter().flat_map(|set| {
        let members = set.members;
        members.unhealthy().chain(members.leaving()).chain(members.healthy().next_back())
    });
    recently_changed.map(|machine| machine.operation.updated).max().unwrap_or_default()
}

/// Until when a deleted Machine may take its time without that counting as a lack of progress.
///
/// Only a drain gets long, because only a drain is sure to end: MCM retries a failed deletion for ever.
pub fn excused_until(machine: &Machine, around: Surroundings) -> Option<Time> {
    let step = machine.deletion_step()?;
    if has_lost_its_controller(machine, around) {
        return None;
    }
    if let Some(due) = quick_step_due(machine, around) {
        return Some(due + LONGEST_SILENCE);
    }
    match step {
        DeletionStep::Drain | DeletionStep::Other => machine.drain_deadline(),
        _ if machine.operation.has_failed() => None,
        _ => Some(last_change(machine) + LONGEST_PROVIDER_STEP),
    }
}
