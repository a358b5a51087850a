//! Whose fault it is that the time has run out. Only evidence against the class fails it.

use std::collections::HashSet;

use super::out_of_sight;
use crate::model::objects::Machine;
use crate::plan::diagnose::{Cause, Reason};
use crate::plan::ledger::Ledger;
use crate::plan::run::Rollout;

pub fn lies_with_class(rollout: &Rollout, causes: &[Cause]) -> bool {
    if rollout.ledger.is_some_and(Ledger::speaks_against_class) {
        return true;
    }
    // With a controller down, no machine of any class would come up.
    if causes.iter().any(|cause| matches!(cause.reason, Reason::ControllerDown | Reason::MachineControllerDown)) {
        return false;
    }
    let of_target = rollout.view.target.into_iter().flat_map(|target| target.members.all());
    let new_machines: HashSet<&str> =
        of_target.filter(|machine| !rollout.record.is_bystander(machine)).map(Machine::name).collect();
    let is_about_new_machine = |cause: &Cause| cause.machines.iter().any(|name| new_machines.contains(name.as_str()));
    causes.iter().any(|cause| cause.reason != Reason::DeletionFailed && is_about_new_machine(cause))
}

/// Whether something that is no part of the rollout's own pace is holding it up.
pub fn lies_elsewhere(rollout: &Rollout, causes: &[Cause]) -> bool {
    let is_hindrance = |cause: &Cause| cause.reason <= Reason::Preserved || cause.reason == Reason::Evicting;
    out_of_sight::reason(rollout).is_some() || causes.iter().any(is_hindrance)
}
