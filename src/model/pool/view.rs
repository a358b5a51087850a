//! One pool as the operator thinks of it. The planner, `status`, `get` and the bars all count through this.

mod find;
mod revisions;

use std::time::Duration;

use serde::Serialize;

use super::id::PoolId;
use super::members::Members;
use super::snapshot::Snapshot;
use crate::model::objects::keys;
use crate::model::objects::machine::Machine;
use crate::model::objects::meta::text;
use crate::model::objects::template::Template;
use crate::model::objects::workload::{Deployment, Set, Workload};
use crate::model::stored::record::{Bare, Record, Stop};
use crate::model::values::selector::Selector;

pub use self::find::all_pools;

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

    pub fn doomed_machines(self) -> impl Iterator<Item = &'a Machine> {
        self.members.living().take(self.doomed() as usize)
    }

    /// Whether this machine of the set is Running and not on its way out. A deleted set loses all of its machines.
    pub fn serves(self, machine: &Machine) -> bool {
        machine.is_healthy() && self.set.meta.deleted.is_none()
    }

    /// The serving machines, less those that a scale-down already written will take.
    pub fn serving(self) -> u32 {
        if self.set.meta.deleted.is_some() {
            return 0;
        }
        self.healthy() - self.doomed_machines().filter(|machine| machine.is_healthy()).count() as u32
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
    /// Those of `booting` with which something has gone wrong.
    pub failing: u32,
    /// Machines on their way out.
    pub draining: u32,
    /// Those of `draining` that are past their drain, or never had a Node.
    pub deleting: u32,
    /// Healthy machines of any set.
    pub available: u32,
}

impl Counts {
    /// Every Machine that exists.
    pub fn total(&self) -> u32 {
        self.updated + self.booting + self.old + self.draining
    }

    pub fn describe(&self) -> String {
        let Self { desired, updated, old, booting, failing, draining, deleting, available } = *self;
        let if_any = |count: u32, word: &str| if count == 0 { String::new() } else { format!(", {count} {word}") };
        let coming = format!("{} booting{}", booting - failing, if_any(failing, "failing"));
        let going = format!("{} draining{}", draining - deleting, if_any(deleting, "deleting"));
        format!("{updated} of {desired} updated, {old} old, {coming}, {going}, {available} available")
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
        let only_in_record = self.record.filter(|record| record.bare.is_some() || self.is_parked_on_source());
        only_in_record.map_or(&self.head.template, |record| &record.target.template)
    }

    /// Whether a stop has put the source's template back, so that the paused controller builds nothing else.
    pub fn is_parked_on_source(&self) -> bool {
        self.deployment.zip(self.record).is_some_and(|(deployment, record)| {
            record.parked_revision.is_some()
                && self.state() == State::Paused
                && deployment.template.same_machines(&record.source.template)
        })
    }

    pub fn is_target(&self, set: SetView) -> bool {
        self.target.iter().chain(&self.destination).any(|target| target.is(set))
    }

    pub fn old_sets(&self) -> impl DoubleEndedIterator<Item = SetView<'a>> + Clone {
        self.sets.iter().copied().filter(|set| !self.is_target(*set))
    }

    /// The replicas of all its sets.
    pub fn replicas(&self) -> u32 {
        self.sets.iter().fold(0, |sum, set| sum.saturating_add(set.set.replicas))
    }

    pub fn sets_in_use(&self) -> usize {
        self.sets.iter().filter(|set| set.set.replicas > 0).count()
    }

    /// Whether the controller has acted on the current spec of the pool and of each of its sets.
    pub fn is_observed(&self) -> bool {
        self.head.is_observed() && self.sets.iter().all(|set| set.set.is_observed())
    }

    pub fn machines(&self) -> impl Iterator<Item = &'a Machine> {
        self.sets.iter().flat_map(|set| set.members.all())
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts { desired: self.desired(), ..Counts::default() };
        for &set in &self.sets {
            counts.available += set.healthy();
            counts.draining += set.leaving();
            counts.deleting += set.members.count_deleting();
            if self.is_target(set) {
                counts.updated += set.healthy();
                counts.booting += set.living() - set.healthy();
                counts.failing += set.members.count_failing();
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
        if self.is_parked_on_source() {
            return true;
        }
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

    /// The pool's name at the start of its rollout, which is the same whichever of its sets was named.
    pub fn identity(&self) -> PoolId {
        self.id.renamed(self.bare().map_or(&self.id.name, |bare| &bare.pool))
    }

    /// The name that its Lease goes by, if it is held.
    pub fn held_as(&self) -> Option<PoolId> {
        (self.state() == State::Held).then(|| self.identity())
    }

    /// The median time that the pool's machines took to boot, if they show it.
    pub fn boot_time(&self) -> Option<Duration> {
        let mut times: Vec<Duration> = self.machines().filter_map(Machine::boot_time).collect();
        times.sort();
        times.get(times.len() / 2).copied()
    }

    /// The name under which the pool will still be found when its rollout has ended.
    pub fn lasting_id(&self) -> PoolId {
        self.id.renamed(self.record.and_then(Record::final_name).unwrap_or(&self.id.name))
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
