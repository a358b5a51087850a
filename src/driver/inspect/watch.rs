//! Waits, with read rights only, until a pool stands as wanted.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::summary::read_lease;
use crate::cluster::ApiResult;
use crate::driver::observer::Observer;
use crate::driver::rollout::lease::{self, LeaseId};
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::{PoolId, PoolView, State};
use crate::model::problem::{Exit, Problem, machines};
use crate::model::stored::record::{Record, StopCause};
use crate::model::values::{Time, duration};
use crate::plan::guard::work;

const LEASE_PERIOD: Duration = Duration::from_secs(2);

pub struct Watched {
    pub outcome: Outcome,
    /// The name that the pool has by now.
    pub id: PoolId,
}

/// Whether the rollout, whoever drives it, has ended or come to a stop.
pub fn rollout_ended(view: &PoolView) -> Option<Outcome> {
    let id = view.id;
    let observed = view.is_observed();
    let pending = view.state() == State::Held || !view.head.spec()["rollbackTo"].is_null();
    // No controller ever removes a set that was put aside, even if someone has unpaused the pool.
    let is_left_to_mcmctl = view.state() != State::Released || view.sets_aside().next().is_some();
    let stopped = view.record.is_some_and(Record::has_stopped) && is_left_to_mcmctl;
    if view.is_complete() && observed && !pending && !stopped {
        let size = machines(view.desired() as usize);
        let message =
            format!("{id} is rolled out: {size} of class {}, revision {}", view.template().class(), view.revision());
        return Some(Outcome::ok(Verdict::Succeeded, message));
    }
    let failed_under_guard =
        work::current_record(view).filter(|record| !record.is_abort() && work::is_held_by_guard(view));
    if let Some(failure) = failed_under_guard.and_then(Record::failure) {
        let problem = Problem::new(format!("the update of {id} has failed: {failure}")).exit(Exit::Failed);
        return Some(Outcome::of(Verdict::Failed, problem.hint(format!("see what to do: `mcmctl status {id}`"))));
    }
    if let Some(hindrance) = failed_under_guard.and_then(work::hindrance_to_wait_out) {
        let problem = Problem::new(format!("the update of {id} has stopped: {hindrance}")).exit(Exit::Failed);
        return Some(Outcome::of(Verdict::Failed, problem.hint(format!("see what to do: `mcmctl status {id}`"))));
    }
    (stopped || view.state() == State::Paused && (view.is_mid_rollout() || observed)).then(|| {
        let problem = Problem::new(format!("the rollout of {id} is paused ({})", view.counts().describe()));
        let awaits_window = view.record.is_some_and(|record| record.stopped_for() == Some(StopCause::Window))
            && !view.is_paused_by_operator();
        Outcome::of(
            Verdict::Paused,
            problem
                .exit(if awaits_window { Exit::Closed } else { Exit::Overruled })
                .hint(format!("see why: `mcmctl status {id}`")),
        )
    })
}

/// Follows the pool until `ended` gives an outcome, the time is up, or the rollout turns out to be abandoned.
pub async fn until(
    observer: &Observer,
    label: &PoolId,
    limit: Option<Duration>,
    ended: impl Fn(&PoolView) -> Option<Outcome>,
) -> Watched {
    let mut id = label.clone();
    let following = follow(observer, label, &mut id, &ended);
    let outcome = match tokio::time::timeout(limit.unwrap_or(Duration::MAX), following).await {
        Ok(result) => result.unwrap_or_else(|error| Outcome::of(Verdict::Failed, error.into())),
        Err(_) => {
            // The watch may have gone silent.
            tokio::time::timeout(Duration::from_secs(1), observer.pools.refresh(&id)).await.ok();
            observer.pools.view(&id, &ended).flatten().unwrap_or_else(|| {
                let counts = observer.pools.view(&id, |view| view.counts()).unwrap_or_default().describe();
                let causes: String =
                    observer.causes(&id, true).iter().map(|cause| format!("; {}", cause.message)).collect();
                let after = duration::brief(limit.unwrap_or_default());
                let problem = Problem::new(format!("timed out after {after} waiting for {label} ({counts}){causes}"));
                Outcome::of(Verdict::Failed, problem.exit(Exit::Failed).hint(format!("see `mcmctl status {label}`")))
            })
        }
    };
    observer.forget(label);
    observer.forget(&id);
    Watched { outcome, id }
}

async fn follow(
    observer: &Observer,
    label: &PoolId,
    id: &mut PoolId,
    ended: &impl Fn(&PoolView) -> Option<Outcome>,
) -> ApiResult<Outcome> {
    let Observer { session, pools, .. } = observer;
    let mut changes = pools.subscribe(Some(label));
    let (mut heartbeat, mut lease_due) = (Instant::now(), Instant::now());
    // The time of renewal that the Lease shows, and since when it has shown that.
    let mut renewal: Option<(Option<Time>, Instant)> = None;
    loop {
        pools.broken().map_or(Ok(()), Err)?;
        let Some((outcome, lasting, identity)) =
            pools.view(id, |view| (ended(view), view.lasting_id(), view.held_as()))
        else {
            return Ok(Outcome::of(Verdict::Superseded, Problem::deleted(label).exit(Exit::Overruled)));
        };
        *id = lasting;
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
        if identity.is_none() {
            renewal = None;
        } else if Instant::now() >= lease_due {
            lease_due = Instant::now() + LEASE_PERIOD;
            renewal = match read_lease(session, identity.as_ref().map(LeaseId::to_drive)).await {
                Ok(lease) => {
                    let renewed = lease.map(|lease| lease.renewed);
                    let unchanged = renewal.filter(|(last, _)| *last == renewed);
                    Some(unchanged.unwrap_or((renewed, Instant::now())))
                }
                Err(()) => None,
            };
            // During an outage a live run could not have renewed its Lease either.
            let has_lapsed =
                |since: Instant| since.elapsed() >= lease::DURATION && !session.control.failed_since(since);
            if renewal.is_some_and(|(_, since)| has_lapsed(since)) {
                let message = format!("the rollout of {label} is abandoned: it is held, and no run drives it");
                return Ok(Outcome::of(Verdict::Paused, lease::abandoned(pools, id, message)));
            }
        }
        if Instant::now() >= heartbeat {
            heartbeat = Instant::now() + session.reporter.heartbeat();
            observer.look_into_delays(id).await;
            observer.progress(id, None).into_iter().for_each(|progress| session.reporter.progress(label, progress));
        }
        timeout_at(heartbeat.min(Instant::now() + LEASE_PERIOD), changes.changed()).await.ok();
    }
}
