//! One deployment as Gardener sees it: what it writes there, and what it waits for.

use serde_json::{Value, json};

use crate::model::objects::meta::{count, items, text};
use crate::sandbox::images::{gardener_class, image_of};

/// Gardener's minor version, such as 137 for v1.137.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release(pub u32);

impl Release {
    pub const RECENT: Self = Self(150);

    pub fn clears_paused(self) -> bool {
        self.0 <= 137
    }

    pub fn drops_template_annotations(self) -> bool {
        self.0 <= 131
    }
}

pub struct Zone {
    pub name: String,
    /// The deployment's spec as the Shoot would have it, but for the class.
    spec: Value,
    /// Whether its classes have Gardener's names. Otherwise each is named after its image, and is not Gardener's.
    pub has_own_classes: bool,
}

pub fn class_of(workload: &Value) -> &str {
    text(&workload["spec"]["template"]["spec"]["class"]["name"])
}

impl Zone {
    /// Takes the deployment to be as the Shoot wants it.
    pub fn of(deployment: &Value) -> Self {
        let (name, class) = (text(&deployment["metadata"]["name"]), class_of(deployment));
        Self { name: name.to_owned(), spec: deployment["spec"].clone(), has_own_classes: image_of(class) != class }
    }

    pub fn class_for(&self, image: &str) -> String {
        if self.has_own_classes { gardener_class(&self.name, image) } else { image.to_owned() }
    }

    /// The deployment's spec after a reconcile. `replicas` is left to the autoscaler.
    pub fn reconciled(&self, current: &Value, image: &str, release: Release) -> Value {
        let mut spec = self.spec.clone();
        spec["template"]["spec"]["class"]["name"] = json!(self.class_for(image));
        let mut keep = |parent: &str, field: &str| {
            let value = current.pointer(parent).and_then(|parent| parent.get(field));
            if let Some((value, place)) = value.zip(spec.pointer_mut(parent)) {
                place[field] = value.clone();
            }
        };
        keep("", "replicas");
        if !release.clears_paused() {
            keep("", "paused");
        }
        if !release.drops_template_annotations() {
            keep("/template/metadata", "annotations");
        }
        spec
    }
}

/// Whether the status says that all is done. Gardener looks at no Machine.
pub fn is_healthy(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let is_true = |kind: &str| {
        items(&status["conditions"]).iter().any(|condition| condition["type"] == kind && condition["status"] == "True")
    };
    let desired = count(&deployment["spec"]["replicas"]);
    let is_observed = status["observedGeneration"].as_u64() >= deployment["metadata"]["generation"].as_u64();
    let are_all_updated = count(&status["updatedReplicas"]) >= desired.max(count(&status["replicas"]));
    let preserved = count(&status["preservedFailedReplicas"]);
    let are_all_available = count(&status["availableReplicas"]) + preserved >= desired
        && count(&status["unavailableReplicas"]) <= preserved;
    is_observed && is_true("Available") && is_true("Progressing") && are_all_updated && are_all_available
}

pub fn has_failed_machines(deployment: &Value) -> bool {
    !items(&deployment["status"]["failedMachines"]).is_empty()
}
