//! `resume` and `release` on a pool that has the mark of a guard, alive or dead.

use super::job::Job;
use crate::driver::inspect::watch;
use crate::driver::observer::Observer;
use crate::driver::rollout::journal;
use crate::driver::rollout::lease::{self, LeaseId, Standing, Vacancy};
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::{PoolId, PoolView};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::Record;
use crate::plan::admit::check_expected_target;
use crate::plan::goal::Intent;
use crate::plan::guard::turns::{self, Position};
use crate::plan::guard::{marks, work};
use crate::plan::{advice, approval, locks};

/// The guard's Lease, if the job releases a guarded pool. A living guard would take the pool again at once.
pub async fn vacancy_for_release(observer: &Observer, job: &Job) -> Result<Option<Vacancy>, Problem> {
    let is_guarded = observer.pools.view(&job.id, |view| view.is_guarded()) == Some(true);
    if !is_guarded || !matches!(job.goal.intent, Intent::Release { .. }) {
        return Ok(None);
    }
    let vacancy = lease::vacancy(&observer.session, &LeaseId::to_guard(&job.id), false).await?;
    // Only the mark keeps the controller from a locked pool's update.
    let lock = observer
        .pools
        .view(&job.id, |view| view.lock(observer.session.control.now()).filter(|_| work::awaits_guard(view)));
    lock.flatten().map_or(Ok(Some(vacancy)), |lock| Err(locks::refusal(&job.id, &lock)))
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
    let applies = |view: &PoolView| {
        // Admission refuses a locked pool, or leaves it out.
        let is_locked =
            view.lock(observer.session.control.now()).is_some() && !view.record.is_some_and(Record::goes_back);
        (work::is_for_guard(&job.goal, view) && !is_locked).then(|| check_expected_target(&job.goal, view))
    };
    let Some(expectation) = observer.pools.view(&job.id, applies).flatten() else { return Ok(false) };
    expectation?;
    let standing = lease::judge(&observer.session, &LeaseId::to_guard(&job.id), lease::DURATION).await?;
    Ok(matches!(standing, Standing::Live(_)))
}

/// Has the other zones of the worker pool go on without an approval of their own, if the job approves a guard's canary.
pub async fn share_approval(observer: &Observer, job: &Job) -> Result<(), Problem> {
    let Observer { pools, session, .. } = observer;
    let approves = matches!(job.goal.intent, Intent::Resume { .. }) && !job.goal.options.stop_after_canary;
    let find = |view: &PoolView| {
        let approved = approval::given_by(&job.goal, view, session.control.now());
        Some((approved.filter(|_| approves && view.record.is_some_and(|record| record.guarded))?, view.zones()))
    };
    let Some((approved, zones)) = pools.view(&job.id, find).flatten() else { return Ok(()) };
    for zone in zones.iter().filter(|zone| **zone != job.id) {
        let share = |view: &PoolView| {
            let approved_zone =
                PoolView::of(view.snapshot, &job.id).filter(|zone| approval::awaited(zone).is_some())?;
            work::share_approval(view, &approved_zone, &approved)
        };
        if pools.view(zone, share).flatten().is_some() {
            pools.write_until_settled(zone, share).await?;
            session
                .say(Some(&job.id), format!("the approval covers {zone} too, which still has to pass its own gates"));
        }
    }
    Ok(())
}

pub async fn hand_back(observer: &Observer, job: &Job) -> Result<(), Problem> {
    let Observer { pools, session, .. } = observer;
    let approved = pools.view(&job.id, |view| approval::given_by(&job.goal, view, session.control.now())).flatten();
    let hand_back = |view: &PoolView| {
        check_expected_target(&job.goal, view).ok()?;
        work::hand_back(view, approved.as_ref())
    };
    if pools.view(&job.id, |view| view.record.is_some_and(|record| record.stop.is_some())) != Some(true) {
        session.say(Some(&job.id), "its guard has the rollout in hand, and needs nothing of this command".to_owned());
        return Ok(());
    }
    pools.write_until_settled(&job.id, hand_back).await?;
    journal::note_hand_back(observer, &job.id, &job.goal).await;
    session
        .say(Some(&job.id), "its guard goes on with the rollout; stopping this command does not stop that".to_owned());
    Ok(())
}

/// Follows the guard's rollout to its end, or until it waits for something that only a person can change.
pub async fn follow_guard(observer: &Observer, job: &Job) -> Outcome {
    let now = || observer.session.control.now();
    let at_canary = |view: &PoolView| {
        approval::awaited(view).filter(|_| !view.is_paused_by_operator())?;
        let outcome = Outcome::ok(
            Verdict::Paused,
            format!("{} stopped after its canary, at revision {}", view.id, view.revision()),
        );
        Some(outcome.hint(format!("to go on: {}", advice::how_to_go_on(view, true, now()))))
    };
    let blocked = |view: &PoolView| {
        let Position::Blocked(reason) = turns::position(view, now()) else { return None };
        let awaits_approval =
            |zone: &PoolId| PoolView::of(view.snapshot, zone).is_some_and(|zone| approval::awaited(&zone).is_some());
        let exit = if view.zones().iter().any(awaits_approval) { Exit::Done } else { Exit::Overruled };
        let problem = Problem::new(format!("the guard of {} is {reason}", view.id)).exit(exit);
        Some(Outcome::of(Verdict::Paused, problem)).filter(|_| work::is_held_by_guard(view))
    };
    observer.follow(false);
    let ended = |view: &PoolView| at_canary(view).or_else(|| watch::rollout_ended(view)).or_else(|| blocked(view));
    tokio::select! {
        biased;
        watched = watch::until(observer, &job.id, None, ended) => watched.outcome,
        signal = observer.session.signals.wait() => Outcome::not_begun(Problem::interrupted(signal)),
    }
}
