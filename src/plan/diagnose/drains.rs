//! What a rollout that drains is waiting for: Pods that have yet to leave, and workloads that have yet to recover.

use super::cause::{Cause, Reason};
use crate::model::objects::{Machine, Withdrawal};
use crate::model::pods::{Pod, Pods, WorkloadName};
use crate::model::pool::{PoolView, State};
use crate::model::problem::{counted, list_some};
use crate::model::stored::record::{PodTrouble, Record, TroubleWith};
use crate::model::values::{Time, duration};
use crate::plan::drain::dead_pods;
use crate::plan::gates::daemon_sets::lag::{self, Lag};
use crate::plan::ledger::{Account, Ledger};
use crate::plan::pod_rules::{Effect, Occupants};
use crate::plan::run::Surroundings;

const WORKLOADS_SHOWN: usize = 5;
const NAMES_SHOWN: usize = 2;

/// `overdue` says that the Pods have had their time.
pub fn causes(view: &PoolView, around: Surroundings, overdue: bool, now: Time) -> Vec<Cause> {
    let Some(record) = view.record.filter(|_| view.state() != State::Released && !view.is_overtaken()) else {
        return Vec::new();
    };
    let Some((nodes, pods)) = around.last_seen() else {
        return record.trouble.iter().map(as_noted).collect();
    };
    let ledger = Ledger::of(view, record, nodes, pods, now);
    let mut short: Vec<&Account> = ledger.short_accounts().collect();
    // Once the rollout has stopped, nothing follows a workload that is scaled down.
    short.retain(|account| !record.has_stopped() || account.awaited().next().is_some());
    short.sort_by_key(|account| !account.is_in_trouble(now));
    let workloads = short.iter().take(WORKLOADS_SHOWN).map(|account| about_workload(record, account, overdue, now));
    let of_machine = |(_, machine)| about_machine(machine, Occupants::of(machine, nodes, pods, now), pods, record, now);
    let machines = view.withdrawn().filter_map(of_machine);
    let daemons = about_daemon_sets(view, record, pods, overdue, now);
    let mut causes: Vec<Cause> =
        daemons.into_iter().chain(workloads).chain(machines).chain(about_kept_machines(view, now)).collect();
    // The Pods that have yet to move are waiting for that workload, so naming them would only hide the cause.
    if causes.iter().any(|cause| cause.reason == Reason::WorkloadNotReady) {
        causes.retain(|cause| cause.reason != Reason::Evicting);
    }
    causes
}

/// What the run that drives the rollout has seen.
fn as_noted(trouble: &PodTrouble) -> Cause {
    let (reason, machines) = match &trouble.subject {
        TroubleWith::Workload(_) => (Reason::WorkloadNotReady, Vec::new()),
        TroubleWith::Machine(name) => (Reason::EvictionBlocked, vec![name.clone()]),
    };
    Cause { reason, machines, message: trouble.message.clone() }
}

fn about_workload(record: &Record, account: &Account, overdue: bool, now: Time) -> Cause {
    // Only the run has asked the controller why it makes no Pod.
    let noted = record.trouble.as_ref().filter(|trouble| trouble.subject == TroubleWith::Workload(account.id));
    if let Some(trouble) = noted.filter(|_| account.lacks_new_pods() && account.rejected.is_none()) {
        return as_noted(trouble);
    }
    let is_late = overdue && !account.is_only_slow() || account.is_in_trouble(now);
    let reason = if is_late { Reason::WorkloadNotReady } else { Reason::WorkloadStarting };
    Cause { reason, machines: Vec::new(), message: account.describe() }
}

/// One cause for each DaemonSet that a new machine waits for.
fn about_daemon_sets(view: &PoolView, record: &Record, pods: &Pods, overdue: bool, now: Time) -> Vec<Cause> {
    let new_machines = lag::new_machines(view, record).filter(|_| !record.daemon_sets.is_empty());
    let mut lags: Vec<Lag> = new_machines.flat_map(|machine| lag::on(record, pods, machine, false)).collect();
    lags.sort_by_key(|lag| (lag.pod.daemon_of().map(WorkloadName::id), !lag.is_trouble(now)));
    lags.dedup_by_key(|lag| lag.pod.daemon_of());
    let as_cause = |lag: &Lag| {
        let is_late = overdue || lag.is_trouble(now);
        let blames_machine = is_late && lag.lies_with_class(view, record, pods);
        Cause {
            reason: if is_late { Reason::WorkloadNotReady } else { Reason::WorkloadStarting },
            machines: blames_machine.then(|| lag.machine.name().to_owned()).into_iter().collect(),
            message: lag.describe(),
        }
    };
    lags.iter().take(WORKLOADS_SHOWN).map(as_cause).collect()
}

fn about_machine(machine: &Machine, occupants: Occupants, pods: &Pods, record: &Record, now: Time) -> Option<Cause> {
    if occupants.is_empty() {
        return None;
    }
    let (name, left) = (machine.name(), occupants.to_move());
    let count = counted(left.clone().count(), "Pod");
    let way_on = dead_pods::way_on(pods, left.clone(), now).filter(|_| record.goes_back());
    // Only the run knows whether their Deployments allow a surge, and it notes the trouble if they do not.
    let is_to_be_surged =
        record.options.surges_pods() && record.trouble.is_none() && occupants.is_freed_by_surging(|_| true);
    let (reason, message) = match occupants.obstacle_in_words() {
        Some(words) if let Some(way_on) = way_on => {
            (Reason::EvictionBlocked, format!("{name} cannot be drained: {words}; {way_on}"))
        }
        Some(words) if occupants.effect() >= Some(Effect::Stuck) && !is_to_be_surged => {
            (Reason::EvictionBlocked, format!("{name} cannot be drained for now: {words}"))
        }
        Some(words) => (Reason::Evicting, format!("{name} has {count} left to move; {words}")),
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
    let names = list_some(machines.iter(), NAMES_SHOWN);
    let message = match machines.len() {
        1 => format!("{names} is drained, and has been kept for {kept_for}"),
        _ => format!("{names} are drained, and have been kept for at least {kept_for}"),
    };
    Some(Cause { reason: Reason::Kept, machines, message })
}
