//! The Pods that have been moved have to become ready again. `--timeout` is how long they get.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::time::Duration;

use super::gate::{Gate, HeldBack, Judgement, Proof};
use crate::model::objects::machine::{Machine, Withdrawal};
use crate::model::pods::owner::{WorkloadId, WorkloadName};
use crate::model::pods::pod::Pod;
use crate::model::pool::view::SetView;
use crate::model::stored::record::Record;
use crate::plan::run::drain_memory::DrainMemory;
use crate::plan::run::memory::Memory;
use crate::plan::run::recovery::Recovery;
use crate::plan::run::rollout::Rollout;
use crate::plan::run::storage;
use crate::plan::step::{Action, Step, Wait};

/// How often the size of a workload is read while it lacks Pods and is making none.
const READ_SIZE_EVERY: Duration = Duration::from_secs(5);

pub struct Workloads;

impl Gate for Workloads {
    /// After a failure, a new machine counts as proven only if it has shown that Pods run on it. The stop removes the
    /// others, or they would go on attracting Pods.
    fn holds_back(&self, rollout: &Rollout) -> HeldBack {
        let has_moved_pods = !rollout.record.ready_before.is_empty();
        let applies = rollout.has_failed && has_moved_pods && !rollout.record.is_abort();
        if applies { HeldBack::AnyMachine } else { HeldBack::NoMachine }
    }

    fn has_passed(&self, rollout: &Rollout, machine: &Machine) -> bool {
        let Some((pods, node)) = rollout.surroundings.pods.current().zip(machine.node()) else { return true };
        pods.to_move(node).any(Pod::is_ready)
    }

    fn judge(&self, rollout: &Rollout, memory: &mut Memory, _: SetView, _: Proof) -> Judgement {
        if rollout.rules.drain.is_none() {
            return Judgement::Pass;
        }
        let Some(pods) = rollout.surroundings.pods.current() else {
            let has_moved_pods = !rollout.record.ready_before.is_empty();
            return if has_moved_pods {
                Judgement::Wait(Wait::because("the Pods cannot be read"))
            } else {
                Judgement::Pass
            };
        };
        let recovery = Recovery { record: rollout.record, pods, memory: &memory.course.drains };
        if recovery.is_complete() {
            return forget_recovered_workloads(rollout).into();
        }
        let sizes = Step::for_any(recovery.short_workloads(), |workload| read_size(rollout, recovery, workload));
        Step::wait("the Pods that were moved have yet to become ready").meanwhile(|| sizes).into()
    }
}

/// A workload that lacks Pods and is starting none may have been scaled down or deleted. Only its controller can tell
/// that from one whose new Pods are being refused.
fn read_size(rollout: &Rollout, recovery: Recovery, workload: WorkloadId) -> Step {
    let starting = recovery.pods.workload(workload).map_or(0, |replicas| replicas.starting().count() as u32);
    let is_making_enough = recovery.pods.ready_count(workload) + starting >= recovery.expected(workload);
    let Some(request) = recovery.name(workload).and_then(WorkloadName::read).filter(|_| !is_making_enough) else {
        return Step::Done;
    };
    let known = recovery.memory.workloads.get(&workload);
    let last_news = known.and_then(|displaced| displaced.size_read.max(displaced.last_moved));
    let due = last_news.map(|time| time + READ_SIZE_EVERY).filter(|due| *due > rollout.now);
    Step::wait_until(due, "a workload has yet to make its new Pods")
        .then(|| Step::Act(Action::ReadWorkload(workload, request), "the workload lacks Pods, and is making none"))
}

fn forget_recovered_workloads(rollout: &Rollout) -> Step {
    if rollout.record.ready_before.is_empty() || rollout.view.withdrawn().next().is_some() {
        return Step::Done;
    }
    let record = Record { ready_before: BTreeMap::new(), ..rollout.record.clone() };
    Step::edit(storage::with_record(rollout.view, &record), "every workload has recovered, and no drain is under way")
}

/// How many old machines a canary of this size drains, so that it carries real Pods.
///
/// A canary of 2 in a pool of 10 drains 2. If the ceiling has already cost the pool 1 old machine, it drains 1 more.
pub fn drains_for_canary(rollout: &Rollout, canary: u32) -> u32 {
    let old_replicas = rollout.old_replicas();
    let gone_already = rollout.desired().saturating_sub(old_replicas);
    canary.saturating_sub(gone_already).min(old_replicas)
}

/// Whether the canary carries its Pods, and they are ready. Under `--no-drain` there is nothing to wait for.
pub fn canary_is_loaded(rollout: &Rollout, memory: &Memory, canary: u32) -> bool {
    if rollout.rules.drain.is_none() {
        return true;
    }
    let is_drained = |(_, machine): &(SetView, &Machine)| matches!(machine.withdrawal, Some(Withdrawal::Drained(_)));
    let drained = rollout.view.withdrawn().filter(is_drained).count() as u32;
    let has_recovered = |pods| Recovery { record: rollout.record, pods, memory: &memory.course.drains }.is_complete();
    drained >= drains_for_canary(rollout, canary) && rollout.surroundings.pods.current().is_some_and(has_recovered)
}

/// Whether the Pods have been seen to work on the target, or there are none to try. Under `--no-drain` nobody asks.
pub fn have_run_on(rollout: &Rollout, target: SetView) -> bool {
    if rollout.rules.drain.is_none() {
        return true;
    }
    let Some(pods) = rollout.surroundings.pods.last_seen() else { return false };
    let ready_workloads_on = |set: SetView| -> BTreeSet<WorkloadId> {
        let on_its_nodes = set.members.living().filter_map(Machine::node).flat_map(|node| pods.to_move(node));
        on_its_nodes.filter(|pod| pod.is_ready()).filter_map(Pod::replica_of).collect()
    };

    let on_target = ready_workloads_on(target);
    let had_none_to_try = rollout.view.old_sets().all(|old| ready_workloads_on(old).is_empty());
    let recovery = Recovery { record: rollout.record, pods, memory: &DrainMemory::default() };
    let every_missing_pod_can_run = recovery.short_workloads().all(|workload| on_target.contains(&workload));
    every_missing_pod_can_run && (had_none_to_try || !on_target.is_empty())
}
