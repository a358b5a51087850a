//! Who has done what to a pool: its last runs for `history --runs`, and its stop for `status`.

use serde::Serialize;

use crate::cluster::Mirror;
use crate::driver::rollout::journal::run_list::RunList;
use crate::driver::rollout::lease::{self, LeaseId};
use crate::driver::session::Session;
use crate::driver::user;
use crate::model::pool::{PoolId, PoolView, State};
use crate::model::problem::Problem;
use crate::model::stored::runs::{ABANDONED, DIED, RUNNING, Run};
use crate::model::values::Time;

/// A stored run, with every field present and a result also for one that has reported none.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    pub id: String,
    pub started: Time,
    pub ended: Option<Time>,
    pub user: Option<String>,
    pub holder: String,
    pub command: String,
    pub change: String,
    pub change_cause: Option<String>,
    pub restart: Option<String>,
    pub result: String,
    pub exit_code: Option<u8>,
    pub message: Option<String>,
    pub repeats: u32,
}

impl RunSummary {
    pub fn who(&self) -> String {
        self.user.clone().unwrap_or_else(|| user::unverified(user::account_of(&self.holder)))
    }
}

/// The pool's last runs, oldest first.
pub async fn runs(session: &Session, pools: &Mirror, id: &PoolId) -> Result<Vec<RunSummary>, Problem> {
    let (run_list, identity) =
        pools.view(id, |view| (RunList::of(view), view.identity())).ok_or_else(|| Problem::deleted(id))?;
    // A run notes its end before it gives up the Lease. So in this order, one that is just ending does not look dead.
    let lease = lease::read(session, &LeaseId::to_drive(&identity)).await?;
    let stored = run_list.read(&session.control).await?;
    let summarise = |run: Run| {
        let its_lease = lease.as_ref().filter(|lease| lease.holder == run.holder);
        let (result, ended, message) = match (run.result, its_lease) {
            (Some(result), _) => (result, run.ended, run.message),
            (None, Some(lease)) if lease.is_recent(session.control.now()) => (RUNNING.to_owned(), None, None),
            (None, _) => (ABANDONED.to_owned(), its_lease.map(|lease| lease.renewed), Some(DIED.to_owned())),
        };
        let Run { id, started, user, holder, command, change, change_cause, restart, exit_code, repeats, .. } = run;
        RunSummary {
            id,
            started,
            ended,
            user,
            holder,
            command,
            change,
            change_cause,
            restart,
            result,
            exit_code,
            message,
            repeats,
        }
    };
    Ok(stored.runs.into_iter().map(summarise).collect())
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
