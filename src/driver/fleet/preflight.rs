//! Everything that is checked before a rollout's first write.

use crate::driver::observer::Observer;
use crate::driver::prerequisites::classes;
use crate::driver::prerequisites::rights::{self, Right};
use crate::manifest::Manifest;
use crate::model::event::{Event, Finding};
use crate::model::pool::id::PoolId;
use crate::model::problem::Problem;
use crate::model::stored::record::Record;
use crate::plan::goal::{Goal, Intent};
use crate::plan::preflight::findings;

/// A pool that is about to be held.
pub struct Candidate<'a> {
    pub id: &'a PoolId,
    pub goal: &'a Goal,
    pub record: &'a Record,
}

impl Candidate<'_> {
    /// False for a pause or a release, which replace no machine.
    fn rolls(&self) -> bool {
        self.goal.intent.rolls()
    }

    /// A pause is never refused for the sake of a cordon that it cannot lift.
    fn is_pause(&self) -> bool {
        matches!(self.goal.intent, Intent::Pause { .. })
    }
}

/// Reports the findings. Returns the first that stops the run, with the pool that it is about.
///
/// A dry run needs only read rights, so there a missing right is reported and stops nothing.
pub async fn run(
    observer: &Observer,
    pools: &[Candidate<'_>],
    classes: &[&Manifest],
    dry_run: bool,
) -> Result<(), (PoolId, Problem)> {
    let session = &observer.session;
    let Some(first) = pools.first().map(|first| first.id) else { return Ok(()) };
    let report = |id: Option<&PoolId>, findings: Vec<Finding>, may_stop: bool| {
        let stopping = || findings.iter().filter(|finding| finding.stops && may_stop);
        let message = stopping().map(|finding| finding.message.as_str()).collect::<Vec<_>>().join("; ");
        let problem = stopping().fold(Problem::new(message), |problem, finding| problem.hint(&finding.hint));
        for finding in findings {
            let finding = Finding { ends_run: finding.stops && may_stop, ..finding };
            session.report(id, Event::Finding(finding));
        }
        if problem.hints.is_empty() { Ok(()) } else { Err((id.unwrap_or(first).clone(), problem)) }
    };
    for pool in pools.iter().filter(|pool| pool.rolls()) {
        let finding =
            classes::check_target(session, pool.record, classes).await.map_err(|error| (pool.id.clone(), error))?;
        report(Some(pool.id), finding.into_iter().collect(), true)?;
    }

    let mut needed: Vec<Right> = classes.first().map(|_| Right::CLASSES).into_iter().collect();
    for right in pools.iter().flat_map(|pool| Right::to_roll(pool.id.kind)) {
        if !needed.contains(&right) {
            needed.push(right);
        }
    }
    let ids: Vec<PoolId> = pools.iter().map(|pool| pool.id.clone()).collect();
    let (denied, nodes) =
        tokio::join!(rights::missing(&session.control, &session.namespace, &needed), load_nodes(observer, &ids));
    report(None, denied, !dry_run)?;
    let drains = pools.iter().any(|pool| pool.rolls() && pool.record.options.drains());
    let has_cordons = |pool: &Candidate| observer.pools.view(pool.id, |view| view.withdrawn().next().is_some());
    if drains || pools.iter().any(|pool| !pool.is_pause() && has_cordons(pool) == Some(true)) {
        let needed: &[Right] = if drains { &Right::TO_DRAIN } else { &[Right::CORDONS] };
        report(None, rights::missing(&session.target, "", needed).await, !dry_run)?;
        report(None, prepare_drains(observer, drains).await.into_iter().collect(), true)?;
    } else {
        report(None, nodes, false)?;
    }

    observer.node_cluster.list_pods().await;
    let mut warnings = Vec::new();
    for pool in pools.iter().filter(|pool| pool.rolls()) {
        let found = observer
            .look(pool.id, |view, around| Some(findings(pool.goal, view?, pool.record, around, session.target.now())));
        let (stopping, others): (Vec<_>, Vec<_>) = found.into_iter().flatten().partition(|finding| finding.stops);
        report(Some(pool.id), stopping, true)?;
        warnings.extend(others.into_iter().map(|finding| (pool.id.clone(), finding)));
    }
    session.reporter.findings(warnings, pools.len());
    Ok(())
}

/// Refuses to replace machines whose Nodes cannot be read. A hibernated shoot has no machines, and needs none.
pub async fn require_nodes(observer: &Observer, pools: &[Candidate<'_>]) -> Result<(), (PoolId, Problem)> {
    let has_machines = |id: &PoolId| observer.pools.view(id, |view| view.counts().total() > 0) == Some(true);
    let ids: Vec<PoolId> = pools.iter().filter(|pool| pool.rolls()).map(|pool| pool.id.clone()).collect();
    let Some(first) = ids.iter().find(|id| has_machines(id)) else { return Ok(()) };
    let why = match observer.load_nodes(&ids).await {
        Ok(()) => return Ok(()),
        Err(blindness) => blindness.message,
    };
    let problem = Problem::new(format!("the namespace is left untouched: {why}"))
        .hint("with -A, a target cluster that is named has to be used; without -A, the run can go on without it");
    Err((first.clone(), problem))
}

/// Loads the Pods if the run drains. Neither that nor putting a machine back can do without the Nodes.
async fn prepare_drains(observer: &Observer, drains: bool) -> Option<Finding> {
    if !observer.node_cluster.has_seen_nodes() {
        let what = if drains { "drained" } else { "uncordoned" };
        let message = format!("the pool's Nodes cannot be found, so they cannot be {what}");
        let hint = "if they are in another cluster, pass --target-kubeconfig or --target-context";
        return Some(Finding::stop("nodes", message, hint));
    }
    let error = if drains { observer.node_cluster.load_pods().await.err()? } else { return None };
    Some(Finding::stop(
        "pods",
        error.message,
        "--drain needs Kubernetes 1.22 or later, and has to read every Pod and budget",
    ))
}

/// Loads the Nodes and the budgets. Whatever is wrong with them, the rollout goes on without.
pub async fn load_nodes(observer: &Observer, pools: &[PoolId]) -> Vec<Finding> {
    let without = |why: String| {
        let hint = "if the Nodes are in another cluster, pass --target-kubeconfig or --target-context";
        vec![Finding::warning("nodes", format!("going on without Node taints and annotations: {why}"), hint)]
    };
    if let Err(blindness) = observer.load_nodes(pools).await {
        return without(blindness.message);
    }
    let denied = rights::missing(&observer.session.target, "", &[Right::NODES]).await;
    observer.marks_nodes.set(denied.is_empty());
    denied
}
