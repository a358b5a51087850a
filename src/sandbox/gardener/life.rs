//! The rest of a Shoot's life: hibernation, waking, deletion and the migration of its control plane.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::worker::Gardener;
use super::zone::class_of;
use crate::cluster::ApiResult;
use crate::model::objects::meta::{count, text};
use crate::model::objects::{Kind, keys};
use crate::model::request::{Request, Verb};

impl Gardener {
    /// Sets it off, and returns the sizes to wake to.
    pub fn begin_hibernation(&self) -> Vec<u32> {
        self.force_deletions();
        let sizes = self
            .zones
            .iter()
            .map(|zone| self.deployment(zone).map_or(0, |live| count(&live["spec"]["replicas"])))
            .collect();
        self.wake(&vec![0; self.zones.len()]);
        sizes
    }

    /// Returns when the machines are gone and Gardener is content, having deleted the unused classes and sets.
    pub async fn finish_hibernation(&self) {
        while !self.names(Kind::Machine).is_empty() || !self.is_content() {
            sleep(Duration::from_secs(1)).await;
        }
        self.delete_unused_classes();
        let sets = Vec::from_iter(self.sandbox.store().in_namespace(Kind::Set, &self.namespace).cloned());
        let is_wanted = |set: &Value| {
            self.zones.iter().filter_map(|zone| self.deployment(zone)).any(|live| class_of(&live) == class_of(set))
        };
        for set in sets.iter().filter(|set| !is_wanted(set)) {
            self.write(Kind::Set, text(&set["metadata"]["name"]), Verb::Delete(json!({})));
        }
    }

    pub fn wake(&self, sizes: &[u32]) {
        for (zone, size) in self.zones.iter().zip(sizes) {
            self.write(Kind::Deployment, &zone.name, Verb::MergePatch(json!({"spec": {"replicas": size}})));
        }
        self.reconcile();
    }

    pub fn delete_shoot(&self) {
        self.force_deletions();
        self.zones.iter().for_each(|zone| self.write(Kind::Deployment, &zone.name, Verb::Delete(json!({}))));
    }

    /// Leaves the objects as they would be restored in another seed: the sets with their annotations and no owner, the
    /// deployments without theirs, and no Lease. It fails if admission would deny one of those sets.
    pub fn migrate(&self) -> ApiResult<()> {
        let ownerless = json!({"metadata": {"ownerReferences": null}});
        for name in self.names(Kind::Set) {
            let mut set = self.sandbox.apply(&Request::get(Kind::Set, &self.namespace, &name))?;
            json_patch::merge(&mut set, &ownerless);
            self.sandbox.apply(&Request::probe(Kind::Set, &self.namespace, set))?;
            self.write(Kind::Set, &name, Verb::MergePatch(ownerless.clone()));
        }
        for zone in &self.zones {
            let afresh = json!({"metadata": {"annotations": null}, "spec": {"paused": null}});
            self.write(Kind::Deployment, &zone.name, Verb::MergePatch(afresh));
        }
        self.names(Kind::Lease).iter().for_each(|name| self.write(Kind::Lease, name, Verb::Delete(json!({}))));
        self.reconcile();
        Ok(())
    }

    fn force_deletions(&self) {
        let label = json!({"metadata": {"labels": {keys::FORCE_DELETION: "True"}}});
        self.names(Kind::Machine)
            .iter()
            .for_each(|name| self.write(Kind::Machine, name, Verb::MergePatch(label.clone())));
    }

    fn names(&self, kind: Kind) -> Vec<String> {
        let store = self.sandbox.store();
        store.in_namespace(kind, &self.namespace).map(|object| text(&object["metadata"]["name"]).to_owned()).collect()
    }

    /// The object may have gone meanwhile.
    fn write(&self, kind: Kind, name: &str, verb: Verb) {
        self.sandbox.apply(&Request::new(kind, &self.namespace, name, verb)).ok();
    }
}
