//! Says what a pool is waiting for. The live line, `status` and the final error all use this.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::rules::Rules;
use crate::model::duration::age;
use crate::model::machine::Machine;
use crate::model::problem::list_some;
use crate::model::snapshot::Snapshot;
use crate::model::time::Time;
use crate::model::view::{PoolView, SetView};

/// How long the controller may take to act on a set before it is said not to be running.
pub const PATIENCE: Duration = Duration::from_secs(10);
const NAMES_SHOWN: usize = 3;

/// By Node, the PodDisruptionBudgets that allow none of their Pods there to be evicted.
pub type Budgets = BTreeMap<String, Vec<String>>;

/// What is known of the cluster that the Nodes are in.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    pub nodes: Option<&'a Snapshot>,
    pub budgets: Option<&'a Budgets>,
}

/// In the order of how much they matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    ControllerDown,
    Frozen,
    Provider,
    Unhealthy,
    DrainBlocked,
    Preserved,
    NodeNotReady,
    NotJoined,
    Booting,
    Draining,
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
    let mut groups: BTreeMap<(Reason, String), Vec<&Machine>> = BTreeMap::new();
    for set in &view.sets {
        let unhealthy = set.members.unhealthy().map(|machine| (trouble(machine, around), machine));
        let leaving = set.members.leaving().map(|machine| (drain(machine, around), machine));
        unhealthy.chain(leaving).for_each(|(key, machine)| groups.entry(key).or_default().push(machine));
    }
    let mut causes: Vec<Cause> =
        groups.into_iter().map(|((reason, detail), group)| about_machines(reason, &detail, &group, now)).collect();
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

/// The controller's own words, with the machine's name taken out so that like cases group.
fn reported(machine: &Machine) -> String {
    machine.operation.description.replace(machine.name(), "…").chars().take(400).collect()
}

fn trouble(machine: &Machine, around: Surroundings) -> (Reason, String) {
    let joined = around.nodes.map(|nodes| nodes.node_of(machine).is_some());
    match machine.phase.as_str() {
        _ if machine.preserved_until.is_some() => (Reason::Preserved, String::new()),
        "CrashLoopBackOff" => (Reason::Provider, reported(machine)),
        "Unknown" => (Reason::Unhealthy, reported(machine)),
        _ if machine.operation.state == "Failed" => (Reason::Provider, reported(machine)),
        "Pending" if joined == Some(true) => (Reason::NodeNotReady, String::new()),
        "Pending" => (Reason::NotJoined, String::new()),
        _ => (Reason::Booting, String::new()),
    }
}

fn drain(machine: &Machine, around: Surroundings) -> (Reason, String) {
    match around.budgets.zip(machine.node()).and_then(|(budgets, node)| budgets.get(node)) {
        Some(budgets) => {
            (Reason::DrainBlocked, format!("PodDisruptionBudget {} allows no disruption", budgets.join(", ")))
        }
        None if machine.operation.state == "Failed" && machine.operation.kind == "Delete" => {
            (Reason::DrainBlocked, reported(machine))
        }
        None => (Reason::Draining, String::new()),
    }
}

fn about_machines(reason: Reason, detail: &str, group: &[&Machine], now: Time) -> Cause {
    let names = list_some(group.iter().map(|machine| machine.name()), NAMES_SHOWN);
    let longest = |since: fn(&Machine) -> Option<Time>| {
        age(group.iter().filter_map(|machine| since(machine)).min().map_or(Duration::ZERO, |start| now.since(start)))
    };
    let (made, deleted) = (longest(|machine| Some(machine.meta.created)), longest(|machine| machine.meta.deleted));
    let forced = match group.iter().filter_map(|machine| machine.forced_at()).min() {
        Some(time) if time > now => format!("MCM forces it in {}", age(time.since(now))),
        Some(_) => "its drainTimeout has passed".to_owned(),
        None => "MCM is about to delete it".to_owned(),
    };
    let number = |one: &'static str, many: &'static str| if group.len() == 1 { one } else { many };
    let message = match reason {
        Reason::Provider => format!("the provider cannot create {names}: {detail}"),
        Reason::Unhealthy => format!("{names} joined and then turned unhealthy: {detail}"),
        Reason::DrainBlocked => format!("the drain of {names} is blocked ({deleted} so far; {forced}): {detail}"),
        Reason::Preserved => format!("MCM preserves the failed {names}, and removes {} last", number("it", "them")),
        Reason::NodeNotReady => format!("{names} joined, but the Node is not ready ({made} so far)"),
        Reason::NotJoined => {
            format!("{names} booted but {} not joined the cluster ({made} so far)", number("has", "have"))
        }
        Reason::Draining => format!("{names} {} draining ({deleted} so far; {forced})", number("is", "are")),
        _ => format!("{names} {} booting ({made} so far)", number("is", "are")),
    };
    let machines = group.iter().map(|machine| machine.name().to_owned()).collect();
    Cause { reason, machines, message: message.trim_end_matches([':', ' ']).to_owned() }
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
