//! What a guard finds out before it watches, and again from time to time.

use std::time::Duration;

use tokio::time::sleep;

use super::state::{Choice, GuardSettings, GuardState};
use crate::driver::fleet::{Candidate, preflight};
use crate::driver::prerequisites::fence_policy::{self, FencePolicy};
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::stored::record::Record;
use crate::plan::admit::foresee_update;
use crate::plan::goal::Goal;

const PROBE_AGAIN_AFTER: Duration = Duration::from_secs(15);

/// Refuses flags and pools that no update could be driven with, and reports the findings. Returns the pools to guard.
pub async fn check(state: &GuardState<'_>) -> Result<Vec<PoolId>, Problem> {
    let (observer, settings) = (state.observer, state.settings);
    let chosen = state.pools.among(&observer.pools.snapshot());
    require_fence_policy(state).await?;
    let goal = state.goal();

    let mut foreseen: Vec<(PoolId, Record)> = Vec::new();
    for id in chosen {
        match foresee(state, &goal, &id) {
            Ok(record) => foreseen.push((id, record)),
            // A selector may well match a pool that is updated in place.
            Err(problem) if matches!(state.pools, Choice::Matching(_)) && !is_guardable(state, &id) => {
                observer.session.warn(Some(&id), format!("it is left unguarded: {}", problem.message));
            }
            Err(problem) => return Err(problem),
        }
    }
    let candidates: Vec<Candidate> =
        foreseen.iter().map(|(id, record)| Candidate { id, goal: &goal, record }).collect();
    preflight::run(observer, &candidates, &[], settings.dry_run).await.map_err(|(_, problem)| problem)?;
    Ok(foreseen.into_iter().map(|(id, _)| id).collect())
}

fn foresee(state: &GuardState, goal: &Goal, id: &PoolId) -> Result<Record, Problem> {
    state
        .observer
        .pools
        .view(id, |view| foresee_update(goal, view, state.observer.session.control.now()))
        .unwrap_or_else(|| Err(Problem::deleted(id)))
}

/// Whether a guard with no flags could drive the pool. Marking one that it cannot would only keep its updates waiting.
pub fn is_guardable(state: &GuardState, id: &PoolId) -> bool {
    foresee(state, &Goal::new(state.settings.goal.intent.clone()), id).is_ok()
}

/// The policy may be applied or removed while a guard runs, and a shoot that was hibernated at the start may wake up.
pub async fn look_again(state: &GuardState<'_>) {
    let observer = state.observer;
    let answer = fence_policy::probe(&observer.pools).await;
    if answer == FencePolicy::Absent && observer.has_fence_policy() {
        observer
            .session
            .warn(None, "the fence policy has been removed, so an update can cost machines past a gate".to_owned());
    }
    if !matches!(answer, FencePolicy::Unknown(_)) {
        observer.fence_policy.replace(answer);
    }
    let pools = state.wanted.borrow().clone();
    for id in &pools {
        observer.look_into_source_class(id).await;
    }
    look_for_nodes(state).await;
}

/// Tries again for what is out of sight. Only a pool that has woken up can show that the cluster is the wrong one.
pub async fn look_for_nodes(state: &GuardState<'_>) {
    let (observer, pools) = (state.observer, state.wanted.borrow().clone());
    let drains = state.settings.goal.options.drain != Some(false);
    let is_blind = observer
        .node_cluster
        .look(|nodes, pods| if drains { pods.blindness().is_some() } else { nodes.blindness().is_some() });
    if is_blind {
        observer.node_cluster.start_over();
    }

    let was_seeing = observer.node_cluster.has_seen_nodes();
    let loaded = if drains { observer.load_nodes_and_pods(&pools).await } else { observer.load_nodes(&pools).await };
    if loaded.is_ok() && !was_seeing {
        observer.marks_nodes.set(true);
        observer.follow(true);
    }
}

/// Without the policy the controller begins an update before a guard can take hold.
async fn require_fence_policy(state: &GuardState<'_>) -> Result<(), Problem> {
    let (observer, GuardSettings { goal, dry_run, .. }) = (state.observer, state.settings);
    let mut has_warned = false;
    loop {
        let answer = fence_policy::probe(&observer.pools).await;
        observer.fence_policy.replace(answer.clone());
        let Some(problem) = answer.refusal("a guard").filter(|_| !goal.options.allow_unfenced) else {
            return Ok(());
        };
        if answer == FencePolicy::Absent || !goal.intent.is_lasting_guard() || *dry_run {
            return observer.session.refuse("fence-policy", problem, *dry_run);
        }
        if !std::mem::replace(&mut has_warned, true) {
            observer.session.warn(None, format!("guarding nothing yet, and trying again: {}", problem.message));
        }
        sleep(PROBE_AGAIN_AFTER).await;
    }
}
