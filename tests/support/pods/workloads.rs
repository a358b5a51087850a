//! The Deployments that run on one site's Nodes. They are in a namespace of the site's name, in the Nodes' cluster.

use serde_json::{Value, json};

use super::cluster::PodCluster;
use super::kubelets::{Kubelets, Pace};
use super::referee::{PodLog, PodReferee};
use crate::support::api::Api;
use crate::support::site::Site;
use crate::support::until;

pub struct Workloads {
    /// A client for the Nodes' cluster.
    pub api: Api,
    pub kubelets: Kubelets,
    pub referee: PodReferee,
    /// Whether the Deployments that are added from now on have a readiness probe.
    pub have_probes: bool,
    namespace: String,
    /// How many Pods the Deployments have together.
    replicas: usize,
}

impl Workloads {
    /// If the kubelets are to register the Nodes, this has to come before the site's first pool.
    pub fn new(site: &Site, cluster: &PodCluster, pace: Pace) -> Self {
        let (api, namespace) = (cluster.server.api(), site.namespace.clone());
        if !std::ptr::eq(site.server, &cluster.server) {
            api.create("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
        }
        Self {
            kubelets: Kubelets::start(site, &cluster.server, pace),
            referee: PodReferee::start(&cluster.server.kubeconfig("admin"), &namespace),
            api,
            namespace,
            replicas: 0,
            have_probes: true,
        }
    }

    /// Creates a Deployment, with a budget of the same name if `max_unavailable` is given. It waits for the Pods, and
    /// starts the referee's figures anew.
    pub fn add(&mut self, app: &str, replicas: usize, max_unavailable: Option<u32>) {
        let (metadata, selector) = (json!({"name": app}), json!({"matchLabels": {"app": app}}));
        let probe = self.have_probes.then(|| json!({"tcpSocket": {"port": 80}}));
        let container = json!({"name": app, "image": app, "readinessProbe": probe, "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}}});
        // Several sites share a cluster, and the selector keeps each one's Pods on its own Nodes.
        let pod = json!({"containers": [container], "nodeSelector": {"site": self.namespace}});
        let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod});
        let spec = json!({"replicas": replicas, "selector": selector, "template": template});
        let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", self.namespace);
        self.api.create(&deployments, &json!({"metadata": metadata, "spec": spec}));
        self.replicas += replicas;
        self.recovered();

        if let Some(max_unavailable) = max_unavailable {
            let spec = json!({"selector": selector, "maxUnavailable": max_unavailable});
            self.api.create(&self.budgets_path(), &json!({"metadata": metadata, "spec": spec}));
            until("the budget counts the Pods", || {
                self.api.get(&format!("{}/{app}", self.budgets_path()))["status"]["currentHealthy"] == replicas
            });
        }
        self.referee.reset();
    }

    pub fn budgets_path(&self) -> String {
        format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets", self.namespace)
    }

    /// Waits until every workload has all its Pods ready, and returns the referee's figures.
    pub fn recovered(&self) -> PodLog {
        until("the Pods are ready", || self.referee.log().ready_in_all() == self.replicas);
        self.referee.log()
    }

    pub fn pods(&self, app: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/namespaces/{}/pods?labelSelector=app%3D{app}", self.namespace))
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.list(&format!("/api/v1/nodes?labelSelector=site%3D{}", self.namespace))
    }

    fn list(&self, path: &str) -> Vec<Value> {
        self.api.get(path)["items"].as_array().unwrap().clone()
    }
}
