//! Puts applications on the Nodes of a pool that has been built.

use serde_json::{Value, json};

use super::builder::{Builder, DAY, NAMESPACE};
use crate::model::objects::meta::text;
use crate::model::objects::template::{hashed_name, stable_hash};
use crate::model::objects::{Kind, keys};

/// The label by which a Node shows its pool.
pub const POOL_LABEL: &str = "pool";

pub struct App<'a> {
    /// `Deployment`, `StatefulSet`, `DaemonSet` or `Job`; empty for Pods that have no controller.
    pub kind: &'a str,
    pub name: &'a str,
    /// A DaemonSet has one Pod on each Node, whatever this says.
    pub replicas: usize,
    /// Merged into each Pod.
    pub extra: Value,
}

impl<'a> App<'a> {
    pub fn new(kind: &'a str, name: &'a str, replicas: usize) -> Self {
        Self { kind, name, replicas, extra: json!({}) }
    }

    pub fn with(mut self, extra: &Value) -> Self {
        json_patch::merge(&mut self.extra, extra);
        self
    }

    pub fn with_volume(self) -> Self {
        self.with(&json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}))
    }

    /// A ready Pod that asks for half a processor.
    fn pod(&self, index: usize, pool: &str, node: &str) -> Value {
        let Self { kind, name, .. } = *self;
        let pod_name = match kind {
            "StatefulSet" | "" => format!("{name}-{index}"),
            _ => hashed_name(name, stable_hash(&[&index.to_string(), name])),
        };
        let container =
            json!({"name": name, "image": name, "readinessProbe": {}, "resources": {"requests": {"cpu": "500m"}}});
        let mut pod = json!({
            "metadata": {"name": pod_name, "labels": {"app": name}},
            "spec": {"nodeName": node, "nodeSelector": {POOL_LABEL: pool}, "containers": [container]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let owner = |kind: &str, name: &str| json!([{"kind": kind, "name": name, "uid": name, "controller": true}]);
        if kind == "Deployment" {
            pod["metadata"]["labels"]["pod-template-hash"] = json!("1");
            pod["metadata"]["ownerReferences"] = owner("ReplicaSet", &format!("{name}-1"));
        } else if !kind.is_empty() {
            pod["metadata"]["ownerReferences"] = owner(kind, name);
        }
        json_patch::merge(&mut pod, &self.extra);
        pod
    }
}

impl Builder {
    /// Labels the pool's Nodes, gives each this many processors, and deals the applications' Pods out to them in turn.
    /// `pool` may name a worker pool of Gardener's.
    pub fn apps(&mut self, pool: &str, processors: u32, apps: &[App]) {
        let is_member = |machine: &Value| {
            let worker_pool = &machine["spec"]["nodeTemplate"]["metadata"]["labels"][keys::GARDENER_POOL];
            machine["metadata"]["labels"]["name"] == pool || worker_pool == pool
        };
        let machines = self.store.shared(Kind::Machine).filter(|machine| is_member(machine));
        let names: Vec<String> = machines.map(|machine| text(&machine["metadata"]["name"]).to_owned()).collect();
        let is_of_pool = |node: &Value| names.iter().any(|name| node["metadata"]["name"] == *name);
        let nodes: Vec<Value> =
            self.store.shared(Kind::Node).map(|node| Value::clone(node)).filter(is_of_pool).collect();
        for mut node in nodes {
            node["metadata"]["labels"][POOL_LABEL] = json!(pool);
            node["status"]["allocatable"] = json!({"cpu": processors.to_string(), "memory": "16Gi", "pods": "110"});
            self.store.load(Kind::Node, node, self.now);
        }
        let mut turns = names.iter().cycle();
        for app in apps {
            let replicas = if app.kind == "DaemonSet" { names.len() } else { app.replicas };
            for (index, node) in turns.by_ref().take(replicas).enumerate() {
                self.add(Kind::Pod, app.pod(index, pool, node), DAY);
            }
        }
    }

    /// A budget for an application's Pods, with `maxUnavailable` or `minAvailable` in `spec`.
    pub fn budget(&mut self, app: &str, mut spec: Value) {
        spec["selector"] = json!({"matchLabels": {"app": app}});
        self.store.load(
            Kind::Budget,
            json!({"metadata": {"namespace": NAMESPACE, "name": app}, "spec": spec}),
            self.now,
        );
    }
}
