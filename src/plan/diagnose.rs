//! Says what a pool is waiting for. The live line, `status` and the final error all use this.

mod examine;
mod silence;
mod symptom;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use self::examine::Examiner;
pub use self::silence::{LONGEST_SILENCE, excused_until};
use self::symptom::Symptom;
use super::node_template;
use super::rules::Rules;
use crate::model::objects::machine::Machine;
use crate::model::objects::node::Node;
use crate::model::pool::snapshot::Snapshot;
use crate::model::pool::view::{PoolView, SetView};
use crate::model::values::time::Time;

/// How long the controller may take to act on a set before it is said not to be running.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// A PodDisruptionBudget that allows no disruption at the moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub name: String,
    /// False while it only waits for the replacement of a Pod, as it does in any drain.
    pub blocks: bool,
}

/// By Node, the budgets that allow none of their Pods there to be evicted.
pub type Budgets = BTreeMap<String, Vec<Budget>>;

/// By the name of a MachineClass, what keeps the machine controller from using it.
pub type ClassFaults = BTreeMap<String, ClassFault>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClassFault {
    Missing,
    /// The Secret's namespace and name.
    SecretMissing(String),
}

/// What is known besides the pool itself. Any of it may be out of the user's reach.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    pub nodes: Option<&'a Snapshot>,
    pub budgets: Option<&'a Budgets>,
    pub class_faults: Option<&'a ClassFaults>,
    /// When the machine controller last renewed its leader's Lease, if it has stopped doing so.
    pub leader_lost: Option<Time>,
}

impl<'a> Surroundings<'a> {
    pub fn node_of(self, machine: &Machine) -> Option<&'a Node> {
        self.nodes?.node_of(machine)
    }
}

/// In the order of how much they matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    ControllerDown,
    Class,
    MachineControllerDown,
    Frozen,
    Provider,
    DeletionFailed,
    UpdateFailed,
    Unhealthy,
    DrainBlocked,
    Preserved,
    NodeNotReady,
    CriticalComponents,
    NotJoined,
    NotCreated,
    UnknownPhase,
    NodeTemplate,
    Updating,
    Booting,
    Draining,
    Deleting,
    MachineController,
    Controller,
    Floor,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub reason: Reason,
    pub machines: Vec<String>,
    pub message: String,
}

/// The causes, the gravest first. `overdue` says that the controller has had time to act.
pub fn diagnose(view: &PoolView, rules: &Rules, around: Surroundings, overdue: bool, now: Time) -> Vec<Cause> {
    let examiner = Examiner::new(view, around, overdue, now);
    let mut groups: BTreeMap<Symptom, Vec<&Machine>> = BTreeMap::new();
    for machine in view.sets.iter().flat_map(|set| set.members.unhealthy().chain(set.members.leaving())) {
        groups.entry(examiner.symptom(machine)).or_default().push(machine);
    }
    for (machine, lag) in node_template::lagging(view, around, now) {
        groups.entry(Symptom::NodeTemplate(lag)).or_default().push(machine);
    }
    let mut causes: Vec<Cause> = groups.iter().map(|(symptom, group)| symptom.cause(group, now)).collect();
    causes.extend(view.sets.iter().filter_map(|set| about_set(view, *set, overdue)));
    let unseen = view.deployment.is_some_and(|live| !live.is_held() && !live.is_observed());
    if unseen && causes.iter().all(|cause| !matches!(cause.reason, Reason::ControllerDown | Reason::Controller)) {
        causes.push(controller(view.head.name(), overdue));
    }
    let counts = view.counts();
    let moving = counts.booting + counts.draining > 0 || causes.iter().any(|cause| cause.machines.is_empty());
    if counts.old > 0 && counts.available <= rules.bounds.floor && (!moving || overdue && counts.booting > 0) {
        let message = format!(
            "the floor allows no step: {} available, and at least {} must be",
            counts.available, rules.bounds.floor
        );
        causes.push(Cause { reason: Reason::Floor, machines: Vec::new(), message });
    }
    causes.sort_by_key(|cause| cause.reason);
    causes
}

fn about_set(view: &PoolView, set: SetView, overdue: bool) -> Option<Cause> {
    let name = set.set.name();
    let lacking = set.living() < set.set.replicas;
    if set.set.is_frozen() && (lacking || view.is_target(set) && set.living() < view.desired()) {
        let message = format!("the set {name} is frozen (label freeze=True), so MCM creates no machine for it");
        return Some(Cause { reason: Reason::Frozen, machines: Vec::new(), message });
    }
    let pending = !set.set.is_observed() || lacking || set.doomed() > 0 || set.set.meta.deleted.is_some();
    // A set that the controller has seen and could not fill is no sign that it is down.
    let silent = is_neglected(set);
    (pending && !set.set.is_inert()).then(|| controller(name, overdue && silent))
}

/// Whether the set waits for something that a running controller does at once.
pub fn is_neglected(SetView { set, members }: SetView) -> bool {
    !set.is_inert() && (!set.is_observed() || set.meta.deleted.is_some() && members.is_empty())
}

fn controller(name: &str, overdue: bool) -> Cause {
    let (reason, message) = match overdue {
        true => (
            Reason::ControllerDown,
            format!("the controller has not acted on {name}: machine-controller-manager seems not to be running"),
        ),
        false => (Reason::Controller, format!("the controller has yet to bring {name} to its size")),
    };
    Cause { reason, machines: Vec::new(), message }
}
