//! Everything that is checked before a rollout's first write.

use std::time::Duration;

use super::job::Candidate;
use super::node_access;
use crate::driver::observer::Observer;
use crate::driver::permits;
use crate::driver::prerequisites::{classes, rights};
use crate::manifest::Manifest;
use crate::model::event::{Event, Finding};
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::right::Right;
use crate::model::stored::record::Permits;
use crate::model::values::duration;
use crate::model::values::window::Window;
use crate::plan::closure;
use crate::plan::gardener::findings::needs_fence_policy;
use crate::plan::preflight::findings;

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

    report(None, about_windows(observer, pools).await, true)?;
    let to_roll = pools.iter().flat_map(|pool| Right::to_roll(pool.id.kind));
    let needed = to_roll.chain(classes.first().map(|_| Right::CLASSES)).collect();
    report(None, rights::missing(&session.control, &session.namespace, &needed).await, !dry_run)?;
    node_access::prepare(observer, pools, dry_run).await.map_err(|problem| (first.clone(), problem))?;

    let has_gates_to_fence = |pool: &&Candidate| {
        observer.pools.view(pool.id, |view| needs_fence_policy(pool.goal, view, pool.record)) == Some(true)
    };
    if let Some(pool) = pools.iter().find(has_gates_to_fence) {
        let refusal = observer.fence_policy.borrow().refusal(if pool.record.at_canary() || pool.record.options.check {
            "a gate on a pool of Gardener's"
        } else {
            "a stop for a window on a pool of Gardener's"
        });
        refusal
            .map_or(Ok(()), |problem| observer.session.refuse("fence-policy", problem, dry_run))
            .map_err(|problem| (pool.id.clone(), problem))?;
    }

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

/// Gardener gives an update up after this long.
const GARDENERS_PATIENCE: Duration = Duration::from_secs(12 * 3600);

async fn about_windows(observer: &Observer, pools: &[Candidate<'_>]) -> Vec<Finding> {
    let session = &observer.session;
    let reads_shoot = |pool: &Candidate| pool.rolls() && pool.record.options.window.contains(&Window::Shoot);
    if pools.iter().any(reads_shoot) {
        let refusal = permits::shoot_window(session).await.err();
        return Vec::from_iter(
            refusal.map(|problem| Finding::stop("window", problem.message, problem.hints.join("; "))),
        );
    }
    let keeps_gardener_waiting = |pool: &&Candidate| {
        pool.goal.intent.is_guard() && observer.pools.view(pool.id, |view| view.is_gardeners()) == Some(true)
    };
    let schedule = pools
        .iter()
        .find(keeps_gardener_waiting)
        .and_then(|pool| closure::schedule_of(&pool.record.options, &Permits::default()));
    let gap =
        schedule.map(|schedule| schedule.longest_gap(session.control.now())).filter(|gap| *gap > GARDENERS_PATIENCE);
    let warning = |gap| {
        let message = format!(
            "an update may have to wait {} for its window, and Gardener gives it up after 12h",
            duration::brief(gap)
        );
        Finding::warning(
            "window",
            message,
            "use --window shoot, or annotate such a Shoot with gardener.cloud/operation=retry",
        )
    };
    Vec::from_iter(gap.map(warning))
}
