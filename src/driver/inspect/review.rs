//! What a person needs to know of an unfinished rollout in order to approve it, or to turn it down.

use serde::Serialize;

use super::summary::Summary;
use crate::model::objects::{Machine, Withdrawal};
use crate::model::pods::{Pod, Pods};
use crate::model::pool::{PoolView, SetView, State};
use crate::model::problem::counted;
use crate::model::stored::record::{Approved, Begun, Record};
use crate::model::values::{Approval, Time};
use crate::plan::diagnose::{Cause, Reason};
use crate::plan::gates;
use crate::plan::gates::results::{self, Standing};
use crate::plan::guard::work;
use crate::plan::run::{Rules, Surroundings};
use crate::plan::{advice, approval};

/// A canary of a few machines has fewer Pods than this. The list has those that are down first.
const MOST_PODS: usize = 500;

/// Every field is null or empty for a pool whose rollout mcmctl has no record of.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// What speaks against going on. A person reads it first.
    pub alarm: Option<String>,
    pub change: Option<String>,
    pub change_cause: Option<String>,
    pub begun: Option<Begun>,
    pub approved: Option<Approved>,
    pub gates: Vec<GateResult>,
    /// Null unless the rollout is at its canary and the Pods can be seen.
    pub canary_pods: Option<Vec<CanaryPod>>,
    pub kept_machines: Vec<KeptMachine>,
    pub approval: Option<Approval>,
    /// The command that goes on with a rollout which no run is driving.
    pub command: Option<String>,
}

#[derive(Serialize)]
pub struct GateResult {
    pub gate: &'static str,
    pub result: Standing,
    pub at: Option<Time>,
}

#[derive(Serialize)]
pub struct CanaryPod {
    pub name: String,
    pub node: String,
    pub ready: bool,
    pub restarts: u32,
    /// Why it is not ready.
    pub reason: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptMachine {
    pub name: String,
    /// Null while the canary has yet to pass.
    pub goes_at: Option<Time>,
}

impl Review {
    pub fn of(view: &PoolView, around: Surroundings, summary: &Summary, causes: &[Cause]) -> Self {
        let Some(record) = work::current_record(view).filter(|_| view.state() != State::Released) else {
            return Self::default();
        };
        let names = Rules::new(view, Some(record)).map(|rules| gates::names(record, &rules)).unwrap_or_default();
        let gate_result = |gate| {
            let (result, at) = results::of(gate, record);
            GateResult { gate, result, at }
        };
        let canary_pods =
            around.pods.last_seen().filter(|_| record.at_canary()).map(|pods| on_canary(view, record, pods));
        let approval = approval::awaited(view);
        let has_no_run = summary.has_no_run || view.state() == State::Paused;
        Self {
            alarm: alarm(canary_pods.as_deref(), causes, approval.is_some()),
            change: Some(record.describe_change()),
            change_cause: record.cause(),
            begun: record.begun.clone(),
            approved: record.approved.clone(),
            gates: names.into_iter().map(gate_result).collect(),
            canary_pods,
            kept_machines: kept_machines(view, record),
            approval,
            command: has_no_run.then(|| advice::resume_command(view, summary.has_live_guard())),
        }
    }
}

fn on_canary(view: &PoolView, record: &Record, pods: &Pods) -> Vec<CanaryPod> {
    let machines = view.target.into_iter().flat_map(|target| target.members.living());
    let nodes = machines.filter(|machine| !record.is_bystander(machine)).filter_map(Machine::node);
    let describe = |pod: &Pod| CanaryPod {
        name: pod.name().to_owned(),
        node: pod.node.to_string(),
        ready: pod.is_ready(),
        restarts: pod.restarts,
        reason: (!pod.is_ready()).then(|| pod.trouble.to_string()),
    };
    let mut found: Vec<CanaryPod> =
        nodes.flat_map(|node| pods.on(node)).filter(|pod| pod.is_active()).map(describe).collect();
    found.sort_by_key(|pod| (pod.ready, pod.restarts == 0));
    found.truncate(MOST_PODS);
    found
}

/// While a run is at work, a Pod that is still starting is no cause for alarm.
fn alarm(canary_pods: Option<&[CanaryPod]>, causes: &[Cause], awaits_approval: bool) -> Option<String> {
    let of_workload =
        causes.iter().find(|cause| cause.reason == Reason::WorkloadNotReady).map(|cause| cause.message.clone());
    if !awaits_approval {
        return of_workload;
    }
    let Some(pods) = canary_pods else {
        return of_workload.or(Some("the Pods on the canary cannot be seen".to_owned()));
    };
    let down = pods.iter().filter(|pod| !pod.ready).count();
    let are = if down == 1 { "is" } else { "are" };
    let of_canary =
        (down > 0).then(|| format!("{down} of the {} on the canary {are} not ready", counted(pods.len(), "Pod")));
    let of_machine = causes.iter().find(|cause| cause.reason == Reason::Unhealthy).map(|cause| cause.message.clone());
    of_canary.or(of_workload).or(of_machine)
}

fn kept_machines(view: &PoolView, record: &Record) -> Vec<KeptMachine> {
    let kept = |(_, machine): (SetView, &Machine)| {
        let Withdrawal::Drained(since) = machine.withdrawal? else { return None };
        let goes_at = (!record.at_canary()).then(|| since + record.options.keep_drained.unwrap_or_default());
        Some(KeptMachine { name: machine.name().to_owned(), goes_at })
    };
    view.withdrawn().filter_map(kept).collect()
}
