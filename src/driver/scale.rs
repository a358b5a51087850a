//! `scale`. It is one write, also during a rollout. Only a rollout that has stopped has to be held for it.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;

use super::inspect::watch;
use super::locate;
use super::observer::Observer;
use super::prerequisites::fence_policy;
use super::rollout::lease::{self, Lease, LeaseId, Standing};
use super::rollout::rival;
use super::rollout::runner::Runner;
use super::session::Session;
use crate::cluster::mirror::Mirror;
use crate::driver::prerequisites::fence_policy::FencePolicy;
use crate::model::event::{Event, Outcome, Report, Verdict};
use crate::model::objects::kind::Kind;
use crate::model::pool::id::{PoolId, PoolKind, PoolName};
use crate::model::pool::view::PoolView;
use crate::model::problem::{Exit, Problem};
use crate::plan::admit::check_resize;
use crate::plan::goal::{Goal, Intent, Resize};
use crate::plan::scale::is_resized_by_scale;

pub struct Scaling {
    pub resize: Resize,
    pub wait: bool,
    pub timeout: Option<Duration>,
    pub dry_run: bool,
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
    let outcomes = resize_in_turn(session, pools, ids, sizes, scaling).await;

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
        report(session, pools, id, scaling, outcome)
    };
    let results = join_all(ids.iter().zip(outcomes).map(conclude)).await;

    let exit = results.iter().map(|(_, exit)| *exit).find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done);
    if ids.len() > 1 {
        session.reporter.event(None, Event::summary(exit, ids, results.into_iter().map(Some)));
    }
    Ok(exit)
}

/// Resizes one pool after the other, up to the first that fails. `sizes` are those that they had.
async fn resize_in_turn(
    session: &Session,
    pools: &Mirror,
    ids: &[PoolId],
    sizes: Vec<u32>,
    scaling: &Scaling,
) -> Vec<Outcome> {
    let (resize, to) = (&scaling.resize, scaling.resize.replicas);
    let mut outcomes = Vec::new();
    for (id, from) in ids.iter().zip(sizes) {
        let written = if scaling.dry_run { Ok(Vec::new()) } else { write(session, resize, pools, id).await };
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

/// Tells if the new size can have no effect yet. With an observer, as under `--wait`, waits until it has had it.
async fn follow_up(
    session: &Session,
    pools: &Mirror,
    observer: Option<&Observer>,
    id: &PoolId,
    scaling: &Scaling,
    outcome: Outcome,
) -> Outcome {
    match (why_blocked(session, pools, id).await, observer) {
        (Some(problem), Some(_)) => Outcome::of(Verdict::Paused, problem),
        (Some(problem), None) => {
            session.warn(Some(id), format!("{}; {}", problem.message, problem.hints.join("; ")));
            outcome
        }
        (None, Some(observer)) => {
            let reached = |view: &PoolView| scaling.resize.reached(view, &outcome);
            watch::until(observer, id, scaling.timeout, reached).await.outcome
        }
        (None, None) => outcome,
    }
}

fn report(session: &Session, pools: &Mirror, id: &PoolId, scaling: &Scaling, outcome: Outcome) -> (Verdict, Exit) {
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
    let report = Report { dry_run: scaling.dry_run, replicas, ..Report::new(outcome, state, revision) };
    session.reporter.event(Some(id), Event::Result(Box::new(report)));
    ended
}

/// A held pool follows its replicas only through a live run.
async fn why_blocked(session: &Session, pools: &Mirror, id: &PoolId) -> Option<Problem> {
    let identity = pools.view(id, |view| view.held_as().filter(|_| !is_resized_by_scale(view)))??;
    if matches!(lease::judge(session, &LeaseId::to_drive(&identity), lease::OVERDUE).await.ok()?, Standing::Live(_)) {
        return None;
    }
    // The run may just have ended.
    pools.refresh(id).await.ok()?;
    pools.view(id, |view| view.held_as())??;
    Some(lease::abandoned(id, format!("the new size has no effect yet: {id} is held by an abandoned rollout")))
}

/// Retries a conflict, but never a precondition that has failed. Returns what there is to say of a stopped rollout.
async fn write(session: &Session, resize: &Resize, pools: &Mirror, id: &PoolId) -> Result<Vec<String>, Problem> {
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
    let abandoned = match rival::standing(&observer, id, &identity, &goal).await? {
        Standing::Free => None,
        Standing::Abandoned(seen) => Some(seen),
        Standing::Live(seen) => {
            let problem = Problem { hints: Vec::new(), ..seen.busy(&lease_id) };
            return Err(problem.hint("it is about to take the rollout up; run this command again in a moment"));
        }
    };
    let _orderly = session.signals.guard();
    observer.follow(false);
    let lease = Lease::acquire(session, &lease_id, &goal.run, abandoned, false).await?;
    let (outcome, _) = Runner::new(&observer, id, &goal, None, Some(lease.state.clone())).run().await;
    lease.release().await;
    match outcome {
        Outcome { exit: Exit::Done, hints, .. } => Ok(hints),
        Outcome { exit, message, hints, .. } => Err(Problem { exit, message, hints }),
    }
}
