//! A run's own entry among the pool's last runs, and what it adds to those of the runs before it.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::command_line;
use super::run_list::RunList;
use crate::cluster::{ApiError, ApiResult, Fault};
use crate::driver::rollout::lease::SeenLease;
use crate::driver::session::Session;
use crate::model::event::Verdict;
use crate::model::problem::Exit;
use crate::model::stored::record::Record;
use crate::model::stored::runs::{ABANDONED, DIED, Run, Runs};
use crate::model::values::Time;
use crate::plan::goal::{Goal, Intent};

/// Stored times have whole seconds.
const SAME_MOMENT: Duration = Duration::from_secs(2);
const ATTEMPTS: u32 = 12;
const ATTEMPT_LIMIT: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Entry {
    pub run: Run,
    pub run_list: RunList,
    /// Whether the run has the pool's Lease, which shows that no earlier run is still at work.
    pub has_lease: bool,
    /// The Lease that it found in its way.
    pub replaced: Option<SeenLease>,
    /// The run has only told a guard to go on.
    pub is_hand_back: bool,
    /// A guard that meets an error tries again every minute, which would soon leave nothing else in the list.
    is_retried: bool,
}

impl Entry {
    pub fn new(goal: &Goal, record: &Record, holder: String, run_list: RunList, now: Time) -> Self {
        let run = Run {
            id: goal.run.clone(),
            started: now,
            holder,
            command: command_line::of(goal),
            change: record.describe_change(),
            change_cause: goal.change_cause.clone().or_else(|| record.cause()),
            restart: record.restart_id().map(str::to_owned),
            approval: approval_used(goal, record),
            series: record.replacing.as_ref().and_then(|replacing| replacing.series.clone()),
            ..Run::default()
        };
        Self {
            run,
            run_list,
            has_lease: false,
            replaced: None,
            is_hand_back: false,
            is_retried: goal.intent.is_guard(),
        }
    }

    /// Writes the entry, which is safe to do again. It retries in silence, as the rollout's own writes tell of an outage.
    pub async fn store(&self, session: &Session) -> ApiResult<()> {
        let (mut backoff, mut attempts) = (session.control.backoff(), 0);
        loop {
            let user = session.user.ask(&session.control).await;
            let update = self.run_list.update(&session.control, |runs| self.add_to(runs, user, &session.user.name()));
            let silent = |_| Err(ApiError::new(Fault::Unreachable, "no answer"));
            attempts += 1;
            match timeout(ATTEMPT_LIMIT, update).await.unwrap_or_else(silent) {
                Err(error) if attempts < ATTEMPTS && error.is_stale() => {}
                Err(error) if attempts < ATTEMPTS && error.may_pass() => sleep(backoff.next_delay()).await,
                result => return result,
            }
        }
    }

    fn add_to(&self, runs: &mut Runs, user: Option<String>, name: &str) {
        let mut run = Run { user, ..self.run.clone() };
        // The run that has taken this one's place knows its own name, and this one does not.
        if let Some(noted) = runs.find(&run.id).filter(|noted| was_taken_over(noted) && was_taken_over(&run)) {
            run.message.clone_from(&noted.message);
        }
        runs.put(run);
        if self.has_lease {
            let earlier = runs.runs.iter_mut().take_while(|other| other.id != self.run.id);
            earlier.for_each(|other| self.close_earlier(other, name));
        }
        // The guard may have been quicker to note the run that this one has set off.
        if let [.., guards, own] = runs.runs.as_mut_slice()
            && self.is_hand_back
            && own.id == self.run.id
            && own.started.since(guards.started) < SAME_MOMENT
            && guards.result.is_none()
        {
            std::mem::swap(guards, own);
        }
        if self.is_retried && self.run.exit_code == Some(Exit::Error.code()) {
            runs.fold_repeat();
        }
    }

    /// A run that is killed cannot say so itself.
    fn close_earlier(&self, other: &mut Run, name: &str) {
        let its_lease = self.replaced.as_ref().filter(|lease| lease.holder == other.holder);
        let was_alive = its_lease.is_some_and(|lease| lease.is_recent(self.run.started));
        if was_alive && (other.result.is_none() || was_taken_over(other)) {
            other.ended = Some(self.run.started);
            other.result = Some(Verdict::Superseded.word());
            other.exit_code = Some(Exit::Busy.code());
            other.message = Some(format!("{name} took the pool over"));
        } else if other.result.is_none() {
            other.ended = its_lease.map(|lease| lease.renewed.max(other.started));
            other.result = Some(ABANDONED.to_owned());
            other.message = Some(DIED.to_owned());
        }
    }
}

fn was_taken_over(run: &Run) -> bool {
    run.exit_code == Some(Exit::Busy.code())
}

pub fn approval_used(goal: &Goal, record: &Record) -> Option<String> {
    match &goal.intent {
        Intent::Resume { approval: Some(given), .. } => Some(given.to_string()),
        _ => record.approved.as_ref().filter(|_| goal.intent.rolls()).map(|approved| approved.approval.clone()),
    }
}
