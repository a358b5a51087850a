//! `resume` and `release` on a pool that has the mark of a guard, alive or dead.

use super::job::Job;
use crate::driver::inspect::watch;
use crate::driver::observer::Observer;
use crate::driver::rollout::journal;
use crate::driver::rollout::lease::{self, LeaseId, Standing, Vacancy};
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::PoolView;
use crate::model::problem::{Exit, Problem};
use crate::plan::admit::check_expected_target;
use crate::plan::goal::Intent;
use crate::plan::guard::turns::{self, Position};
use crate::plan::guard::{marks, work};

/// The guard's Lease, if the job releases a guarded pool. A living guard would take the pool again at once.
pub async fn vacancy_for_release(observer: &Observer, job: &Job) -> Result<Option<Vacancy>, Problem> {
    let is_guarded = observer.pools.view(&job.id, |view| view.is_guarded()) == Some(true);
    if !is_guarded || !matches!(job.goal.intent, Intent::Release { .. }) {
        return Ok(None);
    }
    lease::vacancy(&observer.session, &LeaseId::to_guard(&job.id), false).await.map(Some)
}

/// After a release, removes what a dead guard has left. Under the fence policy its mark keeps every update waiting.
pub async fn clear_dead_guard(
    observer: &Observer,
    job: &Job,
    vacancy: Vacancy,
    released: Outcome,
) -> Result<Outcome, Problem> {
    let lease = vacancy.take(&observer.session, &job.goal.run).await?;
    let unmarked = observer.pools.write_until_settled(&job.id, marks::next_to_take_off).await;
    lease.release().await;
    unmarked?;
    let message = format!("{}; the mark of its dead guard is gone", released.message);
    let outcome = Outcome { verdict: Verdict::Succeeded, message, ..released };
    let has_update = observer.pools.view(&job.id, |view| view.is_mid_rollout()) == Some(true);
    Ok(if has_update {
        outcome.hint("the controller now carries out the update that was waiting, with no gates")
    } else {
        outcome
    })
}

/// Whether the job is a `resume` that only has to tell a living guard to go on.
pub async fn is_left_to_guard(observer: &Observer, job: &Job) -> Result<bool, Problem> {
    let applies = |view: &PoolView| work::is_for_guard(&job.goal, view).then(|| check_expected_target(&job.goal, view));
    let Some(expectation) = observer.pools.view(&job.id, applies).flatten() else { return Ok(false) };
    expectation?;
    let standing = lease::judge(&observer.session, &LeaseId::to_guard(&job.id), lease::DURATION).await?;
    Ok(matches!(standing, Standing::Live(_)))
}

pub async fn hand_back(observer: &Observer, job: &Job) -> Result<(), Problem> {
    let hand_back = |view: &PoolView| {
        check_expected_target(&job.goal, view).ok()?;
        work::hand_back(view)
    };
    observer.pools.write_until_settled(&job.id, hand_back).await?;
    let message = "its guard goes on with the rollout; stopping this command does not stop that".to_owned();
    journal::note_hand_back(observer, &job.id, &job.goal).await;
    observer.session.say(Some(&job.id), message);
    Ok(())
}

/// Follows the guard's rollout to its end, or until it waits for something that only a person can change.
pub async fn follow_guard(observer: &Observer, job: &Job) -> Outcome {
    let blocked = |view: &PoolView| {
        let Position::Blocked(reason) = turns::position(view) else { return None };
        let problem = Problem::new(format!("the guard of {} is {reason}", view.id)).exit(Exit::Overruled);
        Some(Outcome::of(Verdict::Paused, problem)).filter(|_| work::is_held_by_guard(view))
    };
    observer.follow(false);
    let ended = |view: &PoolView| watch::rollout_ended(view).or_else(|| blocked(view));
    tokio::select! {
        biased;
        watched = watch::until(observer, &job.id, None, ended) => watched.outcome,
        signal = observer.session.signals.wait() => Outcome::not_begun(Problem::interrupted(signal)),
    }
}
