//! Another run that may be driving the pool: telling whether it is alive, and asking it to stop.

use std::time::Duration;

use tokio::time::Instant;

use super::lease::{self, LeaseId, SeenLease, Standing, Vacancy};
use crate::cluster::ApiResult;
use crate::driver::observer::Observer;
use crate::model::pool::{PoolId, PoolView, State};
use crate::model::problem::Problem;
use crate::model::stored::record::{Record, Stop, StopCause, StopStage};
use crate::plan::goal::{Goal, Intent};
use crate::plan::run::storage;

/// How long `pause` waits for a live run to hand over.
const PAUSE_LIMIT: Duration = Duration::from_secs(30);

/// How the Lease of the name `identity` stands. A person's pause asks a live run to stop, and waits for it.
pub async fn standing(observer: &Observer, id: &PoolId, identity: &PoolId, goal: &Goal) -> Result<Standing, Problem> {
    let Observer { session, pools, .. } = observer;
    let identity = &LeaseId::to_drive(identity);
    if goal.take_over {
        return lease::vacancy(session, identity, true).await.map(Standing::Vacant);
    }
    let seen = lease::read(session, identity).await.map_err(|error| lease::explain(session, error))?;
    let (pausing, began) = (matches!(goal.intent, Intent::Pause { stale: false }), Instant::now());
    if pausing {
        session.user.ask(&session.control).await;
        ask_for_pause(observer, id, goal).await?;
    }
    let Some(seen) = seen else { return Ok(Standing::Vacant(Vacancy::unseen(identity))) };
    let seconds = lease::DURATION.as_secs();
    let message = format!("{} holds the Lease; watching it for up to {seconds}s to see if it is alive", seen.holder);
    session.say(Some(id), message);
    loop {
        let standing = lease::judge(session, identity, lease::DURATION).await?;
        pools.refresh(id).await?;
        if !pausing || !matches!(standing, Standing::Live(_)) || began.elapsed() >= PAUSE_LIMIT {
            return Ok(standing);
        }
        // The run may have written its record only now.
        ask_for_pause(observer, id, goal).await?;
    }
}

/// The same for a dry run, which asks nobody to stop and takes no Lease. One that it cannot read is taken to be free.
pub async fn foresee_standing(observer: &Observer, identity: &PoolId, goal: &Goal) -> Standing {
    let (session, id) = (&observer.session, LeaseId::to_drive(identity));
    let ends_a_live_run = goal.take_over || matches!(goal.intent, Intent::Pause { stale: false });
    let is_recent = |seen: SeenLease| seen.is_recent(session.control.now());
    if !ends_a_live_run
        && lease::read(session, &id).await.is_ok_and(|seen| seen.is_some_and(is_recent))
        && let Ok(live @ Standing::Live(_)) = lease::judge(session, &id, lease::DURATION).await
    {
        return live;
    }
    Standing::Vacant(Vacancy::unseen(&id))
}

/// Notes the pause in the record, where a live run sees it and a later one finds it.
async fn ask_for_pause(observer: &Observer, id: &PoolId, goal: &Goal) -> ApiResult<()> {
    let Observer { session, pools, .. } = observer;
    let ask = |view: &PoolView| {
        let record = view.record.filter(|record| !record.is_pause_asked() && view.state() != State::Released)?;
        let options = goal.options.over(&record.options);
        let earlier = record.stop.clone().unwrap_or_else(|| Stop::new(StopCause::Operator, StopStage::Asked));
        let stop =
            Stop { pause_asked: true, at: Some(session.control.now()), by: Some(session.user.name()), ..earlier };
        storage::with_record(view, &Record { options, stop: Some(stop), ..record.clone() }).request()
    };
    pools.write_until_settled(id, ask).await
}
