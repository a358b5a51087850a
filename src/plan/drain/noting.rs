//! Writes down how the workloads stand before they lose a Pod. After a crash nothing else could tell.

use std::collections::BTreeSet;
use std::time::Duration;

use super::context::Context;
use crate::model::objects::Machine;
use crate::model::pods::{Pod, Replicas, WorkloadId};
use crate::model::stored::record::{Displacement, Record};
use crate::model::values::Time;
use crate::plan::pod_rules::{Obstacle, gravest_obstacle};
use crate::plan::run::storage;
use crate::plan::step::Step;

/// Beyond this many, the record drops the workloads that no drain is concerned with any longer.
const WORKLOADS_KEPT: usize = storage::MOST_WORKLOADS / 8;

/// It comes before these Pods are evicted.
pub fn note_workloads(context: &Context, chosen: &[(&Machine, &Pod)]) -> Step {
    let record = context.rollout.record;
    let with_workloads = || chosen.iter().filter_map(|(_, pod)| Some((pod.replica_of()?, *pod)));
    let with_down_pods: BTreeSet<WorkloadId> =
        with_workloads().filter(|(_, pod)| !pod.is_ready()).map(|(id, _)| id).collect();
    let as_of_now = |workload: WorkloadId| {
        let noted = as_it_stands(context, workload);
        Displacement { moved_a_down_pod: noted.moved_a_down_pod || with_down_pods.contains(&workload), ..noted }
    };
    let workloads: BTreeSet<WorkloadId> = with_workloads().map(|(workload, _)| workload).collect();
    if workloads.into_iter().all(|workload| record.displaced.get(&workload) == Some(&as_of_now(workload))) {
        return Step::Done;
    }
    // One write does for all the workloads that these drains will come to.
    let on_withdrawn_machines = context.withdrawn.iter().flat_map(|(_, machine)| context.occupants(machine).to_move());
    let concerned: BTreeSet<WorkloadId> = on_withdrawn_machines.filter_map(Pod::replica_of).collect();
    let mut displaced = record.displaced.clone();
    if displaced.len() > WORKLOADS_KEPT {
        displaced.retain(|workload, _| context.ledger.is_short(*workload));
    }
    displaced.extend(concerned.into_iter().map(|workload| (workload, as_of_now(workload))));
    let record = Record { displaced, ..record.clone() };
    Step::edit(
        storage::with_record(context.rollout.view, &record),
        "the workloads will be held to how ready they are now",
    )
}

/// An operator may move its protected Pod on the cordon alone, so this comes before that.
pub fn note_protected_workloads(context: &Context) -> Step {
    let now = context.rollout.now;
    let is_protected = |pod: &&Pod| gravest_obstacle(context.pods, pod, now).is_some_and(Obstacle::is_lasting);
    let mut protected = Vec::new();
    for (_, machine) in &context.withdrawn {
        let occupants = context.occupants(machine);
        if occupants.node.is_some_and(|node| !node.cordoned) {
            protected.extend(occupants.to_move().filter(is_protected).map(|pod| (*machine, pod)));
        }
    }
    note_workloads(context, &protected)
}

fn as_it_stands(context: &Context, workload: WorkloadId) -> Displacement {
    let now = context.rollout.now;
    if let Some(account) = context.ledger.account(workload) {
        return Displacement { ready: account.noted.ready.max(account.up), ..account.noted };
    }
    let mut ready_pods = context.pods.workload(workload).into_iter().flat_map(Replicas::ready);
    Displacement {
        ready: context.pods.working_count(workload, now),
        youngest: youngest_of(context, workload),
        moved_a_down_pod: false,
        steady_template: ready_pods.find(|pod| pod.is_steady()).map_or(0, Pod::template),
    }
}

/// When the workload's youngest Pod was created.
pub fn youngest_of(context: &Context, workload: WorkloadId) -> Time {
    let pods = context.pods.workload(workload).into_iter().flat_map(Replicas::unfinished);
    // Times are in whole seconds, and a replacement that is made within this one has to count as younger.
    let last_second =
        Time::default() + Duration::from_secs(context.rollout.now.since(Time::default()).as_secs().saturating_sub(1));
    pods.map(|pod| pod.meta.created).max().unwrap_or_default().min(last_second)
}
