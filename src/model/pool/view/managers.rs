//! Who else has a say in a pool: the tool that owns its spec, a guard, and whoever has locked it.

use serde_json::Value;

use super::pool::PoolView;
use crate::model::objects::{Deployment, StrategySpec, keys};
use crate::model::pool::id::{PoolId, PoolKind};
use crate::model::stored::lock::Lock;
use crate::model::values::Time;

impl<'a> PoolView<'a> {
    /// Who owns the spec, if the pool shows it, and where a change belongs instead.
    pub fn manager(&self) -> Option<(&'static str, &'static str)> {
        let meta = &self.head.meta;
        let has = |prefix: &str| meta.labels.keys().chain(meta.annotations.keys()).any(|key| key.starts_with(prefix));
        if self.is_gardeners() || has(keys::GARDENER_POOL) {
            Some(("Gardener", "the Shoot's spec.provider.workers"))
        } else if has("argocd.argoproj.io/instance") || has("argocd.argoproj.io/tracking-id") {
            Some(("Argo CD", "the Application's Git repository"))
        } else if has("kustomize.toolkit.fluxcd.io/name") || has("helm.toolkit.fluxcd.io/name") {
            Some(("Flux", "the source of its Kustomization or HelmRelease"))
        } else {
            None
        }
    }

    /// Whether the pool is a zone of one of Gardener's worker pools.
    pub fn is_gardeners(&self) -> bool {
        self.deployment.and_then(worker_pool_of).is_some()
    }

    /// The zones of the pool's worker pool, itself among them. There are none unless the pool is Gardener's.
    pub fn zones(&self) -> Vec<PoolId> {
        let Some(worker_pool) = self.deployment.and_then(worker_pool_of) else { return Vec::new() };
        let zones = self.snapshot.deployments.values().filter(|other| worker_pool_of(other) == Some(worker_pool));
        zones.map(|zone| self.id.place.pool(PoolKind::Deployment, zone.name())).collect()
    }

    /// Whether this zone has got the same update as the other. Gardener gives each zone a class of its own, whose name
    /// differs from its siblings' only by the zone's `-zN`.
    pub fn has_same_update_as(&self, other: &PoolView) -> bool {
        let update_of = |zone: &PoolView| {
            let class = zone.head.template.class();
            let suffix = zone.id.name.rfind("-z").map_or("", |start| &zone.id.name[start..]);
            let in_common =
                class.rsplit_once(suffix).map_or_else(|| class.to_owned(), |(front, back)| format!("{front}{back}"));
            (in_common, zone.head.template.restart_id().map(str::to_owned))
        };
        update_of(self) == update_of(other)
    }

    /// The strategy that the deployment's owner has given it, whatever a hold or a pause has put in its place.
    pub fn own_strategy(&self) -> Value {
        let live = &self.head.spec()["strategy"];
        let Some(record) = self.record else { return live.clone() };
        let paused = record.stop.as_ref().map_or(&Value::Null, |stop| &stop.paused_strategy);
        if StrategySpec(live).kind() == keys::HELD_STRATEGY || live == paused {
            return record.strategy.clone();
        }
        let mut own = live.clone();
        // Someone has edited the strategy since the pause, but the surge is still the one that the pause set.
        if surge(live).is_some() && surge(live) == surge(paused) {
            own["rollingUpdate"]["maxSurge"] = surge(&record.strategy).cloned().unwrap_or(0.into());
        }
        own
    }

    /// Whether it has the mark of a guard, which may have died since.
    pub fn is_guarded(&self) -> bool {
        self.deployment.is_some_and(|deployment| deployment.meta.annotation(keys::GUARD).is_some())
    }

    /// The lock that holds now. A deployment's sets may have copies of one that has been lifted, which do not count.
    pub fn lock(&self, now: Time) -> Option<Lock> {
        let bare_sets = self.sets.iter().filter(|_| self.deployment.is_none()).map(|set| &set.set.0);
        let annotations =
            [self.head].into_iter().chain(bare_sets).filter_map(|object| object.meta.annotation(keys::LOCK));
        annotations.map(Lock::read).find(|lock| !lock.is_over(now))
    }
}

fn surge(strategy: &Value) -> Option<&Value> {
    strategy.pointer("/rollingUpdate/maxSurge")
}

/// The name of the worker pool that Gardener made the deployment for. Up to v1.117 only the names show it.
fn worker_pool_of(deployment: &Deployment) -> Option<&str> {
    let meta = &deployment.meta;
    match meta.labels.get(keys::GARDENER_POOL) {
        Some(label) => Some(label),
        None => worker_pool_by_names(&meta.namespace, &meta.name, deployment.template.class()),
    }
}

/// A deployment is named `NAMESPACE-POOL-zN`, and its class `NAMESPACE-POOL-zN-HASH`. On Azure the class is
/// `NAMESPACE-POOL-HASH-zN`, and a pool without zones has no `-zN`.
pub fn worker_pool_by_names<'a>(namespace: &str, name: &'a str, class: &str) -> Option<&'a str> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let without_zone = name.rsplit_once("-z").filter(|(_, zone)| is_number(zone)).map_or(name, |(front, _)| front);
    let zone_suffix = &name[without_zone.len()..];
    let worker_pool = without_zone.strip_prefix(namespace)?.strip_prefix('-')?;

    let hash_at_the_end = class.strip_prefix(name);
    let hash_before_the_zone = class.strip_prefix(without_zone).and_then(|rest| rest.strip_suffix(zone_suffix));
    let hash = hash_at_the_end.or(hash_before_the_zone)?.strip_prefix('-')?;
    let is_hash = hash.len() == 5 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then_some(worker_pool)
}
