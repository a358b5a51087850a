//! One pool in full, for `status`: its sets, its machines and what it waits for.

use std::time::Duration;

use futures::future::try_join_all;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::notes::notes;
use super::review::Review;
use super::runs::StopSummary;
use super::summary::{Leases, Summary, add_last_runs, summarise};
use crate::driver::forecaster;
use crate::driver::observer::Observer;
use crate::model::forecast::Forecast;
use crate::model::objects::{Machine, Node, Withdrawal};
use crate::model::pool::{PoolId, PoolView, SetView, State};
use crate::model::problem::{Problem, list_some};
use crate::model::values::Time;
use crate::plan::diagnose::{Cause, Reason};
use crate::plan::drain::surge::undo::Marked;
use crate::plan::guard::work;
use crate::plan::run::Surroundings;

/// How long `status` gives the controller to act on a change before it doubts that it is running.
pub(super) const CONTROLLER_WAIT: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub review: Review,
    /// Why the pool is paused or held, and what to do.
    pub notes: Vec<String>,
    /// Null unless a run has stopped the rollout.
    pub stopped: Option<StopSummary>,
    pub waiting_for: Vec<Cause>,
    pub sets: Vec<SetStatus>,
    /// Missing if the Pods cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
}

#[derive(Serialize)]
pub struct SetStatus {
    pub name: String,
    pub class: String,
    pub revision: Option<u64>,
    pub replicas: u32,
    pub target: bool,
    pub frozen: bool,
    pub machines: Vec<MachineStatus>,
}

#[derive(Serialize)]
pub struct MachineStatus {
    pub name: String,
    pub phase: String,
    /// `draining` or `kept`, if a drain has taken it out of service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<&'static str>,
    pub node: Option<String>,
    /// What `kubectl get nodes` or the Node's conditions would add, such as `SchedulingDisabled` or `MemoryPressure`.
    #[serde(rename = "nodeConditions", skip_serializing_if = "Vec::is_empty")]
    pub node_conditions: Vec<&'static str>,
    pub created: Time,
    /// Set if the command named this machine or its Node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub named: bool,
}

/// Reads what helps to explain a wait. The diagnosis does without whatever cannot be read.
pub async fn load_surroundings(observer: &Observer, ids: &[PoolId]) {
    let options = |id| observer.pools.view(id, |view| Some(view.record?.options.clone())).flatten().unwrap_or_default();
    let is_waiting = |id| !observer.causes(id, false).is_empty() || options(id).check || options(id).drains();
    let waiting: Vec<&PoolId> = ids.iter().filter(|id| is_waiting(id)).collect();
    if !waiting.is_empty() && observer.load_nodes(ids).await.is_ok() {
        if waiting.iter().any(|id| options(id).drains()) {
            observer.node_cluster.load_pods().await.ok();
        } else {
            observer.node_cluster.list_pods().await;
        }
    }
    for id in waiting {
        observer.look_into_machine_controller(id).await;
    }
}

/// The pools share one reading of the Nodes and the Pods, and one wait for the controller.
pub async fn statuses(observer: &Observer, ids: &[PoolId]) -> Result<Vec<Status>, Problem> {
    observer.load_nodes(ids).await.ok();
    observer.node_cluster.list_pods().await;
    let mut statuses = try_join_all(ids.iter().map(|id| status(observer, id))).await?;
    add_last_runs(&observer.session, statuses.iter_mut().map(|status| &mut status.summary)).await;
    for (id, status) in ids.iter().zip(&mut statuses) {
        status.forecast = forecast(observer, id).await;
        status.notes.extend(about_pods_that_are_out(observer, id));
        let has_nodes = observer.pools.view(id, |view| view.machines().any(Machine::has_node)) == Some(true);
        if let Some(blindness) = observer.node_cluster.blindness().filter(|_| has_nodes) {
            let Problem { message, hints, .. } = blindness.problem();
            status.notes.push(format!("this says nothing of the Pods, since {message}"));
            status.notes.extend(hints);
        }
    }
    Ok(statuses)
}

/// The Pods themselves say so, even if the record has been overwritten.
pub(super) fn about_pods_that_are_out(observer: &Observer, id: &PoolId) -> Option<String> {
    let names = observer.look(id, |view, around| Some(list_some(Marked::of(view?, around.pods.last_seen()?).out(), 5)));
    names
        .filter(|names| !names.is_empty())
        .map(|names| format!("serving outside a ReplicaSet, until replaced or put back: {names}"))
}

async fn status(observer: &Observer, id: &PoolId) -> Result<Status, Problem> {
    let silent = || observer.causes(id, true).iter().any(|cause| cause.reason == Reason::ControllerDown);
    let limit = Instant::now() + CONTROLLER_WAIT;
    let mut overdue = silent();
    if overdue {
        observer.follow(false);
    }
    let mut changes = observer.pools.subscribe(Some(id));
    while overdue && timeout_at(limit, changes.changed()).await.is_ok() {
        overdue = silent();
    }
    let leases = Leases::read(&observer.session, observer.pools.view(id, Leases::wanted).unwrap_or_default()).await;
    let now = observer.session.control.now();
    let status = observer.look(id, |view, around| {
        let view = view?;
        let summary = summarise(view, &leases, now);
        let sets = view.sets.iter().rev().map(|set| describe_set(view, *set, around)).collect();
        let mut waiting_for = observer.causes(id, overdue);
        let has_not_begun = view.target.is_some_and(|target| target.set.replicas == 0);
        let is_standing_by = work::awaits_guard(view)
            || work::is_held_by_guard(view) && (has_not_begun || work::why_stalled(view).is_some());
        let is_meant_to_move =
            view.state() != State::Paused && !summary.has_no_run && !summary.is_closed() && !is_standing_by;
        waiting_for.retain(|cause| cause.reason != Reason::Floor || is_meant_to_move);
        let (review, notes) = (Review::of(view, around, &summary, &waiting_for), notes(view, &summary, now));
        Some(Status { notes, stopped: StopSummary::of(view), summary, review, waiting_for, sets, forecast: None })
    });
    status.ok_or_else(|| Problem::deleted(id))
}

/// What the rest of the pool's rollout would cost, or the next one if none is under way.
async fn forecast(observer: &Observer, id: &PoolId) -> Option<Forecast> {
    let record = observer.pools.view(id, |view| view.record.filter(|_| view.state() != State::Released).cloned())?;
    forecaster::forecast(observer, id, record.as_ref()).await
}

fn describe_set(view: &PoolView, set: SetView, around: Surroundings) -> SetStatus {
    let describe = |machine: &Machine| MachineStatus {
        name: machine.name().to_owned(),
        phase: match machine.phase.as_str() {
            _ if machine.meta.deleted.is_some() => "Terminating",
            "" => "Creating",
            phase => phase,
        }
        .to_owned(),
        drain: machine.withdrawal.filter(|_| !machine.is_leaving()).map(|withdrawal| match withdrawal {
            Withdrawal::Draining => "draining",
            Withdrawal::Drained(_) => "kept",
        }),
        node: machine.node().map(str::to_owned),
        node_conditions: around
            .nodes
            .last_seen()
            .and_then(|nodes| nodes.node_of(machine))
            .filter(|_| !machine.is_leaving())
            .map(Node::peculiarities)
            .unwrap_or_default(),
        created: machine.meta.created,
        named: false,
    };
    let strays = view.strays().filter(|(own, _)| own.is(set)).map(|(_, machine)| machine);
    let mut machines: Vec<MachineStatus> = set.members.all().chain(strays).map(describe).collect();
    machines.sort_by(|a, b| a.name.cmp(&b.name));
    SetStatus {
        name: set.set.name().to_owned(),
        class: set.set.template.class().to_owned(),
        revision: set.set.revision(),
        replicas: set.set.replicas,
        target: view.is_target(set),
        frozen: set.set.is_frozen(),
        machines,
    }
}
