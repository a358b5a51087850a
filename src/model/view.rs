//! One pool as the operator thinks of it. The planner, `status`, `get` and the bars all count through this.

use std::time::Duration;

use serde::Serialize;

use super::history::{History, Revision};
use super::keys;
use super::kind::Kind;
use super::machine::Machine;
use super::members::Members;
use super::meta::text;
use super::pool::{PoolId, PoolKind};
use super::problem::Problem;
use super::record::{Bare, Record, Stop};
use super::selector::Selector;
use super::snapshot::Snapshot;
use super::template::Template;
use super::workload::{Deployment, Set, Workload};

#[derive(Clone, Copy)]
pub struct SetView<'a> {
    pub set: &'a Set,
    pub members: &'a Members,
}

impl<'a> SetView<'a> {
    pub fn new(snapshot: &'a Snapshot, set: &'a Set) -> Self {
        Self { set, members: snapshot.members(set) }
    }

    pub fn is(self, other: Self) -> bool {
        std::ptr::eq(self.set, other.set)
    }

    pub fn living(self) -> u32 {
        self.members.living().len() as u32
    }

    pub fn healthy(self) -> u32 {
        self.members.healthy().len() as u32
    }

    pub fn leaving(self) -> u32 {
        self.members.leaving().len() as u32
    }

    /// How many of its living machines a scale-down that is already written will take.
    pub fn doomed(self) -> u32 {
        self.living().saturating_sub(self.set.replicas)
    }

    /// The living machines that are not doomed, the next victim first.
    pub fn survivors(self) -> impl Iterator<Item = &'a Machine> + Clone {
        self.members.living().skip(self.doomed() as usize)
    }

    /// Whether it has, or is about to have, machines that are not on their way out.
    pub fn is_live(self) -> bool {
        self.set.replicas > 0 || self.living() > 0
    }

    pub fn is_empty(self) -> bool {
        self.set.replicas == 0 && self.members.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Released,
    Held,
    Paused,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Released => "released",
            Self::Held => "held",
            Self::Paused => "paused",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub desired: u32,
    /// Healthy machines of the target set.
    pub updated: u32,
    /// Living machines of the other sets.
    pub old: u32,
    /// Living machines of the target set that are not healthy.
    pub booting: u32,
    pub draining: u32,
    /// Healthy machines of any set.
    pub available: u32,
}

impl Counts {
    /// Every Machine that exists.
    pub fn total(&self) -> u32 {
        self.updated + self.booting + self.old + self.draining
    }

    pub fn describe(&self) -> String {
        let Self { desired, updated, old, booting, draining, available } = self;
        format!(
            "{updated} of {desired} updated, {old} old, {booting} booting, {draining} draining, {available} available"
        )
    }
}

pub struct PoolView<'a> {
    pub id: &'a PoolId,
    pub snapshot: &'a Snapshot,
    pub deployment: Option<&'a Deployment>,
    /// The object that speaks for the pool: the deployment, or the bare set with the newest record.
    pub head: &'a Workload,
    pub record: Option<&'a Record>,
    /// Oldest first. A deployment's include the ownerless ones that it will adopt.
    pub sets: Vec<SetView<'a>>,
    pub target: Option<SetView<'a>>,
    /// During a rename, the set that takes over the pool's name.
    pub destination: Option<SetView<'a>>,
}

impl<'a> PoolView<'a> {
    /// `None` if there is no such pool.
    pub fn of(snapshot: &'a Snapshot, id: &'a PoolId) -> Option<Self> {
        match id.kind {
            PoolKind::Deployment => Some(Self::of_deployment(snapshot, id, snapshot.deployments.get(&id.name)?)),
            PoolKind::Bare => Self::of_bare(snapshot, id),
        }
    }

    fn of_deployment(snapshot: &'a Snapshot, id: &'a PoolId, deployment: &'a Deployment) -> Self {
        let belongs = |set: &Set| {
            let adoptable = set.meta.controller().is_none() && set.meta.deleted.is_none();
            (adoptable || set.meta.is_controlled_by(Kind::Deployment, &deployment.meta))
                && !deployment.selector.is_empty()
                && deployment.selector.matches(&set.meta.labels)
        };
        let mut sets: Vec<SetView> =
            snapshot.sets.values().filter(|set| belongs(set)).map(|set| SetView::new(snapshot, set)).collect();
        sets.sort_by_key(|view| view.set.meta.created);
        let is_target =
            |view: &SetView| view.set.meta.deleted.is_none() && view.set.template.same_machines(&deployment.template);
        let target = sets.iter().copied().find(is_target);
        let record = deployment.readable_record().filter(|record| record.bare.is_none());
        Self { id, snapshot, deployment: Some(deployment), head: deployment, record, sets, target, destination: None }
    }

    /// A bare pool in mid-rollout is found by the name of either of its sets.
    fn of_bare(snapshot: &'a Snapshot, id: &'a PoolId) -> Option<Self> {
        let view = |set: &'a Set| SetView::new(snapshot, set);
        let named = |name: &str| snapshot.sets.get(name).map(|set| &**set);
        let copy_on = |set: &'a Set| -> Option<(&'a Set, &'a Record, &'a Bare)> {
            let record = set.readable_record()?;
            let bare = record.bare.as_ref()?;
            // A clone of a set has its annotations too, but is no part of the rollout.
            [&bare.source.name, &bare.target.name].contains(&&set.meta.name).then_some((set, record, bare))
        };
        let is_part = |set: &'a Set, bare: &Bare| {
            [&bare.source.uid, &bare.target.uid].iter().any(|uid| uid.as_ref() == Some(&set.meta.uid))
                || copy_on(set).is_some_and(|(.., own)| own.id == bare.id)
        };
        let asked = named(&id.name);
        let newest = (snapshot.sets.values().filter_map(|set| copy_on(set)))
            .filter(|(.., bare)| [&bare.source.name, &bare.target.name].contains(&&id.name))
            .filter(|(.., bare)| asked.is_none_or(|set| is_part(set, bare)))
            .max_by_key(|(set, _, bare)| (bare.sequence, set.name() == bare.target.name));
        let Some((head, record, bare)) = newest else {
            let only = view(asked?);
            let (head, target) = (&only.set.0, Some(only));
            let sets = vec![only];
            return Some(Self { id, snapshot, deployment: None, head, record: None, sets, target, destination: None });
        };
        let part = |name: &str| named(name).filter(|set| is_part(set, bare)).map(view);
        let target = part(&bare.target.name);
        let other = part(&bare.source.name).filter(|_| bare.source.name != bare.target.name);
        let destination = other.filter(|other| bare.cleaning && bare.source.uid.as_ref() != Some(&other.set.meta.uid));
        let sets = other.into_iter().chain(target).collect();
        Some(Self { id, snapshot, deployment: None, head, record: Some(record), sets, target, destination })
    }

    pub fn namespace(&self) -> &'a str {
        &self.head.meta.namespace
    }

    pub fn bare(&self) -> Option<&'a Bare> {
        self.record?.bare.as_ref()
    }

    pub fn desired(&self) -> u32 {
        self.bare().map_or(self.head.replicas, |bare| bare.target.size)
    }

    /// The template that the pool runs, or is being rolled to.
    pub fn template(&self) -> &'a Template {
        self.record.filter(|record| record.bare.is_some()).map_or(&self.head.template, |record| &record.target.template)
    }

    pub fn is_target(&self, set: SetView) -> bool {
        self.target.iter().chain(&self.destination).any(|target| target.is(set))
    }

    pub fn old_sets(&self) -> impl DoubleEndedIterator<Item = SetView<'a>> + Clone {
        self.sets.iter().copied().filter(|set| !self.is_target(*set))
    }

    pub fn machines(&self) -> impl Iterator<Item = &'a Machine> {
        self.sets.iter().flat_map(|set| set.members.all())
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts { desired: self.desired(), ..Counts::default() };
        for &set in &self.sets {
            counts.available += set.healthy();
            counts.draining += set.leaving();
            if self.is_target(set) {
                counts.updated += set.healthy();
                counts.booting += set.living() - set.healthy();
            } else {
                counts.old += set.living();
            }
        }
        counts
    }

    pub fn state(&self) -> State {
        match (self.deployment, self.record) {
            (Some(deployment), _) if deployment.is_held() => State::Held,
            (Some(deployment), _) if deployment.is_paused() => State::Paused,
            (None, Some(record)) if record.stop.is_some() => State::Paused,
            (None, Some(_)) => State::Held,
            _ => State::Released,
        }
    }

    /// Whether a person, and not a run that stopped, has paused the pool or asked for that.
    pub fn is_paused_by_operator(&self) -> bool {
        let by_hand = self.deployment.is_some_and(|deployment| {
            deployment.is_paused() && (deployment.is_held() || self.record.is_none_or(|record| record.stop.is_none()))
        });
        let by_us = self.record.is_some_and(|record| record.pause_asked || record.stop == Some(Stop::Operator));
        by_hand || (by_us && self.state() != State::Released)
    }

    /// Whether a deployment's sets show a rollout that has not ended, whoever began it.
    pub fn is_mid_rollout(&self) -> bool {
        let Some(deployment) = self.deployment else { return self.record.is_some() };
        let reason = deployment.condition("Progressing").map_or("", |condition| text(&condition["reason"]));
        let announced = ["NewMachineSetCreated", "FoundNewMachineSet", "MachineSetUpdated", "ProgressDeadlineExceeded"];
        let filling = |target: SetView| announced.contains(&reason) && target.healthy() < deployment.replicas;
        self.old_sets().any(|old| old.is_live() || self.target.is_none_or(filling))
    }

    /// Whether exactly the desired machines exist, all of them healthy and on the target.
    pub fn is_complete(&self) -> bool {
        let counts = self.counts();
        let sized = self.target.is_some_and(|target| target.set.replicas == counts.desired);
        sized && counts.updated == counts.desired && counts.booting == 0 && self.old_sets().all(SetView::is_empty)
    }

    /// The revision that a deployment has once its template is this one.
    pub fn revision_for(&self, template: &Template) -> u64 {
        let reused = self.sets.iter().find(|view| view.set.template.same_machines(template));
        let others = self.sets.iter().filter(|view| reused.is_none_or(|reused| !reused.is(**view)));
        let next = others.filter_map(|view| view.set.revision()).max().unwrap_or(0).saturating_add(1);
        reused.and_then(|view| view.set.revision()).unwrap_or(0).max(next)
    }

    /// The revision that the pool is on, or is being rolled to.
    pub fn revision(&self) -> u64 {
        match self.deployment {
            Some(deployment) => self.revision_for(&deployment.template),
            None => self.history().map_or(1, |history| history.number_for(&history.plain(self.template()))),
        }
    }

    /// A bare pool's history. During a rollout it ends with the source.
    pub fn history(&self) -> Result<History, Problem> {
        let head = &self.snapshot.sets[self.head.name()];
        if self.record.is_some() { History::stored(head) } else { History::of(head) }
    }

    /// Oldest first.
    pub fn revisions(&self) -> Result<Vec<Revision>, Problem> {
        if self.deployment.is_none() {
            return Ok(self.history()?.revisions);
        }
        let mut revisions: Vec<Revision> =
            self.sets.iter().filter_map(|view| Some(Revision::of(view.set, view.set.revision()?))).collect();
        revisions.sort_by_key(|entry| entry.revision);
        Ok(revisions)
    }

    /// The pool's name at the start of its rollout, which is the same whichever of its sets was named.
    pub fn identity(&self) -> PoolId {
        PoolId::new(self.id.kind, self.bare().map_or(&self.id.name, |bare| &bare.pool))
    }

    /// The median time that the pool's machines took to boot, if they show it.
    pub fn boot_time(&self) -> Option<Duration> {
        let mut times: Vec<Duration> = self.machines().filter_map(Machine::boot_time).collect();
        times.sort();
        times.get(times.len() / 2).copied()
    }

    /// The name under which the pool will still be found when its rollout has ended.
    pub fn lasting_id(&self) -> PoolId {
        PoolId::new(self.id.kind, self.record.and_then(Record::final_name).unwrap_or(&self.id.name))
    }

    /// The narrowest selector that finds all of the pool's Machines for as long as a rollout lasts.
    pub fn machine_selector(&self) -> Selector {
        let covers =
            |live: &&Deployment| self.sets.iter().all(|view| live.selector.matches(&view.set.template.labels()));
        self.deployment.filter(covers).map(|live| live.selector.clone()).unwrap_or_default()
    }

    /// Who owns the spec, if labels or annotations show it, and where a change belongs instead.
    pub fn manager(&self) -> Option<(&'static str, &'static str)> {
        let meta = &self.head.meta;
        let has = |prefix: &str| meta.labels.keys().chain(meta.annotations.keys()).any(|key| key.starts_with(prefix));
        if has(keys::GARDENER_POOL) {
            Some(("Gardener", "the Shoot's spec.provider.workers"))
        } else if has("argocd.argoproj.io/instance") || has("argocd.argoproj.io/tracking-id") {
            Some(("Argo CD", "the Application's Git repository"))
        } else if has("kustomize.toolkit.fluxcd.io/name") || has("helm.toolkit.fluxcd.io/name") {
            Some(("Flux", "the source of its Kustomization or HelmRelease"))
        } else {
            None
        }
    }
}

/// Every pool of a namespace, by name. A bare pool in mid-rollout appears once.
pub fn all_pools(snapshot: &Snapshot) -> Vec<PoolId> {
    let deployments = snapshot.deployments.keys().map(|name| PoolId::new(PoolKind::Deployment, name));
    let bare = snapshot.sets.values().filter(|set| set.meta.controller().is_none()).map(|set| {
        let id = PoolId::new(PoolKind::Bare, set.name());
        PoolView::of(snapshot, &id).map_or_else(|| id.clone(), |view| view.identity())
    });
    let mut pools: Vec<PoolId> = deployments.chain(bare).collect();
    pools.sort();
    pools.dedup();
    pools
}
