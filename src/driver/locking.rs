//! `lock` and `unlock`. Each is one write, and neither needs the pool's Lease.

use std::time::Duration;

use crate::cluster::Mirror;
use crate::driver::session::Session;
use crate::model::event::{Event, Outcome, Report, Verdict};
use crate::model::pool::{PoolId, PoolView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::lock::Lock;
use crate::plan::locks;

/// What `lock` is given.
pub struct Locking {
    pub reason: String,
    pub span: Option<Duration>,
}

/// Locks the pools, or with no `locking` unlocks them. One that fails keeps no other from it.
pub async fn run(
    session: &Session,
    pools: &Mirror,
    ids: &[PoolId],
    locking: Option<&Locking>,
    dry_run: bool,
) -> Vec<(Verdict, Exit)> {
    session.announce();
    session.user.ask(&session.control).await;
    let now = session.control.now();
    let lock = locking.map(|Locking { reason, span }| Lock {
        by: Some(session.user.name()),
        at: Some(now),
        reason: reason.clone(),
        until: span.map(|span| now + span),
    });
    let mut results = Vec::new();
    for id in ids {
        let outcome = change(pools, id, lock.as_ref(), dry_run).await.unwrap_or_else(Outcome::not_begun);
        results.push((outcome.verdict, outcome.exit));
        let (state, revision) = pools.view(id, |view| (view.state(), view.revision())).unzip();
        session.report(Some(id), Event::Result(Box::new(Report { dry_run, ..Report::new(outcome, state, revision) })));
    }
    results
}

async fn change(pools: &Mirror, id: &PoolId, lock: Option<&Lock>, dry_run: bool) -> Result<Outcome, Problem> {
    let describe = |view: &PoolView| outcome(view, view.lock(pools.connection.now()), lock, dry_run);
    let outcome = pools.view(id, describe).ok_or_else(|| Problem::deleted(id))?;
    if !dry_run {
        let next =
            |view: &PoolView| lock.map_or_else(|| locks::next_to_unlock(view), |lock| locks::next_to_lock(view, lock));
        pools.write_until_settled(id, next).await?;
    }
    Ok(outcome)
}

fn outcome(view: &PoolView, before: Option<Lock>, after: Option<&Lock>, dry_run: bool) -> Outcome {
    let (id, is) = (view.id, if dry_run { "would be" } else { "is" });
    let mut outcome = match (after, &before) {
        (Some(lock), _) => Outcome::ok(Verdict::Succeeded, format!("{id} {is} {lock}")),
        (None, Some(_)) => Outcome::ok(Verdict::Succeeded, format!("{id} {is} unlocked")),
        (None, None) => Outcome::ok(Verdict::Unchanged, format!("{id} is not locked")),
    };
    outcome.hints.extend(before.map(|before| format!("it was {before}")));
    let is_left_to_controller = after.is_some() && view.state() == State::Released && !view.is_guarded();
    if is_left_to_controller && view.old_sets().any(|old| old.set.replicas > 0) {
        outcome =
            outcome.hint(format!("the controller is rolling it, and knows no lock; to stop that: `mcmctl pause {id}`"));
    } else if is_left_to_controller && view.is_gardeners() {
        outcome = outcome.hint("the pool has no guard, so the lock does not hold Gardener's own updates back");
    }
    outcome
}
