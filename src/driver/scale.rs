//! `scale`. It needs no hold and no Lease, and works during a rollout.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::lease::{self, Standing};
use super::scene::Scene;
use super::{Session, locate, watch};
use crate::cluster::mirror::Mirror;
use crate::model::event::{Event, Outcome, PoolSummary, Report, Verdict};
use crate::model::kind::Kind;
use crate::model::pool::{PoolId, PoolKind, PoolName};
use crate::model::problem::{Exit, Problem};
use crate::model::request::Request;
use crate::model::view::{PoolView, State};
use crate::model::workload::Workload;
use crate::plan::admit::{check_stored_data, refuse_if_managed};
use crate::plan::write_record;

pub struct Scaling {
    pub replicas: u32,
    pub current_replicas: Option<u32>,
    pub resource_version: Option<String>,
    pub wait: bool,
    pub timeout: Option<Duration>,
    pub dry_run: bool,
    pub allow_managed: bool,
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
    session.announce();
    let sizes =
        ids.iter().map(|id| pools.view(id, |view| scaling.check(view).map(|()| view.desired())).unwrap_or(Ok(0)));
    let sizes: Vec<u32> = sizes.collect::<Result<_, _>>()?;
    let mut outcomes: Vec<Outcome> = Vec::new();
    for (id, from) in ids.iter().zip(sizes) {
        let written = if scaling.dry_run || from == scaling.replicas { Ok(()) } else { scaling.write(pools, id).await };
        outcomes.push(match (written, scaling.replicas) {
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
                (None, Some(scene)) => scaling.wait_for(scene, id, outcome).await,
                (blocked, None) => {
                    blocked.inspect(|why| session.warn(Some(id), format!("{}; {}", why.message, why.hints.join("; "))));
                    outcome
                }
            };
        }
        let (exit, result) = (outcome.exit, outcome.verdict);
        let noted = |view: &PoolView| {
            if view.deployment.is_some() { view.head.revision().unwrap_or(1) } else { view.revision() }
        };
        let (state, revision) = pools.view(id, |view| (view.state(), noted(view))).unzip();
        let report = Report {
            dry_run: scaling.dry_run,
            replicas: Some(scaling.replicas),
            ..Report::new(outcome, state, revision)
        };
        session.reporter.event(Some(id), Event::Result(Box::new(report)));
        (exit, result)
    };
    let results = join_all(ids.iter().zip(outcomes).map(conclude)).await;
    let exit = results.iter().map(|(exit, _)| *exit).find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done);
    if ids.len() > 1 {
        let summary = |(index, id): (usize, &PoolId)| {
            let (exit_code, result) = results.get(index).map(|(exit, result)| (exit.code(), *result)).unzip();
            PoolSummary { pool: id.to_string(), result, exit_code }
        };
        session.reporter.event(
            None,
            Event::Summary { exit_code: exit.code(), pools: ids.iter().enumerate().map(summary).collect() },
        );
    }
    Ok(exit)
}

/// A held pool follows its replicas only through a live run.
async fn why_blocked(session: &Session, pools: &Mirror, id: &PoolId) -> Option<Problem> {
    let identity = pools.view(id, |view| (view.state() == State::Held).then(|| view.identity()))??;
    if matches!(lease::judge(session, &identity, lease::OVERDUE).await.ok()?, Standing::Live(_)) {
        return None;
    }
    // The run may just have ended.
    pools.refresh(id).await.ok()?;
    pools.view(id, |view| view.state() == State::Held)?.then(|| {
        Problem::new(format!("the new size has no effect yet: {id} is held by an abandoned rollout"))
            .exit(Exit::Overruled)
            .hint(format!("run `mcmctl resume {id}` or `mcmctl pause {id}`"))
    })
}

impl Scaling {
    fn check(&self, view: &PoolView) -> Result<(), Problem> {
        let (id, desired, version) = (view.id, view.desired(), view.head.meta.version.to_string());
        if view.deployment.is_none() {
            check_stored_data(view)?;
        }
        if let Some(expected) = self.current_replicas.filter(|expected| *expected != desired) {
            return Err(Problem::new(format!("{id} has {desired} replicas, not the {expected} of --current-replicas")));
        }
        if let Some(expected) = self.resource_version.as_ref().filter(|expected| **expected != version) {
            return Err(Problem::new(format!(
                "{id} has the resource version {version}, not the {expected} of --resource-version"
            )));
        }
        if view.head.meta.deleted.is_some() {
            return Err(Problem::new(format!("{id} is being deleted")));
        }
        if view.bare().is_some_and(|bare| bare.cleaning) {
            return Err(Problem::new(format!("the rollout of {id} is cleaning up"))
                .hint(format!("try again in a moment; if the run has died, `mcmctl resume {id}` ends it")));
        }
        if desired == self.replicas { Ok(()) } else { refuse_if_managed(view, self.allow_managed, "a scale") }
    }

    /// The next write, if the pool needs one.
    fn request(&self, view: &PoolView) -> Option<Request> {
        let resize = |object: &Workload, replicas: u32, guarded: bool| {
            let merge = if guarded { Request::merge_if_unchanged } else { Request::merge };
            (object.replicas != replicas)
                .then(|| merge(object.kind, &object.meta, json!({"spec": {"replicas": replicas}})).to("scale"))
        };
        let Some(mut record) = view.record.filter(|record| record.bare.is_some()).cloned() else {
            // On a bare set, a rollout that began just now would make this the wrong write.
            let guarded =
                self.current_replicas.is_some() || self.resource_version.is_some() || view.head.kind == Kind::Set;
            return resize(view.head, self.replicas, guarded);
        };
        let size = &mut record.bare.as_mut()?.target.size;
        if std::mem::replace(size, self.replicas) != self.replicas {
            return write_record(view, &record);
        }
        // No run and no controller follows the size of a paused bare pool. The other set keeps its
        // healthy machines, and the trusted one makes up the rest.
        record.stop?;
        let (source, target) = (view.old_sets().next().filter(|source| source.set.replicas > 0), view.target);
        let (trusted, other) = if record.is_abort() || source.is_none() { (target, source) } else { (source, target) };
        let kept = other.map_or(0, |other| other.set.replicas.min(other.healthy()).min(self.replicas));
        other
            .and_then(|other| resize(other.set, kept, true))
            .or_else(|| resize(trusted?.set, self.replicas - kept, true))
    }

    /// Retries a conflict, but never a precondition that has failed.
    async fn write(&self, pools: &Mirror, id: &PoolId) -> Result<(), Problem> {
        let mut backoff = pools.link.backoff();
        loop {
            let next = pools.view(id, |view| {
                // Once the size is ours, the preconditions are spent; an unheard attempt may have set it.
                if view.desired() != self.replicas {
                    self.check(view)?;
                }
                Ok::<_, Problem>(self.request(view).map(|request| (request, view.bare().is_some())))
            });
            let Some((request, more)) = next.ok_or_else(|| Problem::new(format!("{id} has been deleted")))?? else {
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

    async fn wait_for(&self, scene: &Scene, id: &PoolId, scaled: Outcome) -> Outcome {
        let reached = |view: &PoolView| {
            let counts = view.counts();
            let observed =
                view.head.is_observed() && view.sets.iter().all(|set| set.set.is_observed() && set.doomed() == 0);
            if counts.desired != self.replicas {
                let message = format!("someone has scaled {id} to {} meanwhile", counts.desired);
                return Some(Outcome::of(Verdict::Superseded, Problem::new(message).exit(Exit::Overruled)));
            }
            // With two sets in use, a paused controller keeps the surge that the rollout had reached.
            let in_use = view.sets.iter().filter(|set| set.set.replicas > 0).count();
            let paused = view.deployment.filter(|_| view.state() == State::Paused && in_use > 1);
            let surge = paused
                .and_then(|live| live.strategy().amount("maxSurge").ok())
                .map_or(0, |surge| surge.rounded_up(self.replicas));
            let size = self.replicas.saturating_add(surge);
            let more =
                if surge > 0 { format!(", and {surge} more that the paused rollout keeps") } else { String::new() };
            (observed && counts.available == size && counts.total() == size)
                .then(|| Outcome { message: format!("{}, all available{more}", scaled.message), ..scaled.clone() })
        };
        watch::until(scene, id, self.timeout, reached).await.outcome
    }
}
