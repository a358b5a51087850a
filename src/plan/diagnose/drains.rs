//! What a rollout that drains is waiting for: Pods that have yet to leave, and workloads that have yet to recover.

use std::time::Duration;

use super::cause::{Cause, Reason};
use crate::model::objects::machine::{Machine, Withdrawal};
use crate::model::pods::index::Pods;
use crate::model::pods::owner::{WorkloadId, WorkloadName};
use crate::model::pods::pod::Pod;
use crate::model::pool::view::{PoolView, State};
use crate::model::problem::{counted, list_some};
use crate::model::stored::record::Record;
use crate::model::values::duration;
use crate::model::values::time::Time;
use crate::plan::drain::dead_pods;
use crate::plan::drain::obstacle;
use crate::plan::run::drain_memory::DrainMemory;
use crate::plan::run::recovery::Recovery;
use crate::plan::run::surroundings::Surroundings;

/// A Pod that has not become ready in this time is worth a line of its own.
const LONGEST_START: Duration = Duration::from_secs(2 * 60);
const WORKLOADS_SHOWN: usize = 5;
const NAMES_SHOWN: usize = 2;

/// `overdue` says that the Pods have had their time.
pub fn causes(view: &PoolView, around: Surroundings, overdue: bool, now: Time) -> Vec<Cause> {
    let Some((record, pods)) = view.record.filter(|_| view.state() == State::Held).zip(around.pods.current()) else {
        return Vec::new();
    };
    let recovery = Recovery { record, pods, memory: &DrainMemory::default() };
    let short = recovery.short_workloads().take(WORKLOADS_SHOWN);
    let workloads = short.map(|workload| about_workload(recovery, workload, overdue, now));
    let machines = view.withdrawn().filter_map(|(_, machine)| about_machine(machine, pods, record, now));
    let mut causes: Vec<Cause> = workloads.chain(machines).chain(about_kept_machines(view, now)).collect();
    // The Pods that have yet to move are waiting for that workload, so naming them would only hide the cause.
    if causes.iter().any(|cause| cause.reason == Reason::WorkloadNotReady) {
        causes.retain(|cause| cause.reason != Reason::Evicting);
    }
    causes
}

fn about_workload(recovery: Recovery, workload: WorkloadId, overdue: bool, now: Time) -> Cause {
    let name = recovery.name(workload).map_or_else(|| "a workload".to_owned(), WorkloadName::to_string);
    let (ready, expected) = (recovery.pods.ready_count(workload), recovery.expected(workload));
    let starting = recovery.pods.workload(workload).into_iter().flat_map(|replicas| replicas.starting());
    // The newest is the replacement. An older one may have been unready from the start.
    let newest = starting.max_by_key(|pod| pod.meta.created);
    let detail = match newest {
        Some(pod) if pod.node.is_empty() => format!("{} has no Node: {}", pod.name(), pod.trouble),
        Some(pod) => format!("{} on {} is not ready: {}", pod.name(), pod.node, pod.trouble),
        None => "it has made no new Pod".to_owned(),
    };
    let is_late = overdue || newest.is_some_and(|pod| now.since(pod.meta.created) >= LONGEST_START);
    Cause {
        reason: if is_late { Reason::WorkloadNotReady } else { Reason::WorkloadStarting },
        machines: Vec::new(),
        message: format!("{name} has {ready} of its {expected} Pods ready; {detail}"),
    }
}

fn about_machine(machine: &Machine, pods: &Pods, record: &Record, now: Time) -> Option<Cause> {
    let (name, left) = (machine.name(), pods.to_move(machine.node()?));
    if machine.withdrawal != Some(Withdrawal::Draining) || left.clone().next().is_none() {
        return None;
    }
    let count = counted(left.clone().count(), "Pod");
    let way_on = dead_pods::way_on(pods, left.clone(), now).filter(|_| record.goes_back());
    let (reason, message) = match obstacle::gravest(pods, left.clone()) {
        Some((_, words)) if let Some(way_on) = way_on => {
            (Reason::EvictionBlocked, format!("{name} cannot be drained: {words}; {way_on}"))
        }
        Some((obstacle, words)) if obstacle.is_lasting() => {
            (Reason::EvictionBlocked, format!("{name} cannot be drained: {words}"))
        }
        Some((_, words)) => (Reason::Evicting, format!("{name} has {count} left to move; {words}")),
        None => (
            Reason::Evicting,
            format!("{name} has {count} left to move: {}", list_some(left.map(Pod::name), NAMES_SHOWN)),
        ),
    };
    Some(Cause { reason, machines: vec![name.to_owned()], message })
}

/// They make one cause, as a blue-green rollout keeps a whole pool.
fn about_kept_machines(view: &PoolView, now: Time) -> Option<Cause> {
    let drained = view.withdrawn().filter_map(|(_, machine)| match machine.withdrawal? {
        Withdrawal::Drained(since) => Some((machine.name().to_owned(), since)),
        Withdrawal::Draining => None,
    });
    let (machines, times): (Vec<String>, Vec<Time>) = drained.unzip();
    let kept_for = duration::age(now.since(times.into_iter().max()?));
    let names = list_some(machines.iter().map(String::as_str), NAMES_SHOWN);
    let message = match machines.len() {
        1 => format!("{names} is drained, and has been kept for {kept_for}"),
        _ => format!("{names} are drained, and have been kept for at least {kept_for}"),
    };
    Some(Cause { reason: Reason::Kept, machines, message })
}
