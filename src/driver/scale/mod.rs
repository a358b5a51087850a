//! `scale`. It is one write, also during a rollout. Only a rollout that has stopped or died has to be held for it.

mod shrinks;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;

use crate::cluster::Mirror;
use crate::driver::inspect::watch;
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::prerequisites::fence_policy::{self, FencePolicy};
use crate::driver::rollout::lease::{self, LeaseId, Standing};
use crate::driver::rollout::rival;
use crate::driver::rollout::runner::Runner;
use crate::driver::session::Session;
use crate::model::event::{Event, Outcome, Report, Verdict};
use crate::model::objects::Kind;
use crate::model::pool::{PoolId, PoolKind, PoolName, PoolView, State};
use crate::model::problem::{Exit, Problem};
use crate::plan::admit::check_resize;
use crate::plan::goal::{Goal, Intent, Resize};
use crate::plan::scale::is_resized_by_scale;
use crate::plan::scale::shrink::Shrink;

pub struct Scaling {
    pub resize: Resize,
    pub wait: bool,
    pub timeout: Option<Duration>,
    pub dry_run: bool,
    /// False is `--no-drain`.
    pub looks_at_pods: bool,
}

/// Reads only the named objects if that settles what they are, since most of a `scale` is its round trips.
pub async fn load_named(session: &Session, names: &[PoolName]) -> Result<Rc<Mirror>, Problem> {
    let mirror = Mirror::of_pools(&session.control, session.place());
    // The names as they were typed, or in full.
    let mut read = Vec::new();
    for typed in names {
        let PoolName { kind, name } = typed;
        for other in
            [PoolKind::Deployment, PoolKind::Bare].into_iter().filter(|other| kind.is_none_or(|kind| kind == *other))
        {
            mirror.reread(other.kind(), name).await?;
        }
        // Without `mcd/`, only a list can show that the name is not that of a bare set which has been replaced.
        let may_be_short = *kind == Some(PoolKind::Deployment) && !mirror.snapshot().deployments.contains_key(name);
        let wanted = if may_be_short { typed.with_prefix(&session.namespace) } else { typed.clone() };
        if may_be_short {
            mirror.reread(Kind::Deployment, &wanted.name).await?;
        }
        read.push(wanted);
    }
    let suffices = {
        let snapshot = mirror.snapshot();
        read.iter().all(|name| locate::resolve_exactly(&snapshot, &session.namespace, name).is_ok())
            && snapshot.sets.values().all(|set| set.record.is_none())
            && snapshot.deployments.values().all(|live| live.record.is_none() && !live.is_paused())
    };
    if suffices { Ok(mirror) } else { Ok(locate::load_pools(session).await?) }
}

pub async fn run(session: &Session, pools: &Mirror, ids: &[PoolId], scaling: &Scaling) -> Result<Exit, Problem> {
    let resize = &scaling.resize;
    session.announce();
    let sizes = ids
        .iter()
        .map(|id| pools.view(id, |view| check_resize(resize, view).map(|()| view.desired())).unwrap_or(Ok(0)));
    let sizes: Vec<u32> = sizes.collect::<Result<_, _>>()?;
    let shrinking = ids.iter().zip(&sizes).filter(|(_, size)| **size > resize.replicas).map(|(id, _)| id.clone());
    let shrinks = shrinks::assess(session, &Vec::from_iter(shrinking), scaling).await?;
    let outcomes = resize_in_turn(session, pools, ids.iter().zip(sizes), &shrinks, scaling).await;

    let mut observer = None;
    if scaling.wait && !scaling.dry_run {
        let watching = observer.insert(Observer::new(session, locate::load_pools(session).await?));
        locate::load_machines(&watching.pools, ids).await?;
        watching.follow(false);
    }
    let conclude = async |(id, mut outcome): (&PoolId, Outcome)| {
        if outcome.exit == Exit::Done {
            outcome = follow_up(session, pools, observer.as_deref(), id, scaling, outcome).await;
        }
        report(session, pools, id, scaling, outcome, shrinks.get(id))
    };
    let results = join_all(ids.iter().zip(outcomes).map(conclude)).await;

    let exit = results.iter().map(|(_, exit)| *exit).find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done);
    if ids.len() > 1 {
        let results = ids.iter().enumerate().map(|(index, id)| (id, results.get(index).copied()));
        session.reporter.event(None, Event::summary(exit, false, results));
    }
    Ok(exit)
}

/// Resizes one pool after the other, up to the first that fails. Each comes with the size that it had.
async fn resize_in_turn(
    session: &Session,
    pools: &Mirror,
    sizes: impl Iterator<Item = (&PoolId, u32)>,
    shrinks: &BTreeMap<PoolId, Shrink>,
    scaling: &Scaling,
) -> Vec<Outcome> {
    let (resize, to) = (&scaling.resize, scaling.resize.replicas);
    let mut outcomes = Vec::new();
    for (id, from) in sizes {
        let written =
            if scaling.dry_run { Ok(Vec::new()) } else { write(session, resize, pools, id, shrinks.get(id)).await };
        let done = if to == from {
            Outcome::ok(Verdict::Unchanged, format!("{id} has {to} replicas already"))
        } else {
            let scaled = if scaling.dry_run { "would be scaled" } else { "scaled" };
            Outcome::ok(Verdict::Succeeded, format!("{id} {scaled} from {from} to {to}"))
        };
        let outcome = match written {
            Ok(hints) => Outcome { hints, ..done },
            Err(problem) => Outcome::of(Verdict::Failed, problem),
        };
        let has_failed = outcome.exit != Exit::Done;
        outcomes.push(outcome);
        if has_failed {
            break;
        }
    }
    outcomes
}

/// Makes sure that the new size has an effect. With an observer, as under `--wait`, waits until it has had it.
async fn follow_up(
    session: &Session,
    pools: &Mirror,
    observer: Option<&Observer>,
    id: &PoolId,
    scaling: &Scaling,
    mut outcome: Outcome,
) -> Outcome {
    if is_abandoned(session, pools, id).await {
        match take_over(session, pools, id, scaling).await {
            Ok(hints) => outcome.hints = hints,
            Err(problem) => return Outcome::of(Verdict::Paused, problem),
        }
    }
    let Some(observer) = observer else { return outcome };
    let reached = |view: &PoolView| scaling.resize.reached(view, &outcome);
    watch::until(observer, id, scaling.timeout, reached).await.outcome
}

fn report(
    session: &Session,
    pools: &Mirror,
    id: &PoolId,
    scaling: &Scaling,
    outcome: Outcome,
    shrink: Option<&Shrink>,
) -> (Verdict, Exit) {
    let ended = (outcome.verdict, outcome.exit);
    // The sets of a deployment that has no rollout may not have been read, so its own annotation has to do.
    let revision_of = |view: &PoolView| {
        if view.deployment.is_some() && view.record.is_none() {
            view.head.revision().unwrap_or(1)
        } else {
            view.revision()
        }
    };
    let (state, revision) = pools.view(id, |view| (view.state(), revision_of(view))).unzip();
    let replicas = Some(scaling.resize.replicas);
    let forecast = shrink.map(|shrink| shrink.forecast.clone());
    let report = Report { dry_run: scaling.dry_run, replicas, forecast, ..Report::new(outcome, state, revision) };
    session.reporter.event(Some(id), Event::Result(Box::new(report)));
    ended
}

/// A held pool follows its replicas only through a live run.
async fn is_abandoned(session: &Session, pools: &Mirror, id: &PoolId) -> bool {
    let held_as = || pools.view(id, |view| view.held_as().filter(|_| !is_resized_by_scale(view))).flatten();
    let Some(identity) = held_as() else { return false };
    let standing = lease::judge(session, &LeaseId::to_drive(&identity), lease::OVERDUE).await;
    // The run may just have ended.
    !matches!(standing, Ok(Standing::Live(_))) && pools.refresh(id).await.is_ok() && held_as().is_some()
}

/// Stops the rollout that a dead run has left, at the pool's new size. Returns what there is to say of it.
async fn take_over(session: &Session, pools: &Mirror, id: &PoolId, scaling: &Scaling) -> Result<Vec<String>, Problem> {
    let no_effect =
        || lease::abandoned(pools, id, format!("the new size has no effect yet: {id} is held, and no run drives it"));
    if pools.view(id, |view| view.record.is_some()) != Some(true) {
        return Err(no_effect());
    }
    if scaling.dry_run {
        return Ok(vec!["its run has died, so a real run would take the pool over and stop its rollout".to_owned()]);
    }

    let resize = Resize { current_replicas: None, resource_version: None, ..scaling.resize.clone() };
    let hints = resize_stopped_rollout(session, &resize, id).await?;
    pools.refresh(id).await?;
    let is_still_stuck = pools.view(id, |view| view.state() == State::Held && !is_resized_by_scale(view));
    if is_still_stuck == Some(true) { Err(no_effect()) } else { Ok(hints) }
}

/// Retries a conflict, but never a precondition that has failed. Returns what there is to say of a stopped rollout.
async fn write(
    session: &Session,
    resize: &Resize,
    pools: &Mirror,
    id: &PoolId,
    shrink: Option<&Shrink>,
) -> Result<Vec<String>, Problem> {
    if let Some(shrink) = shrink {
        shrinks::steer(session, shrink).await?;
    }

    let mut backoff = pools.connection.backoff();
    loop {
        if pools.view(id, |view| resize.needs_hold(view)) == Some(true) {
            let hints = resize_stopped_rollout(session, resize, id).await?;
            pools.refresh(id).await?;
            return Ok(hints);
        }
        let next = pools.view(id, |view| {
            // Once the size is ours, the preconditions are spent; an unheard attempt may have set it.
            if view.desired() != resize.replicas {
                check_resize(resize, view)?;
            }
            Ok::<_, Problem>(resize.request(view).map(|request| (request, view.record.is_some())))
        });
        let Some((request, in_rollout)) = next.ok_or_else(|| Problem::deleted(id))?? else {
            return Ok(Vec::new());
        };
        match pools.connection.cluster.send(&request).await {
            Ok(_) => return Ok(Vec::new()),
            Err(error) => backoff.after_write(error.during(&request)).await?,
        }
        if in_rollout { pools.refresh(id).await? } else { pools.reread(request.kind, &request.name).await? }
    }
}

/// Takes hold, resizes the sets by the rules of a running rollout, and leaves the pool stopped as it was.
async fn resize_stopped_rollout(session: &Session, resize: &Resize, id: &PoolId) -> Result<Vec<String>, Problem> {
    let observer = Observer::new(session, locate::load_pools(session).await?);
    locate::load_machines(&observer.pools, std::slice::from_ref(id)).await?;
    let has_fence_policy =
        fence_policy::for_pools(&observer.pools, std::slice::from_ref(id)).await == FencePolicy::Enforced;
    let goal = Goal { run: session.run_ids.issue(), has_fence_policy, ..Goal::new(Intent::Scale(resize.clone())) };
    let identity = observer.pools.view(id, |view| view.identity()).ok_or_else(|| Problem::deleted(id))?;
    let lease_id = LeaseId::to_drive(&identity);
    let vacancy = match rival::standing(&observer, id, &identity, &goal).await? {
        Standing::Vacant(vacancy) => vacancy,
        Standing::Live(seen) => {
            let problem = Problem { hints: Vec::new(), ..seen.busy(&lease_id) };
            return Err(problem.hint("it is about to take the rollout up; run this command again in a moment"));
        }
    };
    // A dead run may have left cordons, and Pods outside their ReplicaSets. The stop puts both right if it can.
    let ids = std::slice::from_ref(id);
    let has_pods_out = observer.pools.view(id, |view| view.record.is_some_and(|record| record.pods_out)) == Some(true);
    if has_pods_out {
        observer.load_nodes_and_pods(ids).await.ok();
    } else if observer.pools.view(id, |view| view.withdrawn().next().is_some()) == Some(true) {
        observer.load_nodes(ids).await.ok();
    }
    let _orderly = session.signals.guard();
    observer.follow(has_pods_out);
    let lease = vacancy.take(session, &goal.run).await?;
    let (outcome, _) = Runner::new(&observer, id, &goal, Some(lease.state.clone())).run().await;
    lease.release().await;
    match outcome {
        Outcome { exit: Exit::Done, hints, .. } => Ok(hints),
        Outcome { exit, message, hints, .. } => Err(Problem { exit, message, hints }),
    }
}
