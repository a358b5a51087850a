//! A pool with its sets, and the questions that can be asked about it.

use std::time::Duration;

use serde::Serialize;

use super::counts::Counts;
use super::set::{SetView, SplitView};
use crate::model::objects::meta::text;
use crate::model::objects::{Deployment, Machine, PoolObject, Template, Withdrawal};
use crate::model::pool::id::PoolId;
use crate::model::pool::snapshot::Snapshot;
use crate::model::stored::record::{Bare, Record};
use crate::model::values::Selector;

/// Who drives the pool: the controller, mcmctl, or for now nobody.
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

pub struct PoolView<'a> {
    pub id: &'a PoolId,
    pub snapshot: &'a Snapshot,
    pub deployment: Option<&'a Deployment>,
    /// The object that speaks for the pool: the deployment, or the bare set with the newest record.
    pub head: &'a PoolObject,
    pub record: Option<&'a Record>,
    /// Oldest first. A deployment's include the ownerless ones that it will adopt, and those that are put aside.
    pub sets: Vec<SetView<'a>>,
    pub target: Option<SetView<'a>>,
    /// During a rename, the set that takes over the pool's name.
    pub destination: Option<SetView<'a>>,
    /// During a `replace`, the set of which the target is a part.
    pub split: Option<SplitView<'a>>,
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
        match self.record {
            Some(record) if record.bare.is_some() || self.carries_source_template() => &record.target.template,
            _ => &self.head.template,
        }
    }

    /// Whether the deployment has the template that its rollout comes from, and not the one that it goes to.
    pub fn carries_source_template(&self) -> bool {
        self.is_parked_on_source() || self.is_undoing_gardeners_update()
    }

    /// Whether an abort is bringing the old machines back, while the deployment keeps the template that Gardener wants.
    pub fn is_undoing_gardeners_update(&self) -> bool {
        let applies =
            |record: &Record| record.keeps_template() && self.head.template.same_machines(&record.source.template);
        self.record.is_some_and(applies) && self.state() != State::Released
    }

    /// Whether a stop has put the source's template back, so that the paused controller builds nothing else.
    pub fn is_parked_on_source(&self) -> bool {
        let (Some(deployment), Some(record)) = (self.deployment, self.record) else { return false };
        record.parked_revision().is_some()
            && self.state() == State::Paused
            && deployment.template.same_machines(&record.source.template)
    }

    /// Whether someone has given the deployment a template that the rollout in its record knows nothing of.
    pub fn is_overtaken(&self) -> bool {
        let is_current = |record: &Record| self.head.template.same_machines(&record.side_on_deployment().template);
        self.deployment.is_some()
            && self.record.is_some_and(|record| !is_current(record))
            && !self.is_parked_on_source()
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

    pub fn sets_aside(&self) -> impl Iterator<Item = SetView<'a>> {
        self.sets.iter().copied().filter(|set| set.set.aside_from().is_some())
    }

    /// Whether the controller has acted on the current spec of the pool and of each of its sets.
    pub fn is_observed(&self) -> bool {
        self.head.is_observed() && self.sets.iter().all(|set| set.set.is_observed())
    }

    /// The machines that a drain has taken out of service, each with its set.
    pub fn withdrawn(&self) -> impl Iterator<Item = (SetView<'a>, &'a Machine)> {
        self.sets.iter().flat_map(|&set| set.withdrawn().map(move |machine| (set, machine)))
    }

    pub fn machines(&self) -> impl Iterator<Item = &'a Machine> {
        self.sets.iter().flat_map(|set| set.members.all())
    }

    /// The machines that the rollout with this record removes, whether it has begun or not.
    pub fn retired_by(&self, record: &Record) -> impl Iterator<Item = &'a Machine> {
        self.sets.iter().flat_map(|set| set.members.all().filter(|machine| record.retires(&set.set.template, machine)))
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts { desired: self.desired(), ..Counts::default() };
        for &set in &self.sets {
            let withdrawn = set.members.withdrawn();
            counts.available += set.healthy() - withdrawn.clone().filter(|machine| machine.is_healthy()).count() as u32;
            counts.draining += set.leaving();
            counts.deleting += set.members.count_deleting();
            if self.is_target(set) {
                counts.updated += set.healthy();
                counts.booting += set.living() - set.healthy();
                counts.failing += set.members.count_failing();
            } else {
                let evicting =
                    withdrawn.clone().filter(|machine| machine.withdrawal == Some(Withdrawal::Draining)).count();
                counts.old += set.living();
                counts.evicting += evicting as u32;
                counts.kept += (withdrawn.len() - evicting) as u32;
            }
        }
        for (_, stray) in self.strays() {
            counts.old += 1;
            counts.available += u32::from(stray.is_healthy() && stray.withdrawal.is_none());
        }
        counts
    }

    pub fn state(&self) -> State {
        match (self.deployment, self.record) {
            (Some(deployment), _) if deployment.is_held() || self.is_held_in_spite_of_its_strategy() => State::Held,
            (Some(deployment), _) if deployment.is_paused() => State::Paused,
            // The controller cannot go on with a `replace` that has stopped, even if someone lifts the pause.
            (Some(_), _) if self.split.is_some() => State::Paused,
            (None, Some(record)) if record.has_stopped() => State::Paused,
            (None, Some(_)) => State::Held,
            _ => State::Released,
        }
    }

    /// After a reconcile has restored the strategy, our own pause or the fence policy keeps the controller from rolling.
    fn is_held_in_spite_of_its_strategy(&self) -> bool {
        let is_paused_by_us = self.deployment.is_some_and(Deployment::is_paused)
            && self.record.is_some_and(|record| record.holds_paused && !record.has_stopped());
        // A `replace` needs nothing of the strategy.
        let is_replacing = self.split.is_some() && self.record.is_some_and(|record| !record.has_stopped());
        is_paused_by_us || is_replacing || self.sets.iter().any(|set| set.set.is_closed_by_policy())
    }

    /// Whether a person, and not a run that stopped, has paused the pool or asked for that.
    pub fn is_paused_by_operator(&self) -> bool {
        let run_has_stopped = self.record.is_some_and(Record::has_stopped);
        let pause_is_part_of_the_hold = self.record.is_some_and(|record| record.holds_paused);
        let by_hand = self.deployment.is_some_and(|deployment| {
            deployment.is_paused() && !pause_is_part_of_the_hold && (deployment.is_held() || !run_has_stopped)
        });
        let by_command = self.record.is_some_and(Record::is_pause_asked);
        by_hand || (by_command && self.state() != State::Released)
    }

    /// Whether a deployment's sets show a rollout that has not ended, whoever began it.
    pub fn is_mid_rollout(&self) -> bool {
        let Some(deployment) = self.deployment else { return self.record.is_some() };
        if self.carries_source_template() {
            return true;
        }
        let reason = deployment.condition("Progressing").map_or("", |condition| text(&condition["reason"]));
        let announced = ["NewMachineSetCreated", "FoundNewMachineSet", "MachineSetUpdated", "ProgressDeadlineExceeded"];
        let target_is_unfinished = match self.target {
            Some(target) => announced.contains(&reason) && target.healthy() < deployment.replicas,
            None => true,
        };
        let has_old_sets = self.old_sets().next().is_some();
        self.old_sets().any(SetView::is_live) || (has_old_sets && target_is_unfinished)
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
}
