//! A model of MCM's MachineDeployment controller, with the habits that make pausing dangerous. It marks no Nodes.

use std::cmp::Reverse;

use serde_json::json;

use super::deployment_status::{self, Numbers};
use super::set_controller::update;
use crate::model::objects::meta::count;
use crate::model::objects::template::hashed_name;
use crate::model::objects::{Deployment, Kind, Labels, Set, keys};
use crate::model::pool::Snapshot;
use crate::model::request::Request;

/// Annotations that MCM does not copy to the new set. It knows nothing of mcmctl's.
const NOT_COPIED: [&str; 3] = [keys::LAST_APPLIED, keys::REVISION, keys::TRIGGER_DELETION];

struct Pool<'a> {
    deployment: &'a Deployment,
    /// Oldest first.
    sets: Vec<&'a Set>,
    new: Option<&'a Set>,
    desired: i64,
    surge: i64,
    unavailable: i64,
}

fn size(set: &Set) -> i64 {
    set.replicas.into()
}

fn reported(set: &Set, field: &str) -> i64 {
    count(&set.status()[field]).into()
}

/// The next writes, in order. MCM gives up at the first that fails.
pub fn reconcile(world: &Snapshot, deployment: &Deployment) -> Vec<Request> {
    next_writes(world, deployment).unwrap_or_default()
}

fn only(write: Option<Request>) -> Option<Vec<Request>> {
    write.map(|write| vec![write])
}

/// The writes, if there are any.
fn any(writes: impl Iterator<Item = Request>) -> Option<Vec<Request>> {
    Some(writes.collect::<Vec<_>>()).filter(|writes| !writes.is_empty())
}

fn next_writes(world: &Snapshot, deployment: &Deployment) -> Option<Vec<Request>> {
    let strategy = deployment.strategy();
    if !matches!(strategy.kind(), "RollingUpdate" | "Recreate") || deployment.selector.is_empty() {
        return None;
    }
    let matching = || world.sets.values().map(|set| &**set).filter(|set| deployment.selector.matches(&set.meta.labels));
    if let Some(orphan) = matching().find(|set| set.meta.controller().is_none() && set.meta.deleted.is_none()) {
        let owners = [deployment.meta.as_owner(Kind::Deployment)];
        return Some(vec![update(orphan, json!({"metadata": {"ownerReferences": owners}}))]);
    }
    let mut sets: Vec<&Set> =
        matching().filter(|set| set.meta.is_controlled_by(Kind::Deployment, &deployment.meta)).collect();
    sets.sort_by_key(|set| set.meta.created);
    let new = sets.iter().copied().find(|set| set.template.same_machines(&deployment.template));
    let (surge, unavailable) = match strategy.is_recreate() {
        true => (0, 0),
        false => {
            let surge = strategy.amount("maxSurge").ok()?.rounded_up(deployment.replicas);
            let unavailable = strategy.amount("maxUnavailable").ok()?.rounded_down(deployment.replicas);
            (surge, if surge == 0 { unavailable.max(1) } else { unavailable })
        }
    };
    let desired = deployment.replicas.into();
    Pool { deployment, sets, new, desired, surge: surge.into(), unavailable: unavailable.into() }.next()
}

impl<'a> Pool<'a> {
    fn next(&self) -> Option<Vec<Request>> {
        let finalizers = |list: &[&str]| Some(update(self.deployment, json!({"metadata": {"finalizers": list}})));
        if self.deployment.meta.deleted.is_some() {
            let alive = self.sets.iter().find(|set| set.meta.deleted.is_none());
            return only(if self.sets.is_empty() { finalizers(&[]) } else { alive.map(|set| delete(set)) });
        }
        if self.deployment.meta.finalizers.is_empty() {
            return only(finalizers(&[keys::FINALIZER]));
        }
        let is_stale =
            |set: &Set| set.meta.number::<i64>(keys::DESIRED_REPLICAS).is_some_and(|noted| noted != self.desired);
        let scaling = || {
            if self.deployment.is_paused() {
                self.follow_replicas().or_else(|| only(self.trim()))
            } else if self.active().any(is_stale) {
                self.follow_replicas()
            } else if self.deployment.strategy().is_recreate() {
                only(self.recreate())
            } else {
                only(self.roll())
            }
        };
        only(self.sync_new()).or_else(scaling).or_else(|| only(self.status()))
    }

    fn old(&self) -> impl DoubleEndedIterator<Item = &'a Set> {
        self.sets.iter().copied().filter(|set| self.new.is_none_or(|new| !std::ptr::eq(new, *set)))
    }

    fn active(&self) -> impl Iterator<Item = &'a Set> {
        self.sets.iter().copied().filter(|set| set.replicas > 0)
    }

    fn sum(&self, of: impl Fn(&Set) -> i64) -> i64 {
        self.sets.iter().map(|set| of(set)).sum()
    }

    fn copied(&self) -> Labels {
        let mut annotations = self.deployment.meta.annotations.clone();
        annotations.retain(|key, _| !NOT_COPIED.contains(&key.as_str()));
        annotations
    }

    fn next_revision(&self) -> u64 {
        self.old().filter_map(|set| set.revision()).max().unwrap_or(0) + 1
    }

    fn sync_new(&self) -> Option<Request> {
        let new = self.new?;
        let revision = new.revision().unwrap_or(0).max(self.next_revision()).to_string();
        let mut changed = self.copied();
        changed.insert(keys::REVISION.to_owned(), revision.clone());
        changed.retain(|key, value| new.meta.annotation(key) != Some(value));
        if changed.is_empty() {
            let noted = self.deployment.meta.annotation(keys::REVISION) == Some(&revision);
            return (!noted)
                .then(|| update(self.deployment, json!({"metadata": {"annotations": {keys::REVISION: revision}}})));
        }
        // MCM adds to the history on any change of annotations, not only on a new revision.
        if let Some(before) = new.meta.annotation(keys::REVISION) {
            let history = new.meta.annotation(keys::REVISION_HISTORY).into_iter().chain([before]);
            changed.insert(keys::REVISION_HISTORY.to_owned(), history.collect::<Vec<_>>().join(","));
        }
        Some(update(new, json!({"metadata": {"annotations": changed}})))
    }

    fn sizes(&self) -> Labels {
        let sizes = [(keys::DESIRED_REPLICAS, self.desired), (keys::MAX_REPLICAS, self.desired + self.surge)];
        sizes.into_iter().map(|(key, size)| (key.to_owned(), size.to_string())).collect()
    }

    fn scale(&self, set: &Set, to: i64) -> Option<Request> {
        let noted = self.sizes().iter().all(|(key, value)| set.meta.annotation(key) == Some(value));
        // Go drops a zero from the object.
        let replicas = Some(to).filter(|to| *to > 0);
        (to.max(0) != size(set) || !noted)
            .then(|| update(set, json!({"metadata": {"annotations": self.sizes()}, "spec": {"replicas": replicas}})))
    }

    fn create(&self, replicas: i64) -> Request {
        let deployment = self.deployment;
        let hash = deployment.template.hash("controller");
        let template = deployment.template.with_label(keys::HASH, Some(&hash.to_string()));
        let mut selector = deployment.spec()["selector"].clone();
        selector["matchLabels"][keys::HASH] = json!(hash.to_string());
        let mut annotations = self.copied();
        annotations.extend(self.sizes());
        annotations.insert(keys::REVISION.to_owned(), self.next_revision().to_string());
        let metadata = json!({
            "name": hashed_name(deployment.name(), hash), "labels": template.labels(), "annotations": annotations,
            "ownerReferences": [deployment.meta.as_owner(Kind::Deployment)],
        });
        let min_ready = count(&deployment.spec()["minReadySeconds"]);
        let spec =
            json!({"replicas": replicas, "minReadySeconds": min_ready, "selector": selector, "template": template});
        Request::create(Kind::Set, &deployment.meta.namespace, json!({"metadata": metadata, "spec": spec}))
    }

    /// What MCM does while paused, and after a resize. It looks at no machine's health but for the one shortcut.
    fn follow_replicas(&self) -> Option<Vec<Request>> {
        let mut active: Vec<&Set> = self.active().collect();
        if active.len() <= 1 {
            return only(self.scale(active.pop().or(self.new).or_else(|| self.old().next_back())?, self.desired));
        }
        if self.new.is_some_and(|new| self.is_saturated(new)) {
            return any(self.old().filter(|set| set.replicas > 0).filter_map(|set| self.scale(set, 0)));
        }
        if self.deployment.strategy().is_recreate() {
            return None;
        }
        let allowed = if self.desired > 0 { self.desired + self.surge } else { 0 };
        let change = allowed - self.sum(size);
        let mut sizes: Vec<(&Set, i64)> = active.into_iter().map(|set| (set, size(set))).collect();
        if change >= 0 {
            let is_new = |set: &Set| self.new.is_some_and(|new| std::ptr::eq(new, set));
            sizes.iter_mut().filter(|(set, _)| is_new(set)).for_each(|(_, size)| *size += change);
        } else {
            self.cut_in_proportion(&mut sizes, allowed);
        }
        any(sizes.into_iter().filter_map(|(set, size)| self.scale(set, size)))
    }

    fn is_saturated(&self, new: &Set) -> bool {
        let noted = new.meta.number::<i64>(keys::DESIRED_REPLICAS);
        size(new) == self.desired && noted == Some(self.desired) && reported(new, "availableReplicas") == self.desired
    }

    /// Each set, the largest first, keeps the share of `allowed` that it had of the total in its `max-replicas`
    /// annotation, until the excess is gone. The largest takes what is left over.
    ///
    /// With 10 + 5 machines, both noted as part of 15, and 11 allowed, the sets keep 7 (of 7.3) and 4 (of 3.7).
    fn cut_in_proportion(&self, sizes: &mut [(&Set, i64)], allowed: i64) {
        sizes.sort_by_key(|(_, size)| Reverse(*size));
        let mut excess = self.sum(size) - allowed;
        for (set, size) in sizes.iter_mut() {
            if excess == 0 {
                break;
            }
            let reported_total = || count(&self.deployment.status()["replicas"]).into();
            let total_before = set.meta.number::<i64>(keys::MAX_REPLICAS).unwrap_or_else(reported_total).max(1);
            let share = ((*size * allowed) as f64 / total_before as f64).round() as i64;
            let cut = (*size - share).min(excess);
            (*size, excess) = (*size - cut, excess - cut);
        }
        sizes[0].1 -= excess;
    }

    fn roll(&self) -> Option<Request> {
        let room = (self.desired + self.surge - self.sum(size)).max(0);
        let Some(new) = self.new else { return Some(self.create(room.min(self.desired))) };
        if let Some(untainted) = self.old().find(|set| set.meta.annotation(keys::TAINT).is_none()) {
            return Some(update(untainted, json!({"metadata": {"annotations": {keys::TAINT: "True"}}})));
        }
        let wanted = (size(new) + room).min(self.desired);
        if wanted != size(new) {
            return self.scale(new, wanted);
        }
        let floor = self.desired - self.unavailable;
        let available = |set: &Set| reported(set, "availableReplicas").min(size(set));
        let removable = self.sum(size) - floor - (size(new) - available(new));
        let spare = self.sum(available) - floor;
        let cut = |set: &Set| (size(set) - available(set) + spare.max(0)).min(removable).min(size(set));
        let shrinking = self.old().find(|set| cut(set) > 0);
        shrinking.map_or_else(|| self.trim_if_complete(), |set| self.scale(set, size(set) - cut(set)))
    }

    fn recreate(&self) -> Option<Request> {
        if let Some(old) = self.old().find(|set| set.replicas > 0) {
            return self.scale(old, 0);
        }
        if self.old().any(|set| reported(set, "replicas") > 0 || !set.is_observed()) {
            return None;
        }
        match self.new {
            Some(new) if size(new) == self.desired => self.trim_if_complete(),
            Some(new) => self.scale(new, self.desired),
            None => Some(self.create(self.desired)),
        }
    }

    fn is_complete(&self) -> bool {
        let available = self.new.map(|new| reported(new, "availableReplicas"));
        available == Some(self.desired) && self.sum(|set| reported(set, "replicas")) == self.desired
    }

    fn trim_if_complete(&self) -> Option<Request> {
        self.is_complete().then(|| self.trim()).flatten()
    }

    fn trim(&self) -> Option<Request> {
        let alive: Vec<&Set> = self.old().filter(|set| set.meta.deleted.is_none()).collect();
        let beyond = alive.len().saturating_sub(self.deployment.history_limit()?);
        let is_empty = |set: &&Set| set.replicas == 0 && reported(set, "replicas") == 0 && set.is_observed();
        alive.into_iter().take(beyond).find(is_empty).map(delete)
    }

    fn status(&self) -> Option<Request> {
        let available = self.sum(|set| reported(set, "availableReplicas"));
        let numbers = Numbers {
            replicas: self.sum(|set| reported(set, "replicas")),
            updated: self.new.map(|new| reported(new, "replicas")),
            available,
            unavailable: (self.sum(size) - available).max(0),
            floor: self.desired - self.unavailable,
            is_complete: self.is_complete(),
        };
        deployment_status::update_to(self.deployment, &numbers)
    }
}

fn delete(set: &Set) -> Request {
    Request::delete(Kind::Set, &set.meta, "Background")
}
