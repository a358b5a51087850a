//! Guards one pool: keeps the mark on it, and drives its rollouts as they come.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::queue::Ticket;
use super::state::{GuardState, ROUND};
use crate::driver::fleet::Job;
use crate::driver::permits::{PermitWatch, Questions};
use crate::driver::rollout::lease::{self, Lease, LeaseId};
use crate::driver::rollout::runner::Runner;
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::{PoolId, PoolView};
use crate::model::problem::{Exit, Problem};
use crate::plan::admit::{Admission, admit};
use crate::plan::guard::{marks, work};
use crate::plan::run::Memory;

/// How long the mark may take to come off. After a signal the stop of a rollout has had most of the time already.
const UNMARK_LIMIT: Duration = Duration::from_secs(3);
/// The pause before a pool is tried again whose run was refused, or has met an error.
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct PoolGuard<'a> {
    pub state: &'a GuardState<'a>,
    pub id: PoolId,
    /// The Lease that shows the guard to be alive.
    pub lease: Lease,
}

impl PoolGuard<'_> {
    /// Returns the pool when the guard ends, or no longer has it among its pools.
    pub async fn keep_watch(self) -> PoolId {
        let observer = self.state.observer;
        if let Err(problem) = self.watch().await {
            let exit = problem.exit;
            self.state.results.refuse(&Job::new(self.id.clone(), &self.state.settings.goal), problem);
            self.state.end_with(exit);
        }
        // A guard that has taken this one's place needs the mark, and so does one that is yet to come.
        let stays_guarded = self.state.leaves_its_marks() && self.state.wants(&self.id);
        if self.lease.state.lost().is_none() && !stays_guarded {
            let unmarked =
                timeout(UNMARK_LIMIT, observer.pools.write_until_settled(&self.id, marks::next_to_take_off)).await;
            if !matches!(unmarked, Ok(Ok(()))) {
                let message =
                    format!("the guard's mark could not be taken off; `mcmctl release {}` does that", self.id);
                observer.session.warn(Some(&self.id), message);
            }
        }
        self.state.pulse.leave().await;
        self.lease.release().await;
        observer.forget(&self.id);
        self.id
    }

    async fn watch(&self) -> Result<(), Problem> {
        let state = self.state;
        let mut changes = state.observer.pools.subscribe(Some(&self.id));
        while state.ending().is_none() && state.wants(&self.id) {
            self.lease.state.lost().map_or(Ok(()), Err)?;
            changes.mark_unchanged();
            match self.do_what_is_due().await {
                Ok(true) => {}
                Ok(false) => {
                    state.unless_ending(timeout(ROUND, changes.changed())).await;
                }
                Err(problem) => state.sit_out(Some(&self.id), problem).await?,
            }
        }
        Ok(())
    }

    /// Returns whether the pool had work.
    async fn do_what_is_due(&self) -> Result<bool, Problem> {
        let mark = self.state.observer.pools.write_until_settled(&self.id, marks::next_to_put_on);
        self.state.unless_ending(mark).await.transpose()?;
        let has_work = self.view(work::has_any) == Some(true);
        if has_work {
            self.take_up_work().await?;
        }
        Ok(has_work)
    }

    fn view<T>(&self, read: impl FnOnce(&PoolView) -> T) -> Option<T> {
        self.state.observer.pools.view(&self.id, read)
    }

    /// Drives the pool until it is at rest or in a person's hands.
    async fn take_up_work(&self) -> Result<(), Problem> {
        let state = self.state;
        let ticket = state.queue.join(&self.id);
        let Some(lease) = state.unless_ending(self.acquire_lease()).await.transpose()?.flatten() else {
            drop(ticket);
            state.unless_ending(sleep(ROUND)).await;
            return Ok(());
        };
        let is_in_trouble = loop {
            let outcome = self.drive(&lease, &ticket).await;
            ticket.give_up_turn();
            let has_kept_hold = matches!(outcome.verdict, Verdict::Superseded) && outcome.exit == Exit::Done
                || matches!(outcome.exit, Exit::Failed | Exit::RolledBack) && !state.is_once();
            let is_in_trouble = outcome.verdict == Verdict::Refused || outcome.exit == Exit::Error;
            self.report(outcome);
            if !has_kept_hold || self.view(work::has_any) != Some(true) {
                break is_in_trouble;
            }
        };
        drop(ticket);
        lease.release().await;
        if is_in_trouble {
            state.unless_ending(sleep(RETRY_AFTER)).await;
        }
        Ok(())
    }

    /// The Lease to drive the pool with, or `None` while another run has it.
    async fn acquire_lease(&self) -> Result<Option<Lease>, Problem> {
        let (session, id) = (&self.state.observer.session, LeaseId::to_drive(&self.id));
        let vacancy = lease::vacancy(session, &id, false);
        match async { vacancy.await?.take(session, &session.run_ids.issue()).await }.await {
            Err(problem) if problem.exit == Exit::Busy => Ok(None),
            other => other.map(Some),
        }
    }

    async fn drive(&self, lease: &Lease, ticket: &Ticket<'_>) -> Outcome {
        let (state, observer, id) = (self.state, self.state.observer, &self.id);
        let goal = state.goal();
        observer.look_into_source_class(id).await;
        let take_turn = |view: &PoolView, memory: &mut Memory| {
            let now = observer.session.control.now();
            let is_signalled = observer.session.signals.first().is_some();
            let is_relieved = self.lease.state.lost().is_some() || !state.wants(id);
            let is_too_late = state.ending().is_some() && !ticket.is_under_way(view, now);
            if (is_relieved || is_too_late) && !is_signalled && memory.is_holding() {
                memory.call_off(format!("the update of {id} goes no further, since its guard is leaving"));
            } else {
                memory.awaits_turn = ticket.take_turn(view, now);
            }
        };
        let record = match self.view(|view| admit(&goal, view, observer.session.control.now())) {
            Some(Ok(Admission::Hold(record))) => Some(record),
            _ => None,
        };
        let mut runner = Runner::new(observer, id, &goal, Some(lease.state.clone())).taking_turns(&take_turn);
        if let Some(record) = &record {
            runner = runner.heeding(PermitWatch::start(Questions::of(&observer.session, &goal, id, record), None));
        }
        let (outcome, _) = runner.run_and_watch_recovery(record.as_deref()).await;
        outcome
    }

    fn report(&self, outcome: Outcome) {
        let (state, id) = (self.state, &self.id);
        match (outcome.verdict, outcome.exit) {
            (Verdict::Unchanged, _) => {}
            (Verdict::Superseded, Exit::Done) => {
                state.observer.session.say(Some(id), outcome.message);
            }
            (_, exit) => {
                state.vitals.count_result(id, outcome.verdict);
                state.results.conclude(&Job::new(id.clone(), &state.settings.goal), id, outcome);
                state.has_seen_an_update.set(true);
                if state.is_once() && exit != Exit::Done {
                    state.end_with(exit);
                }
            }
        }
    }
}
