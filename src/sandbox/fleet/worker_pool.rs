//! Builds a worker pool as Gardener does: one deployment a zone, with the pool's bounds spread over them.

use serde_json::{Value, json};

use super::builder::{Builder, DAY, NAMESPACE, Stage, rolling};
use crate::model::objects::{Kind, keys};
use crate::sandbox::images::gardener_class;

#[derive(Clone, Copy, Debug)]
pub struct WorkerPool<'a> {
    pub name: &'a str,
    /// How many machines each zone has.
    pub zones: &'a [u32],
    /// The bounds of the whole worker pool. Gardener's default is 1 and 0.
    pub surge: u32,
    pub unavailable: u32,
}

impl WorkerPool<'_> {
    /// The name of a zone's deployment. Zones count from 0 here, and from 1 in their names.
    pub fn deployment(&self, zone: usize) -> String {
        format!("{NAMESPACE}-{}-z{}", self.name, zone + 1)
    }

    /// A zone's `maxSurge` and `maxUnavailable`. What cannot be divided goes to the first zones.
    pub fn bounds(&self, zone: usize) -> (u32, u32) {
        let zones = self.zones.len() as u32;
        let share = |total: u32| total / zones + u32::from((zone as u32) < total % zones);
        (share(self.surge), share(self.unavailable))
    }
}

impl Builder {
    /// Its machines run the image `v1`.
    pub fn worker_pool(&mut self, pool: &WorkerPool) {
        let label = json!({"metadata": {"labels": {keys::GARDENER_POOL: pool.name}}});
        for (zone, &replicas) in pool.zones.iter().enumerate() {
            let name = pool.deployment(zone);
            let class = gardener_class(&name, "v1");
            self.add(Kind::Class, json!({"metadata": {"name": class}, "providerSpec": {}}), 6 * DAY);

            let (surge, unavailable) = pool.bounds(zone);
            let mut spec = rolling(json!(surge), json!(unavailable));
            spec["revisionHistoryLimit"] = json!(0);
            spec["minReadySeconds"] = json!(500);
            spec["template"] = json!({"spec": {"nodeTemplate": label}});
            self.deployment(&name, replicas, &spec, &[Stage { class: &class, replicas, cause: None, age: 6 * DAY }]);
            self.amend(Kind::Deployment, &name, &label);
            let ceiling = (replicas + surge).to_string();
            self.amend(Kind::Set, &name, &json!({"metadata": {"annotations": {keys::MAX_REPLICAS: ceiling}}}));
        }
    }

    /// Merges a patch into the deployment's object of this kind.
    fn amend(&mut self, kind: Kind, deployment: &str, patch: &Value) {
        let found = self.store.shared(kind).find(|object| object["metadata"]["labels"]["name"] == deployment);
        let Some(mut object) = found.map(|object| Value::clone(object)) else { return };
        json_patch::merge(&mut object, patch);
        self.store.load(kind, object, self.now);
    }
}
