//! Gardener's reconcile of one worker pool: it rewrites every zone, waits, and tries again until it is content.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::zone::{Release, Zone, class_of, has_failed_machines, is_healthy};
use crate::model::objects::Kind;
use crate::model::objects::meta::text;
use crate::model::request::{Request, Verb};
use crate::sandbox::controllers::act_at_once;
use crate::sandbox::images::image_of;
use crate::sandbox::server::api::Sandbox;

/// How often Gardener looks at the deployments while it waits.
const POLL: Duration = Duration::from_secs(5);

pub struct Gardener {
    pub(super) sandbox: Sandbox,
    pub(super) namespace: String,
    release: Release,
    pub(super) zones: Vec<Zone>,
    /// The image that the Shoot asks for.
    image: RefCell<String>,
    mcm_restarts: Cell<u32>,
}

impl Gardener {
    /// Takes charge of the chosen deployments, with a Shoot that asks for what they are now.
    pub fn of(sandbox: &Sandbox, namespace: &str, release: Release, is_chosen: impl Fn(&Value) -> bool) -> Self {
        let store = sandbox.store();
        let in_namespace = store.shared(Kind::Deployment).filter(|object| object["metadata"]["namespace"] == namespace);
        let deployments: Vec<&Value> =
            in_namespace.map(|object| &**object).filter(|object| is_chosen(object)).collect();
        let image = deployments.first().map_or("", |deployment| image_of(class_of(deployment)));
        Self {
            sandbox: sandbox.clone(),
            namespace: namespace.to_owned(),
            release,
            image: RefCell::new(image.to_owned()),
            zones: deployments.into_iter().map(Zone::of).collect(),
            mcm_restarts: Cell::new(0),
        }
    }

    /// Changes the image that the next reconcile asks for.
    pub fn edit_shoot(&self, image: &str) {
        self.image.replace(image.to_owned());
    }

    /// Rewrites each zone. MCM sits next to the API server, so it has acted on that before this returns.
    pub fn reconcile(&self) {
        self.rewrite_zones(|zone| act_at_once(&self.sandbox, &self.namespace, zone));
    }

    #[cfg(feature = "testkit")]
    pub fn reconcile_with_mcm_stopped(&self) {
        self.rewrite_zones(|_| ());
    }

    fn rewrite_zones(&self, after_each: impl Fn(&str)) {
        let image = self.image.borrow();
        for zone in &self.zones {
            let Some(deployment) = self.deployment(zone) else { continue };
            let class = json!({"metadata": {"name": zone.class_for(&image)}, "providerSpec": {}});
            // The class may exist already.
            self.sandbox.apply(&Request::create(Kind::Class, &self.namespace, class)).ok();
            let spec = zone.reconciled(&deployment["spec"], &image, self.release);
            let patch = Verb::JsonPatch(json!([{"op": "replace", "path": "/spec", "value": spec}]));
            self.sandbox.apply(&Request::new(Kind::Deployment, &self.namespace, &zone.name, patch)).ok();
            after_each(&zone.name);
        }
    }

    /// Reconciles, and again after each wait of this length, until it is content. Gardener's own wait is 5 minutes.
    pub async fn reconcile_until_content(&self, patience: Duration) {
        loop {
            self.reconcile();
            if self.wait(patience).await {
                return self.delete_unused_classes();
            }
            if !self.zones.iter().all(|zone| self.has_wanted_set(zone)) {
                self.mcm_restarts.set(self.mcm_restarts.get() + 1);
            }
        }
    }

    /// Returns whether Gardener has become content. A failed machine ends the wait at once.
    async fn wait(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        loop {
            sleep(POLL.min(patience)).await;
            if self.is_content() {
                return true;
            }
            let mut deployments = self.zones.iter().filter_map(|zone| self.deployment(zone));
            if Instant::now() >= deadline || deployments.any(|deployment| has_failed_machines(&deployment)) {
                return false;
            }
        }
    }

    pub fn is_content(&self) -> bool {
        let is_done = |deployment: Value| is_healthy(&deployment) && !has_failed_machines(&deployment);
        self.zones.iter().all(|zone| self.has_wanted_set(zone) && self.deployment(zone).is_some_and(is_done))
    }

    /// How often a wait has ended with a zone that had no set of the wanted class. Gardener then takes MCM to be stuck,
    /// and restarts it.
    #[cfg(feature = "testkit")]
    pub fn mcm_restarts(&self) -> u32 {
        self.mcm_restarts.get()
    }

    pub(super) fn deployment(&self, zone: &Zone) -> Option<Value> {
        self.sandbox.apply(&Request::get(Kind::Deployment, &self.namespace, &zone.name)).ok()
    }

    fn has_wanted_set(&self, zone: &Zone) -> bool {
        let wanted = zone.class_for(&self.image.borrow());
        let is_wanted =
            |set: &Value| set["metadata"]["ownerReferences"][0]["name"] == zone.name && class_of(set) == wanted;
        self.sandbox.store().shared(Kind::Set).any(|set| is_wanted(set))
    }

    pub(super) fn delete_unused_classes(&self) {
        let classes: Vec<String> =
            self.sandbox.store().shared(Kind::Class).map(|class| text(&class["metadata"]["name"]).to_owned()).collect();
        for zone in self.zones.iter().filter(|zone| zone.has_own_classes) {
            let wanted = zone.class_for(&self.image.borrow());
            let is_of_zone =
                |class: &str| class.rsplit_once('-').is_some_and(|(deployment, _)| deployment == zone.name);
            for unused in classes.iter().filter(|class| is_of_zone(class) && **class != wanted) {
                self.sandbox.apply(&Request::new(Kind::Class, &self.namespace, unused, Verb::Delete(json!({})))).ok();
            }
        }
    }
}
