//! Builds pools that are already running.

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::objects::meta::{count, text};
use crate::model::objects::template::{hashed_name, stable_hash};
use crate::model::objects::{Kind, Template, keys};
use crate::model::values::Time;
use crate::sandbox::cloud::{
    Climate, QUOTA_MESSAGE, apply_node_template, node_conditions, node_provider_id, phase_patch, provider_id,
};
use crate::sandbox::images::IMAGES;
use crate::sandbox::server::store::Store;

pub const NAMESPACE: &str = "default";
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// One revision of a pool.
pub struct Stage<'a> {
    pub class: &'a str,
    pub replicas: u32,
    pub cause: Option<&'a str>,
    pub age: Duration,
}

pub struct Builder {
    pub store: Store,
    pub(super) now: Time,
}

/// The spec of a pool whose machines are labelled with its name.
pub fn pool_spec(name: &str, replicas: u32, class: &str) -> Value {
    let template =
        json!({"metadata": {"labels": {"name": name}}, "spec": {"class": {"kind": "MachineClass", "name": class}}});
    json!({"replicas": replicas, "selector": {"matchLabels": {"name": name}}, "template": template})
}

pub fn rolling(surge: Value, unavailable: Value) -> Value {
    json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
}

impl Builder {
    /// A cluster with the classes and no pool.
    pub fn new(now: Time) -> Self {
        let mut builder = Self { store: Store::default(), now };
        for class in IMAGES {
            builder.add(Kind::Class, json!({"metadata": {"name": class}, "providerSpec": {}}), 30 * DAY);
        }
        builder
    }

    /// Returns the reference that makes the object an owner.
    pub(super) fn add(&mut self, kind: Kind, mut object: Value, age: Duration) -> Value {
        let name = text(&object["metadata"]["name"]).to_owned();
        let uid = format!("{}-{name}", kind.plural());
        let meta = json!({"namespace": NAMESPACE, "uid": uid, "creationTimestamp": self.now - age});
        json_patch::merge(&mut object["metadata"], &meta);
        if matches!(kind, Kind::Deployment | Kind::Set | Kind::Machine) {
            object["metadata"]["finalizers"] = json!([keys::FINALIZER]);
        }
        self.store.load(kind, object, self.now);
        json!([{"apiVersion": keys::API_VERSION, "kind": kind.name(), "name": name, "uid": uid, "controller": true}])
    }

    /// A deployment with one set for each stage, the last one current. `extra` is merged into its spec.
    pub fn deployment(&mut self, name: &str, replicas: u32, extra: &Value, stages: &[Stage]) {
        let (Some(first), Some(last)) = (stages.first(), stages.last()) else { return };
        let mut spec = pool_spec(name, replicas, last.class);
        json_patch::merge(&mut spec, extra);
        let noted = |revision: usize, stage: &Stage| {
            let mut annotations = json!({keys::REVISION: revision.to_string()});
            json_patch::merge(&mut annotations, &json!({keys::CHANGE_CAUSE: stage.cause}));
            annotations
        };
        let metadata = json!({"name": name, "labels": {"name": name}, "annotations": noted(stages.len(), last)});
        let status = json!({"observedGeneration": 1});
        let owner =
            self.add(Kind::Deployment, json!({"metadata": metadata, "spec": spec, "status": status}), first.age);
        for (index, stage) in stages.iter().enumerate() {
            let template = Template::from(spec["template"].clone()).with_class(stage.class);
            let hash = template.hash("controller");
            let template = template.with_label(keys::HASH, Some(&hash.to_string()));
            let mut annotations = noted(index + 1, stage);
            annotations[keys::DESIRED_REPLICAS] = json!(replicas.to_string());
            let labels = template.labels();
            let metadata = json!({
                "name": hashed_name(name, hash), "labels": labels, "annotations": annotations, "ownerReferences": owner,
            });
            let spec = json!({"replicas": stage.replicas, "selector": {"matchLabels": labels}, "template": template});
            self.set(metadata, &spec, stage.age);
        }
    }

    pub fn bare_set(&mut self, name: &str, replicas: u32, class: &str) {
        self.set(json!({"name": name, "labels": {"name": name}}), &pool_spec(name, replicas, class), 12 * DAY);
    }

    fn set(&mut self, metadata: Value, spec: &Value, age: Duration) {
        let (replicas, template) = (count(&spec["replicas"]), Template::from(spec["template"].clone()));
        let set = text(&metadata["name"]).to_owned();
        let healthy = if template.class() == "quota" { 0 } else { replicas };
        let status = json!({
            "observedGeneration": 1, "replicas": replicas, "fullyLabeledReplicas": replicas,
            "readyReplicas": healthy, "availableReplicas": healthy,
        });
        let owner = self.add(Kind::Set, json!({"metadata": metadata, "spec": spec, "status": status}), age);
        for index in 0..replicas {
            let name = hashed_name(&set, stable_hash(&[&index.to_string(), &set]));
            let age = age.saturating_sub(Duration::from_secs(index.into()));
            let since = self.now - age + Climate::realistic().boot_time(index.into());
            let mut machine = match healthy {
                0 => phase_patch("CrashLoopBackOff", "Create", "Failed", QUOTA_MESSAGE, since),
                _ => phase_patch("Running", "Create", "Successful", "The machine joined the cluster", since),
            };
            let labels = template.with_label(keys::NODE, Some(&name)).labels();
            machine["metadata"] = json!({"name": name, "labels": labels, "ownerReferences": owner});
            machine["spec"] = template.json()["spec"].clone();
            machine["spec"]["providerID"] = json!(provider_id(&name));
            if healthy > 0 {
                machine["status"]["conditions"] = node_conditions(true);
            }
            let mut node = node_of(&machine);
            node["spec"]["providerID"] = json!(node_provider_id(&name));
            self.add(Kind::Machine, machine, age);
            if healthy > 0 {
                self.add(Kind::Node, node, age);
            }
        }
    }
}

/// The Node that a Running machine would have.
pub fn node_of(machine: &Value) -> Value {
    let (metadata, spec) = (&machine["metadata"], &machine["spec"]);
    let name = metadata["labels"][keys::NODE].as_str().unwrap_or(text(&metadata["name"]));
    let mut node = json!({"metadata": {"name": name}, "spec": {"providerID": spec["providerID"]}});
    apply_node_template(&mut node, &spec["nodeTemplate"]);
    node
}
