//! Judges a worker pool by the stream of changes in the cluster, whoever has made them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::images::image_of;
use mcmctl::testkit::sandbox::server::store::Entry;
use serde_json::Value;
use tokio::time::Instant;

use super::script::BAD_IMAGES;
use crate::world::gardener::{Setting, Shoot, zone_of};
use crate::world::referee::{class, is_running, name, replicas};
use crate::world::{annotation, secs};

/// How long a late watch can hide a resize.
const BLIND_FOR: Duration = secs(5);

struct Zone {
    deployment: Value,
    /// How many machines the Shoot lets it miss.
    unavailable: i64,
    running: BTreeSet<String>,
    /// The size of each set, and the set of each Machine that has not been deleted.
    sizes: BTreeMap<String, i64>,
    living: BTreeMap<String, String>,
    /// The machines that turned Running only after their set had been cut. No write took them out of service.
    too_late: BTreeSet<String>,
    /// Until then it is following a resize, which MCM does without looking at any machine's health.
    resized_until: Instant,
    /// Whether the policy and a guard's mark have covered it all along, and no person has interfered.
    is_protected: bool,
}

pub struct Judge {
    zones: BTreeMap<String, Zone>,
    /// The image that the Shoot asks for.
    pub image: &'static str,
    pub wrongs: Vec<String>,
}

impl Judge {
    pub fn of(shoot: &Shoot, setting: Setting) -> Self {
        let machines = shoot.all(Kind::Machine);
        let zone = |(index, deployment): (usize, Value)| {
            let zone_name = name(&deployment);
            let running = machines.iter().filter(|machine| zone_of(machine) == zone_name).map(name).collect();
            let unavailable = match setting.worker_pool().bounds(index) {
                (0, 0) => 1,
                (_, unavailable) => unavailable.into(),
            };
            let (resized_until, is_protected) = (Instant::now(), setting.has_policy);
            let sizes = shoot.all(Kind::Set).iter().map(|set| (name(set), replicas(set))).collect();
            let living = machines.iter().map(|machine| (name(machine), set_of(machine))).collect();
            (
                zone_name,
                Zone {
                    deployment,
                    unavailable,
                    running,
                    sizes,
                    living,
                    too_late: BTreeSet::new(),
                    resized_until,
                    is_protected,
                },
            )
        };
        let zones = shoot.all(Kind::Deployment).into_iter().enumerate().map(zone).collect();
        Self { zones, image: "v1", wrongs: Vec::new() }
    }

    /// A person may pause, release or resume a zone, and so let the controller at a bad image.
    pub fn note_command(&mut self) {
        self.zones.values_mut().for_each(|zone| zone.is_protected = false);
    }

    pub fn see(&mut self, change: &Entry) {
        if !matches!(change.kind, Kind::Deployment | Kind::Set | Kind::Machine) {
            return;
        }
        let zone = self.zones.get_mut(zone_of(&change.after)).unwrap();
        let verdict = match change.kind {
            Kind::Deployment => zone.see_deployment(&change.after, self.image),
            Kind::Set => zone.see_set(change),
            _ => zone.see_machine(&change.after),
        };
        self.wrongs.extend(verdict.err());
    }
}

fn set_of(machine: &Value) -> String {
    machine["metadata"]["ownerReferences"][0]["name"].as_str().unwrap().to_owned()
}

impl Zone {
    fn see_deployment(&mut self, deployment: &Value, wanted_image: &str) -> Result<(), String> {
        let before = std::mem::replace(&mut self.deployment, deployment.clone());
        if replicas(&before) != replicas(deployment) {
            self.resized_until = Instant::now() + BLIND_FOR;
        }
        let image = image_of(class(deployment));
        let is_unguarded = annotation(deployment, "mcmctl/guard").is_none();
        // An empty zone takes any template, as there is nothing to try it on.
        if BAD_IMAGES.contains(&image) && (is_unguarded || replicas(deployment) == 0) {
            self.is_protected = false;
        }
        if class(&before) != class(deployment) && image != wanted_image {
            return Err(format!("{} was given {image}, though the Shoot asks for {wanted_image}", name(deployment)));
        }
        Ok(())
    }

    fn see_set(&mut self, Entry { before, after: set, .. }: &Entry) -> Result<(), String> {
        self.sizes.insert(name(set), replicas(set));
        if self.living.values().filter(|own| **own == name(set)).count() as i64 <= replicas(set) {
            self.too_late.retain(|machine| self.living.get(machine) != Some(&name(set)));
        }
        let has_grown = replicas(set) > before.as_deref().map_or(0, replicas);
        let image = image_of(class(set));
        if self.is_protected && has_grown && replicas(set) > 1 && BAD_IMAGES.contains(&image) {
            return Err(format!("{} of the bad image {image} grew to {}", name(set), replicas(set)));
        }
        Ok(())
    }

    fn see_machine(&mut self, machine: &Value) -> Result<(), String> {
        let set = set_of(machine);
        if machine["metadata"]["deletionTimestamp"].is_null() {
            self.living.insert(name(machine), set.clone());
        } else {
            self.living.remove(&name(machine));
        }
        if is_running(machine) {
            let has_excess = self.living.values().filter(|own| **own == set).count() as i64 > self.sizes[&set];
            if self.running.insert(name(machine)) && has_excess {
                self.too_late.insert(name(machine));
            }
            return Ok(());
        }
        if self.too_late.remove(&name(machine)) {
            self.running.remove(&name(machine));
        }
        if !self.running.remove(&name(machine)) || Instant::now() < self.resized_until {
            return Ok(());
        }
        // What the controller does to a pool that mcmctl has not touched is its own affair.
        if annotation(&self.deployment, "mcmctl/rollout").is_none() {
            return Ok(());
        }
        let (left, floor) = (self.running.len() as i64, replicas(&self.deployment) - self.unavailable);
        if left < floor {
            return Err(format!("deleting {} left {left} Running, below the floor of {floor}", name(machine)));
        }
        Ok(())
    }
}
