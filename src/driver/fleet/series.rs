//! Lets a retry of `replace --limit` keep to what its first attempt chose.
//!
//! Any other choice shrinks as it is carried out, while this one would take the next oldest machines. A pool in
//! mid-replacement has its choice in its record. This finds the pools that the same attempt had finished.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::cluster::ApiResult;
use crate::driver::rollout::journal::command_line;
use crate::driver::rollout::journal::run_list::RunList;
use crate::driver::rollout::lease::{self, LeaseId};
use crate::driver::session::Session;
use crate::driver::user::is_same_process;
use crate::model::event::{Outcome, Verdict};
use crate::model::pool::{PoolId, PoolView, Snapshot};
use crate::model::problem::Problem;
use crate::model::stored::record::Criteria;
use crate::model::stored::runs::{Run, Runs};
use crate::model::values::Time;
use crate::plan::goal::{Goal, Intent, Selection, Series};

const POOLS_AT_ONCE: usize = 16;

/// What a pool shows of earlier attempts.
struct Trace {
    id: PoolId,
    /// The series of its unfinished replacement, if that has the same criteria.
    unfinished: Option<String>,
    /// Its last run, if that was the same command, and has left nothing to do.
    finished: Option<Run>,
    /// That run was killed after its last write to the pool, so nobody has heard that it succeeded.
    was_cut_short: bool,
    /// Who has its Lease.
    holder: Option<String>,
    run_list: RunList,
}

/// Gives the goal the series of the attempt that it continues, or else a new one.
pub async fn take_up(
    session: &Session,
    chosen: &[(&Snapshot, Vec<PoolId>)],
    goal: &mut Goal,
    dry_run: bool,
) -> Result<(), Problem> {
    let Intent::Replace(Selection::Matching(criteria @ Criteria { limit: Some(_), .. })) = &goal.intent else {
        return Ok(());
    };
    let command = command_line::of_intent(&goal.intent);
    let views = chosen.iter().flat_map(|(snapshot, ids)| ids.iter().filter_map(|id| PoolView::of(snapshot, id)));
    let read = |view| trace(session, view, criteria, &command);
    let traces: Vec<Trace> = stream::iter(views).map(read).buffered(POOLS_AT_ONCE).try_collect().await?;
    let series_left = |trace: &Trace| {
        // The process may have gone on to the next pool, and have taken no more than its Lease.
        let went_on = |run: &Run| {
            traces.iter().filter_map(|other| other.holder.as_ref()).any(|holder| is_same_process(holder, &run.holder))
        };
        let cut_short = trace.finished.as_ref().filter(|run| trace.was_cut_short || went_on(run));
        trace.unfinished.clone().or_else(|| cut_short?.series.clone())
    };
    let id = traces.iter().find_map(series_left).unwrap_or_else(|| session.run_ids.issue());
    let finished =
        traces.iter().filter(|trace| trace.finished.as_ref().is_some_and(|run| run.series.as_ref() == Some(&id)));
    for trace in finished.clone().filter(|trace| trace.was_cut_short && !dry_run) {
        trace.run_list.update(&session.control, |runs| note_success(runs, session.control.now())).await?;
    }
    goal.series = Some(Series { finished_pools: Arc::new(finished.map(|trace| trace.id.clone()).collect()), id });
    Ok(())
}

async fn trace(session: &Session, view: PoolView<'_>, criteria: &Criteria, command: &str) -> ApiResult<Trace> {
    let run_list = RunList::of(&view);
    let replacing = view.record.and_then(|record| record.replacing.as_ref());
    let unfinished = replacing
        .filter(|replacing| replacing.criteria.as_ref() == Some(criteria))
        .and_then(|same| same.series.clone());
    let last_run = run_list.read(&session.control).await.ok().and_then(|mut list| list.runs.pop());
    let has_left_nothing = |run: &Run| view.record.is_none() && run.exit_code.is_none_or(|code| code == 0);
    let finished =
        last_run.filter(|run| format!("{} ", run.command).starts_with(&format!("{command} ")) && has_left_nothing(run));
    let holder = lease::read(session, &LeaseId::to_drive(view.id)).await?.map(|lease| lease.holder);
    let was_cut_short =
        finished.as_ref().is_some_and(|run| run.result.is_none() || holder.as_ref() == Some(&run.holder));
    Ok(Trace { id: view.id.clone(), unfinished, finished, was_cut_short, holder, run_list })
}

/// Once this has been said, the same command chooses anew.
fn note_success(runs: &mut Runs, now: Time) {
    if let Some(run) = runs.runs.last_mut().filter(|run| run.result.is_none()) {
        run.end(&Outcome::ok(Verdict::Succeeded, "it was killed after it had replaced its machines"), now);
    }
}
