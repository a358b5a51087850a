//! Finds a pool's sets among those of the namespace.

use super::pool::PoolView;
use super::set::{SetView, SplitView};
use crate::model::objects::{Deployment, PoolObject, Set, Template};
use crate::model::pool::id::{PoolId, PoolKind};
use crate::model::pool::snapshot::Snapshot;
use crate::model::pool::split::Split;
use crate::model::stored::record::{Bare, Record};

impl<'a> PoolView<'a> {
    /// `None` if there is no such pool.
    pub fn of(snapshot: &'a Snapshot, id: &'a PoolId) -> Option<Self> {
        if id.place != snapshot.place {
            return None;
        }
        match id.kind {
            PoolKind::Deployment => Some(Self::of_deployment(snapshot, id, snapshot.deployments.get(&id.name)?)),
            PoolKind::Bare => Self::of_bare(snapshot, id),
        }
    }

    fn of_deployment(snapshot: &'a Snapshot, id: &'a PoolId, deployment: &'a Deployment) -> Self {
        let adoptable = snapshot.ownerless_sets().filter(|set| set.meta.deleted.is_none());
        let mut sets: Vec<SetView> = (snapshot.sets_of(deployment).chain(adoptable))
            .filter(|set| !deployment.selector.is_empty() && deployment.selector.matches(&set.meta.labels))
            .chain(snapshot.sets_aside_from(deployment))
            .map(|set| SetView::new(snapshot, set))
            .collect();
        sets.sort_by_key(|view| (view.set.meta.created, view.set.name()));
        let record = deployment.readable_record().filter(|record| record.bare.is_none());
        let head = &deployment.0;
        let mut pool = Self { deployment: Some(deployment), ..Self::new(id, snapshot, head, record, sets) };
        pool.target = pool.set_with(pool.template());
        if let Some(split) = snapshot.split_of(deployment) {
            pool.show_split(split);
        }
        pool
    }

    fn new(
        id: &'a PoolId,
        snapshot: &'a Snapshot,
        head: &'a PoolObject,
        record: Option<&'a Record>,
        sets: Vec<SetView<'a>>,
    ) -> Self {
        Self { id, snapshot, deployment: None, head, record, sets, target: None, destination: None, split: None }
    }

    /// Puts the two parts of a `replace` in the place of the target, unless another template has overtaken it.
    ///
    /// The old part comes last, and only while it has machines. So nothing takes it for an empty set and deletes it.
    fn show_split(&mut self, split: &'a Split) {
        let Some(whole) = self.target.filter(|target| target.set.name() == split.target.set.name()) else { return };
        let [target, old] = [&split.target, &split.old].map(|part| SetView { set: &part.set, members: &part.members });
        self.sets.retain(|set| !set.is(whole));
        self.sets.push(target);
        self.sets.extend(Some(old).filter(|old| !old.is_empty()));
        (self.target, self.split) = (Some(target), Some(SplitView { whole, old }));
    }

    /// The set whose machines have this template, unless it is being deleted.
    pub fn set_with(&self, template: &Template) -> Option<SetView<'a>> {
        self.sets
            .iter()
            .copied()
            .find(|view| view.set.meta.deleted.is_none() && view.set.template.same_machines(template))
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
        let newest = snapshot
            .sets_with_record_naming(&id.name)
            .filter_map(copy_on)
            .filter(|(.., bare)| asked.is_none_or(|set| is_part(set, bare)))
            .max_by_key(|(set, _, bare)| (bare.sequence, set.name() == bare.target.name));
        let Some((head, record, bare)) = newest else {
            let only = view(asked?);
            return Some(Self { target: Some(only), ..Self::new(id, snapshot, &only.set.0, None, vec![only]) });
        };
        let part = |name: &str| named(name).filter(|set| is_part(set, bare)).map(view);
        let target = part(&bare.target.name);
        let other = part(&bare.source.name).filter(|_| bare.source.name != bare.target.name);
        let destination = other.filter(|other| bare.cleaning && bare.source.uid.as_ref() != Some(&other.set.meta.uid));
        let sets = other.into_iter().chain(target).collect();
        Some(Self { target, destination, ..Self::new(id, snapshot, head, Some(record), sets) })
    }
}

/// Every pool of a namespace, by name. A bare pool in mid-rollout appears once.
pub fn all_pools(snapshot: &Snapshot) -> Vec<PoolId> {
    let deployments = snapshot.deployments.keys().map(|name| snapshot.place.pool(PoolKind::Deployment, name));
    let bare = snapshot.ownerless_sets().map(|set| {
        let id = snapshot.place.pool(PoolKind::Bare, set.name());
        PoolView::of(snapshot, &id).map_or_else(|| id.clone(), |view| view.identity())
    });
    let mut pools: Vec<PoolId> = deployments.chain(bare).collect();
    pools.sort();
    pools.dedup();
    pools
}
