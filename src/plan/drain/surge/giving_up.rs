//! When a workload cannot be surged after all. Its Pods are then put back, and it is drained as without the flag.

use std::time::Duration;

use crate::model::event::Event;
use crate::model::pods::{Pod, Replicas, WorkloadName};
use crate::model::values::duration;
use crate::plan::drain::context::Context;
use crate::plan::ledger::Account;
use crate::plan::ledger::words::describe_pod;
use crate::plan::run::Memory;
use crate::plan::run::surge_memory::SurgeMemory;
use crate::plan::step::{Action, Step};

/// How long a replacement may be neither created nor scheduled, or a patch may keep failing.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn next(context: &Context, memory: &mut Memory) -> Step {
    if !context.rollout.record.options.surges_pods() {
        return Step::Done;
    }
    notice_returned_pods(context, &mut memory.course.drains.surge);
    notice_failing_patches(context, &mut memory.course.drains.surge);
    let wait = notice_stuck_replacements(context, memory);
    let untold = memory.course.drains.surge.given_up.iter_mut().find_map(|(id, reason)| Some((*id, reason.take()?)));
    let Some((workload, reason)) = untold else { return wait };
    let name = context.pods.workload(workload).and_then(Replicas::name);
    let name = name.map_or_else(|| "a Deployment".to_owned(), WorkloadName::to_string);
    let message = format!("{name} is drained without a surge, since {reason}");
    Step::Act(Action::Report(Event::Warning { message }), "a workload cannot be surged")
}

/// Whoever has put the label back, a person or a webhook, would do so again.
fn notice_returned_pods(context: &Context, surge: &mut SurgeMemory) {
    let is_still_out = |name: &String| context.pods.get(name).is_some_and(|pod| pod.is_out() && pod.is_active());
    let no_longer_out: Vec<String> = surge.taken_out.extract_if(.., |name| !is_still_out(name)).collect();
    for pod in no_longer_out.iter().filter_map(|name| context.pods.get(name)).filter(|pod| pod.is_active()) {
        if let Some(workload) = pod.replica_of() {
            surge.give_up(workload, format!("someone has put {} back into its ReplicaSet", pod.name()));
        }
    }
}

fn notice_failing_patches(context: &Context, surge: &mut SurgeMemory) {
    surge.failures.retain(|name, _| context.pods.get(name).is_some());
    for (name, (first, last, words)) in surge.failures.clone() {
        let workload = context.pods.get(&name).filter(|pod| !pod.is_out()).and_then(Pod::replica_of);
        if let Some(workload) = workload.filter(|_| last.since(first) >= PATIENCE) {
            surge.give_up(workload, format!("the change to {name} keeps failing: {words}"));
        }
    }
}

fn notice_stuck_replacements(context: &Context, memory: &mut Memory) -> Step {
    let (now, drains) = (context.rollout.now, &mut memory.course.drains);
    let is_stuck = |account: &Account| account.out > 0 && (account.lacks_new_pods() || account.has_homeless_pod());
    drains.surge.stuck_since.retain(|id, _| context.ledger.account(*id).is_some_and(is_stuck));
    Step::for_any(context.ledger.accounts().filter(|account| is_stuck(account)), |account| {
        let due = *drains.surge.stuck_since.entry(account.id).or_insert(now) + PATIENCE;
        if due <= now {
            let homeless = account.awaited().find(|moved| moved.pod.is_unschedulable);
            let complaint = drains.reading_of(account.id).and_then(|reading| reading.complaint.clone());
            let cause = homeless.map(|moved| describe_pod(moved.pod)).or(complaint);
            let cause = cause.map(|words| format!(": {words}")).unwrap_or_default();
            drains
                .surge
                .give_up(account.id, format!("no replacement has started in {}{cause}", duration::brief(PATIENCE)));
        }
        Step::wait_until(Some(due).filter(|due| *due > now), "a replacement has yet to be created or scheduled")
    })
}
