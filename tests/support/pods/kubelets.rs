//! Stands in for the kubelets of one site. It runs no container, and only reports Pods as started and ends them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::server::Server;
use crate::support::site::Site;
use crate::support::until;
use crate::support::watch::Watch;

/// The class whose Nodes are Ready and whose Pods never are.
pub const BAD_IMAGE: &str = "pods-never-ready";

/// How long each thing takes.
#[derive(Clone, Copy)]
pub struct Pace {
    /// From a Machine's getting its VM until its Node registers. It is `None` if the model of a cloud makes the Nodes.
    pub boot: Option<Duration>,
    pub pod_start: Duration,
    pub pod_stop: Duration,
}

/// What a kubelet says of its healthy Node.
pub fn node_status() -> Value {
    let resources = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    json!({"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]})
}

pub struct Kubelets {
    shared: Arc<Shared>,
    _watches: [Watch; 2],
}

struct Shared {
    /// A client for the Nodes' cluster.
    api: Api,
    pace: Pace,
    /// What each Node has besides its name and its provider's ID.
    node: Value,
    class_of_node: Mutex<HashMap<String, String>>,
    starts_are_held: AtomicBool,
}

impl Kubelets {
    pub fn start(site: &Site, nodes_server: &Server, pace: Pace) -> Self {
        let shared = Arc::new(Shared {
            api: nodes_server.api(),
            pace,
            node: site.node.clone(),
            class_of_node: Mutex::default(),
            starts_are_held: AtomicBool::new(false),
        });
        let for_machines = shared.clone();
        let machines = Watch::start(&site.server.kubeconfig("admin"), site.path("machines"), move |_, machine| {
            for_machines.see_machine(machine);
        });
        let (for_pods, mut seen) = (shared.clone(), HashSet::new());
        let pods_path = format!("/api/v1/namespaces/{}/pods", site.namespace);
        let pods = Watch::start(&nodes_server.kubeconfig("admin"), pods_path, move |event, pod| {
            let is_terminating = pod["metadata"]["deletionTimestamp"].is_string();
            let is_on_a_node = event != "DELETED" && pod["spec"]["nodeName"].is_string();
            // Each Pod is started once and ended once, however often it changes.
            if is_on_a_node && seen.insert((pod["metadata"]["uid"].to_string(), is_terminating)) {
                let (shared, pod) = (for_pods.clone(), pod.clone());
                thread::spawn(move || if is_terminating { shared.end_pod(&pod) } else { shared.start_pod(&pod) });
            }
        });
        Self { shared, _watches: [machines, pods] }
    }

    /// While starts are held, no new Pod becomes ready, so a drain stays in the middle.
    pub fn hold_starts(&self, are_held: bool) {
        self.shared.starts_are_held.store(are_held, Ordering::Relaxed);
    }
}

impl Shared {
    fn see_machine(self: &Arc<Self>, machine: &Value) {
        let Some(name) = machine["metadata"]["labels"]["node"].as_str() else { return };
        let Some(provider_id) = machine["spec"]["providerID"].as_str() else { return };
        let class = machine["spec"]["class"]["name"].as_str().unwrap();
        let is_new = self.class_of_node.lock().unwrap().insert(name.to_owned(), class.to_owned()).is_none();
        let Some(boot) = self.pace.boot.filter(|_| is_new) else { return };

        let mut node = self.node.clone();
        let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
        json_patch::merge(&mut node, &json!({"metadata": metadata, "spec": {"providerID": provider_id}}));
        let shared = self.clone();
        thread::spawn(move || {
            thread::sleep(boot);
            shared.api.create("/api/v1/nodes", &node);
        });
    }

    fn start_pod(&self, pod: &Value) {
        thread::sleep(self.pace.pod_start);
        until("Pods may start", || !self.starts_are_held.load(Ordering::Relaxed));
        let class = || self.class_of_node.lock().unwrap().get(pod["spec"]["nodeName"].as_str().unwrap()).cloned();
        until("the Node's Machine is known", || class().is_some());

        let is_ready = class().as_deref() != Some(BAD_IMAGE);
        let state = if is_ready { json!({"running": {}}) } else { json!({"waiting": {"reason": "CrashLoopBackOff"}}) };
        let status = json!({
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            "containerStatuses": [{"name": pod["spec"]["containers"][0]["name"], "ready": is_ready, "state": state}],
        });
        self.write("PATCH", pod, "/status", "application/merge-patch+json", &json!({"status": status}));
    }

    fn end_pod(&self, pod: &Value) {
        thread::sleep(self.pace.pod_stop);
        self.write("DELETE", pod, "", "application/json", &json!({"gracePeriodSeconds": 0}));
    }

    /// The Pod may have gone meanwhile, and so may the whole server at the end of a test. Any other refusal is a mistake.
    fn write(&self, method: &str, pod: &Value, subresource: &str, content_type: &str, body: &Value) {
        let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}{subresource}");
        if let Err(kube::Error::Api(refusal)) = self.api.send(method, &path, content_type, body.to_string()) {
            assert_eq!(refusal.code, 404, "{method} {path}: {}", refusal.message);
        }
    }
}
