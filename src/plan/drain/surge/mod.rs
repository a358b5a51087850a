//! `--surge-pods`: starts a Pod's replacement before the Pod is evicted.
//!
//! A Pod that loses its `pod-template-hash` goes on serving, and its ReplicaSet starts another. It is evicted when that
//! one is steady, or else put back. Nothing is ever written to a Deployment or a ReplicaSet.

pub mod giving_up;
mod patches;
pub mod undo;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::context::Context;
use super::noting;
use crate::model::objects::Machine;
use crate::model::pods::surge::TakenOut;
use crate::model::pods::{Pod, Replicas, WorkloadId, WorkloadName};
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::forecast;
use crate::plan::gates::moved_pods::READ_EVERY;
use crate::plan::gates::steadiness;
use crate::plan::ledger::Account;
use crate::plan::pod_rules::may_be_surged;
use crate::plan::run::{Memory, Rollout, storage};
use crate::plan::step::{Action, Step, Wait};

/// How a Pod is to leave its Node.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Evict,
    Surge,
    /// It has to wait for its Deployment to be read, or for other Pods of that.
    Wait,
}

/// The Pod's workload, if the Pod is one to surge as far as that is known without its Deployment.
pub fn candidate(context: &Context, memory: &Memory, pod: &Pod) -> Option<WorkloadId> {
    let workload = pod.replica_of().filter(|_| context.rollout.record.options.surges_pods())?;
    let is_given_up = memory.course.drains.surge.given_up.contains_key(&workload);
    (!is_given_up && may_be_surged(context.pods, pod, context.rollout.now)).then_some(workload)
}

/// `chosen` says how many Pods of each workload this round is taking out already.
pub fn way_of(context: &Context, memory: &Memory, pod: &Pod, chosen: &HashMap<WorkloadId, u32>) -> Way {
    let siblings =
        || pod.replica_of().and_then(|id| context.pods.workload(id)).into_iter().flat_map(Replicas::unfinished);
    // Its ReplicaSet is about to delete a Pod for one that has been put back.
    if context.rollout.record.pods_out && siblings().any(|other| other.lowered_cost().is_some() && other.is_active()) {
        return Way::Wait;
    }
    let Some(workload) = candidate(context, memory, pod) else { return Way::Evict };
    let Some(deployment) = memory.course.drains.reading_of(workload) else { return Way::Wait };
    let has_two_templates = siblings().any(|other| other.is_active() && other.template() != pod.template());
    let out = siblings().filter(|other| other.is_out() && other.is_active()).count() as u32;
    let away = context.ledger.account(workload).map_or(0, Account::away);
    let is_at_its_limit = out.max(away) + chosen.get(&workload).unwrap_or(&0) >= deployment.surge;
    let has_failed_lately = patches::next_try(memory, pod).is_some_and(|due| due > context.rollout.now);
    match deployment.surge > 0 && !has_two_templates {
        true if is_at_its_limit
            && !context.ledger.account(workload).is_some_and(|account| context.room.depends_on_a_deletion(account)) =>
        {
            Way::Wait
        }
        true if has_failed_lately => Way::Wait,
        true if !is_at_its_limit && forecast::has_room_now(&context.question(), pod) => Way::Surge,
        // An eviction must not follow a surge that is still under way, or the workload would be short after all.
        _ if out > 0 => Way::Wait,
        _ => Way::Evict,
    }
}

/// Reads the Deployments of the Pods that have yet to leave, as often as they may have been scaled or rolled.
pub fn read_deployments(context: &Context, memory: &Memory) -> Step {
    let (now, drains) = (context.rollout.now, &memory.course.drains);
    if !context.rollout.record.options.surges_pods() {
        return Step::Done;
    }
    let leaving = context.withdrawn.iter().flat_map(|(_, machine)| context.occupants(machine).to_move());
    let concerned = leaving.filter(|pod| pod.is_ready() && (pod.is_out() || pod.shape.replica_set.is_some()));
    let names: BTreeMap<WorkloadId, &WorkloadName> =
        concerned.filter_map(|pod| pod.replica_of().zip(pod.shape.workload.as_ref())).collect();
    let due =
        |id: &WorkloadId| Some(drains.workloads.get(id)?.reading.as_ref()?.0 + READ_EVERY).filter(|due| *due > now);
    let stale = names.iter().filter(|(id, _)| due(id).is_none());
    let requests: Vec<_> = stale.filter_map(|(id, name)| Some((*id, name.read()?))).collect();
    match requests.is_empty() {
        true => Step::wait_until(names.keys().filter_map(due).min(), "Pods have yet to leave"),
        false => Step::Act(Action::ReadWorkloads(requests), "a Deployment's own strategy says whether it may surge"),
    }
}

/// The record says that Pods are out before the first one is.
pub fn take_out(context: &Context, memory: &mut Memory, chosen: &[(&Machine, &Pod)]) -> Step {
    let Rollout { goal, view, record, now, .. } = *context.rollout;
    if chosen.is_empty() {
        return Step::Done;
    }
    if !record.pods_out {
        let noted = storage::with_record(view, &Record { pods_out: true, ..record.clone() });
        return Step::edit(noted, "Pods are about to be taken out of their ReplicaSets");
    }
    let mut patches = Vec::new();
    for (machine, pod) in chosen {
        let Some(workload) = pod.replica_of() else { continue };
        memory.course.drains.note_leaving(machine, pod, context.occupants(machine).to_move());
        memory.course.drains.workloads.entry(workload).or_default().last_moved = Some(now);
        memory.course.drains.surge.in_doubt.insert(pod.name().to_owned());
        let note =
            TakenOut { run: goal.run.clone(), youngest: noting::youngest_of(context, workload), ..TakenOut::default() };
        patches.extend(patches::take_out(pod, machine, &note));
    }
    Step::Act(Action::PatchPods(patches), "their ReplicaSets are to start others before these Pods go")
}

/// How a workload stands whose Pods are out.
pub struct Replacements<'a> {
    /// How many of the Pods that are out it can do without.
    pub spare: u32,
    /// Its Pods that are Ready, and do not count yet.
    pub settling: Vec<&'a Pod>,
    min_ready: Duration,
}

impl<'a> Replacements<'a> {
    /// Nothing links a replacement to a Pod, and an autoscaler may delete it, so only the count can tell.
    pub fn of(context: &Context<'a>, memory: &Memory, workload: WorkloadId) -> Option<Self> {
        let (deployment, account) = memory.course.drains.reading_of(workload).zip(context.ledger.account(workload))?;
        let Rollout { record, now, .. } = *context.rollout;
        let (out, others): (Vec<&Pod>, Vec<&Pod>) =
            context.pods.workload(workload)?.ready().partition(|pod| pod.is_out());
        // Another pool's run may be about to evict its own.
        let is_ours = |pod: &&&Pod| context.withdrawn.iter().any(|(_, machine)| machine.node() == Some(&pod.node));
        let counts = |pod: &&Pod| match pod.meta.created > account.noted.youngest {
            true => {
                (pod.is_steady() || record.is_abort() && !pod.has_faltered())
                    && pod.readiness_changed + deployment.min_ready <= now
            }
            false => pod.is_working(now),
        };
        let (steady, settling): (Vec<&Pod>, Vec<&Pod>) = others.into_iter().partition(counts);
        let serving = (steady.len() + out.iter().filter(is_ours).count()) as u32;
        let spare = serving.saturating_sub(account.noted.ready.min(deployment.size));
        Some(Self { spare, settling, min_ready: deployment.min_ready })
    }

    /// Waits, with no clock running, for the replacements that only have to stay Ready.
    pub fn await_settling(&self, memory: &Memory, now: Time) -> Step {
        let available = self.settling.iter().map(|pod| (pod.readiness_changed + self.min_ready, pod.name()));
        let for_min_ready = available.filter(|(from, _)| *from > now).min().map_or(Step::Done, |(from, pod)| {
            Step::Wait(Wait::by_choice(&format!("{pod} to stay Ready for its minReadySeconds"), from))
        });
        steadiness::confirm(self.settling.iter().copied(), memory, now).meanwhile(|| for_min_ready)
    }
}
