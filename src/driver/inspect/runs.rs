//! Who has done what to a pool: its last runs for `history --runs`, and its stop for `status`.

use futures::{StreamExt, stream};
use serde::Serialize;

use crate::cluster::ApiResult;
use crate::driver::rollout::journal::run_list::RunList;
use crate::driver::rollout::lease::{self, LeaseId};
use crate::driver::session::Session;
use crate::driver::user;
use crate::model::pool::{PoolView, State};
use crate::model::stored::runs::{ABANDONED, DIED, RUNNING, Run};
use crate::model::values::Time;

/// A stored run, with every field present and a result also for one that has reported none.
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    pub namespace: String,
    pub pool: String,
    pub id: String,
    pub started: Time,
    pub ended: Option<Time>,
    pub user: Option<String>,
    pub holder: String,
    pub command: String,
    pub change: String,
    pub change_cause: Option<String>,
    pub restart: Option<String>,
    pub approval: Option<String>,
    pub result: String,
    pub exit_code: Option<u8>,
    pub message: Option<String>,
    pub repeats: u32,
}

impl RunSummary {
    /// Whether it was at work at this time or later.
    pub fn reaches(&self, time: Time) -> bool {
        self.result == RUNNING || self.ended.unwrap_or(self.started) >= time
    }

    pub fn who(&self) -> String {
        self.user.clone().unwrap_or_else(|| user::unverified(user::account_of(&self.holder)))
    }
}

/// The reader's role may get a Lease but not list them, so those of this many pools are read side by side.
const POOLS_AT_ONCE: usize = 16;

/// The pool's last runs, oldest first.
pub async fn runs(session: &Session, run_list: &RunList) -> ApiResult<Vec<RunSummary>> {
    let (pool, mut stored, mut lease) = (&run_list.pool, run_list.read(&session.control).await?, None);
    if stored.runs.iter().any(|run| run.result.is_none()) {
        // A run notes its end before it gives up the Lease. So in this order, one that is just ending does not look dead.
        lease = lease::read(session, &LeaseId::to_drive(pool)).await?;
        stored = run_list.read(&session.control).await?;
    }
    let summarise = |run: Run| {
        let its_lease = lease.as_ref().filter(|lease| lease.holder == run.holder);
        let (result, ended, message) = match (run.result, its_lease) {
            (Some(result), _) => (result, run.ended, run.message),
            (None, Some(lease)) if lease.is_recent(session.control.now()) => (RUNNING.to_owned(), None, None),
            (None, _) => (ABANDONED.to_owned(), its_lease.map(|lease| lease.renewed), Some(DIED.to_owned())),
        };
        let Run {
            id, started, user, holder, command, change, change_cause, restart, approval, exit_code, repeats, ..
        } = run;
        let (namespace, pool) = (pool.place.namespace.to_string(), pool.to_string());
        RunSummary {
            namespace,
            pool,
            id,
            started,
            ended,
            user,
            holder,
            command,
            change,
            change_cause,
            restart,
            approval,
            result,
            exit_code,
            message,
            repeats,
        }
    };
    Ok(stored.runs.into_iter().map(summarise).collect())
}

/// The same for each of these pools, in their order.
pub async fn runs_of_all(session: &Session, run_lists: &[RunList]) -> Vec<ApiResult<Vec<RunSummary>>> {
    stream::iter(run_lists).map(|run_list| runs(session, run_list)).buffered(POOLS_AT_ONCE).collect().await
}

/// When a rollout was stopped, and by whom.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StopSummary {
    pub at: Time,
    /// Null if the pool was paused without mcmctl.
    pub by: Option<String>,
    /// Whether a person asked for a pause. If not, `by` is the user whose run stopped.
    pub pause_asked: bool,
}

impl StopSummary {
    pub fn of(view: &PoolView) -> Option<Self> {
        let stop = view.record.filter(|_| view.state() != State::Released)?.stop.as_ref()?;
        Some(Self { at: stop.at?, by: stop.by.clone(), pause_asked: view.is_paused_by_operator() })
    }
}
