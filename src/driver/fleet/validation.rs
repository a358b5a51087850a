//! Decides for every pool of a command whether it may begin, before the first of them does.

use futures::future::join_all;

use super::job::{Candidate, Job, Order};
use super::{guarded, preflight};
use crate::driver::observer::Observer;
use crate::driver::rollout::lease::{LeaseId, SeenLease, Standing, Vacancy};
use crate::driver::rollout::{cluster_events, rival};
use crate::manifest::Manifest;
use crate::model::event::{Outcome, Verdict};
use crate::model::problem::Problem;
use crate::plan::admit::{Admission, admit, check_stored_data, would_take_over};
use crate::plan::goal::Intent;

/// A job that passed validation.
pub enum Ready {
    Admitted {
        admission: Admission,
        vacancy: Box<Vacancy>,
        /// The Lease of a dead guard, whose mark a `release` removes.
        of_dead_guard: Option<Box<Vacancy>>,
    },
    /// The pool's guard is alive, and is to go on with the rollout.
    LeftToGuard,
}

/// The answer for each job, in their order.
pub async fn validate_all(
    observer: &Observer,
    order: &Order,
    new_classes: &[&Manifest],
) -> Vec<Result<Ready, Problem>> {
    let jobs = &order.jobs;
    let mut validated = join_all(jobs.iter().map(|job| validate(observer, job, order.dry_run))).await;
    if order.stops_at_first_failure() && validated.iter().any(Result::is_err) {
        return validated;
    }
    let mut candidates = Vec::new();
    for (job, ready) in jobs.iter().zip(&validated) {
        if let Ok(Ready::Admitted { admission: Admission::Hold(record), .. }) = ready {
            candidates.push(Candidate { id: &job.id, goal: &job.goal, record });
        }
    }
    if let Err((id, problem)) = preflight::run(observer, &candidates, new_classes, order.dry_run).await {
        let index = jobs.iter().position(|job| job.id == id).unwrap_or(0);
        validated[index] = Err(problem);
    }
    validated
}

async fn validate(observer: &Observer, job: &Job, dry_run: bool) -> Result<Ready, Problem> {
    let Observer { session, pools, .. } = observer;
    let gone = || Problem::deleted(&job.id);
    pools.view(&job.id, check_stored_data).ok_or_else(gone)??;
    let of_dead_guard = guarded::vacancy_for_release(observer, job).await?.map(Box::new);
    if guarded::is_left_to_guard(observer, job).await? {
        return Ok(Ready::LeftToGuard);
    }
    let identity = job.identity(pools);
    let unseen = Vacancy::unseen(&LeaseId::to_drive(&identity));
    let standing = match dry_run {
        true => rival::foresee_standing(observer, &identity, &job.goal).await,
        false => rival::standing(observer, &job.id, &identity, &job.goal).await?,
    };
    let vacancy = match standing {
        Standing::Vacant(vacancy) => vacancy,
        Standing::Live(seen) => {
            let admission = Admission::Settled(beside_live_run(observer, job, &seen)?);
            return Ok(Ready::Admitted { admission, vacancy: Box::new(unseen), of_dead_guard });
        }
    };
    let admission = pools.view(&job.id, |view| admit(&job.goal, view, session.control.now())).ok_or_else(gone)?;
    if let (Intent::Rollback(number), false) = (&job.goal.intent, dry_run) {
        cluster_events::not_rolled_back(observer, &job.id, *number, &admission).await;
    }
    if matches!(&admission, Ok(Admission::Hold(record)) if record.is_abort()) && job.goal.options.has_gates() {
        session.warn(Some(&job.id), "going back has no gates, so those that were given do not apply".to_owned());
    }
    // What the refusal suggests is for a pool that no run drives.
    let rival = vacancy.left.as_ref().filter(|seen| job.goal.take_over && seen.is_recent(session.control.now()));
    let admission = admission.map_err(|problem| match rival {
        Some(seen) => Problem { hints: seen.busy(&LeaseId::to_drive(&job.id)).hints, ..problem },
        None => problem,
    });
    Ok(Ready::Admitted { admission: admission?, vacancy: Box::new(vacancy), of_dead_guard })
}

/// What becomes of a job whose pool another mcmctl is driving.
fn beside_live_run(observer: &Observer, Job { id, goal, .. }: &Job, seen: &SeenLease) -> Result<Outcome, Problem> {
    let now = observer.session.control.now();
    if matches!(goal.intent, Intent::Pause { stale: true }) {
        return Ok(Outcome::ok(Verdict::Unchanged, format!("{id} is being driven by {}", seen.holder)));
    }
    let lock = observer.pools.view(id, |view| view.lock(now).filter(|_| !would_take_over(goal, view, now))).flatten();
    if let Some(ruling) = lock.and_then(|_| observer.pools.view(id, |view| admit(goal, view, now)))
        && let Admission::Settled(outcome) = ruling?
        && outcome.verdict == Verdict::Skipped
    {
        return Ok(outcome);
    }
    if goal.skips_busy {
        return Ok(Outcome::ok(
            Verdict::Skipped,
            format!("{id} is left out, since it is being driven by {}", seen.holder),
        ));
    }
    let busy = seen.busy(&LeaseId::to_drive(id));
    let can_take_over = observer.pools.view(id, |view| would_take_over(goal, view, now)) == Some(true);
    Err(if can_take_over { busy.hint("to take its place, repeat this command with --take-over") } else { busy })
}
