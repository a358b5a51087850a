//! `scale`. It needs no hold and no Lease, and works during a rollout.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;

use super::lease::{self, Standing};
use super::scene::Scene;
use super::{Session, locate, watch};
use crate::cluster::mirror::Mirror;
use crate::model::event::{Event, Outcome, Report, Verdict};
use crate::model::pool::{PoolId, PoolKind, PoolName};
use crate::model::problem::{Exit, Problem};
use crate::model::view::PoolView;
use crate::plan::scale::Resize;

pub struct Scaling {
    pub resize: Resize,
    pub wait: bool,
    pub timeout: Option<Duration>,
    pub dry_run: bool,
}

/// Reads only the named objects if that settles what they are, since most of a `scale` is its round trips.
pub async fn load_named(session: &Session, names: &[PoolName]) -> Result<Rc<Mirror>, Problem> {
    let mirror = Mirror::new(&session.control, &session.namespace);
    for PoolName { kind, name } in names {
        for other in
            [PoolKind::Deployment, PoolKind::Bare].into_iter().filter(|other| kind.is_none_or(|kind| kind == *other))
        {
            mirror.reread(other.kind(), name).await?;
        }
    }
    let suffices = {
        let snapshot = mirror.snapshot();
        names.iter().all(|name| locate::resolve(&snapshot, &session.namespace, name).is_ok())
            && snapshot.sets.values().all(|set| set.record.is_none())
    };
    if suffices { Ok(mirror) } else { Ok(locate::load_pools(session).await?) }
}

pub async fn run(session: &Session, pools: &Mirror, ids: &[PoolId], scaling: &Scaling) -> Result<Exit, Problem> {
    let resize = &scaling.resize;
    session.announce();
    let sizes =
        ids.iter().map(|id| pools.view(id, |view| resize.check(view).map(|()| view.desired())).unwrap_or(Ok(0)));
    let sizes: Vec<u32> = sizes.collect::<Result<_, _>>()?;
    let mut outcomes: Vec<Outcome> = Vec::new();
    for (id, from) in ids.iter().zip(sizes) {
        let written = if scaling.dry_run || from == resize.replicas { Ok(()) } else { write(resize, pools, id).await };
        outcomes.push(match (written, resize.replicas) {
            (Err(problem), _) => Outcome::of(Verdict::Failed, problem),
            (Ok(()), to) if to == from => Outcome::ok(Verdict::Unchanged, format!("{id} has {to} replicas already")),
            (Ok(()), to) => Outcome::ok(Verdict::Succeeded, format!("{id} scaled from {from} to {to}")),
        });
        if outcomes.last().is_some_and(|outcome| outcome.exit != Exit::Done) {
            break;
        }
    }
    let mut scene = None;
    if scaling.wait && !scaling.dry_run {
        let waited = scene.insert(Scene::new(session, locate::load_pools(session).await?));
        locate::load_machines(&waited.pools, ids).await?;
        waited.follow(false);
    }
    let conclude = async |(id, mut outcome): (&PoolId, Outcome)| {
        if outcome.exit == Exit::Done {
            let blocked = why_blocked(session, pools, id).await;
            outcome = match (blocked, &scene) {
                (Some(problem), Some(_)) => Outcome::of(Verdict::Paused, problem),
                (None, Some(scene)) => {
                    watch::until(scene, id, scaling.timeout, |view| resize.reached(view, &outcome)).await.outcome
                }
                (blocked, None) => {
                    blocked.inspect(|why| session.warn(Some(id), format!("{}; {}", why.message, why.hints.join("; "))));
                    outcome
                }
            };
        }
        let ended = (outcome.verdict, outcome.exit);
        let noted = |view: &PoolView| {
            if view.deployment.is_some() { view.head.revision().unwrap_or(1) } else { view.revision() }
        };
        let (state, revision) = pools.view(id, |view| (view.state(), noted(view))).unzip();
        let report = Report {
            dry_run: scaling.dry_run,
            replicas: Some(resize.replicas),
            ..Report::new(outcome, state, revision)
        };
        session.reporter.event(Some(id), Event::Result(Box::new(report)));
        ended
    };
    let results = join_all(ids.iter().zip(outcomes).map(conclude)).await;
    let exit = results.iter().map(|(_, exit)| *exit).find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done);
    if ids.len() > 1 {
        session.reporter.event(None, Event::summary(exit, ids, results.into_iter().map(Some)));
    }
    Ok(exit)
}

/// A held pool follows its replicas only through a live run.
async fn why_blocked(session: &Session, pools: &Mirror, id: &PoolId) -> Option<Problem> {
    let identity = pools.view(id, |view| view.held_as())??;
    if matches!(lease::judge(session, &identity, lease::OVERDUE).await.ok()?, Standing::Live(_)) {
        return None;
    }
    // The run may just have ended.
    pools.refresh(id).await.ok()?;
    pools.view(id, |view| view.held_as())??;
    Some(lease::abandoned(id, format!("the new size has no effect yet: {id} is held by an abandoned rollout")))
}

/// Retries a conflict, but never a precondition that has failed.
async fn write(resize: &Resize, pools: &Mirror, id: &PoolId) -> Result<(), Problem> {
    let mut backoff = pools.link.backoff();
    loop {
        let next = pools.view(id, |view| {
            // Once the size is ours, the preconditions are spent; an unheard attempt may have set it.
            if view.desired() != resize.replicas {
                resize.check(view)?;
            }
            Ok::<_, Problem>(resize.request(view).map(|request| (request, view.bare().is_some())))
        });
        let Some((request, more)) = next.ok_or_else(|| Problem::deleted(id))?? else {
            return Ok(());
        };
        match pools.link.cluster.send(&request).await {
            Ok(_) if !more => return Ok(()),
            Ok(_) => {}
            Err(error) => backoff.after_write(error.during(&request)).await?,
        }
        if more { pools.refresh(id).await? } else { pools.reread(request.kind, &request.name).await? }
    }
}
