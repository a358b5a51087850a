//! What befalls Nodes and their Pods.

use std::rc::Rc;

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::pods::kubelet::BREAKS_PODS;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::referee::{class, is_running, name};
use super::{World, secs};

impl World {
    pub fn machines_of(&self, wanted: &str) -> Vec<String> {
        self.all(Kind::Machine)
            .iter()
            .filter(|machine| class(machine) == wanted && is_running(machine))
            .map(name)
            .collect()
    }

    /// Sets the Node's own condition, and its Machine's phase with it.
    pub fn set_node_ready(&self, node: &str, is_ready: bool) {
        let machine =
            self.find(Kind::Machine, node).filter(|machine| machine["metadata"]["deletionTimestamp"].is_null());
        if machine.is_none() || self.find(Kind::Node, node).is_none() {
            return;
        }
        let status = if is_ready { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": self.sandbox.now()});
        self.patch(Kind::Node, node, json!({"status": {"conditions": [ready]}}));
        self.set_phase(node, if is_ready { "Running" } else { "Unknown" });
    }

    /// The Node is not Ready for three seconds.
    pub async fn flicker(self: &Rc<Self>, node: &str) {
        self.set_node_ready(node, false);
        sleep(secs(3)).await;
        self.set_node_ready(node, true);
    }

    /// Every Pod on the Nodes of this class turns unready, now and from now on.
    pub fn break_pods_on(&self, class: &str) {
        self.only_drains_move_pods.set(false);
        for node in self.machines_of(class) {
            self.patch(Kind::Node, &node, json!({"metadata": {"annotations": {BREAKS_PODS: ""}}}));
        }
    }

    /// Binds the claim `data` to a disk of this Node.
    pub fn put_data_on(&self, node: &str) {
        let volume = format!("disk-of-{node}");
        let on_node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let spec = json!({"local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}}});
        self.create(Kind::Volume, json!({"metadata": {"name": volume}, "spec": spec}));
        self.create(Kind::Claim, json!({"metadata": {"name": "data"}, "spec": {"volumeName": volume}}));
    }

    pub fn add_budget(&self, name: &str, app: &str, most_away: u32) {
        let spec = json!({"selector": {"matchLabels": {"app": app}}, "maxUnavailable": most_away});
        self.create(Kind::Budget, json!({"metadata": {"name": name}, "spec": spec}));
    }

    /// The Pods whose eviction has been asked for, granted or not, in order.
    pub fn evictions_asked(&self) -> Vec<String> {
        let writes = self.writes.borrow();
        writes.iter().filter(|write| write.subresource == Some("eviction")).map(|write| write.name.clone()).collect()
    }

    /// What `--notify notes` has been given, in order.
    pub fn notices(&self) -> Vec<Value> {
        let events = self.all(Kind::Event);
        events
            .iter()
            .filter_map(|event| event["notice"].as_str())
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn kinds_of_notices(&self) -> String {
        Vec::from_iter(self.notices().iter().map(|notice| notice["notice"].as_str().unwrap())).join(" ")
    }
}

impl World {
    /// The brake `no-alert` fails while it fires.
    pub fn set_alert(&self, is_firing: bool) {
        let alert = json!({"metadata": {"name": "alert"}, "firing": is_firing});
        self.create_or_patch(Kind::Event, "alerts", &alert);
    }

    /// Gives the namespace's Shoot a maintenance window, as Gardener spells it.
    pub fn set_maintenance_window(&self, begin: &str, end: &str) {
        let shoot = json!({"spec": {"maintenance": {"timeWindow": {"begin": begin, "end": end}}}});
        let cluster = json!({"metadata": {"name": "default"}, "spec": {"shoot": shoot}});
        self.create_or_patch(Kind::Cluster, "", &cluster);
    }

    fn create_or_patch(&self, kind: Kind, namespace: &str, object: &Value) {
        if self.sandbox.apply(&Request::create(kind, namespace, object.clone())).is_err() {
            let name = object["metadata"]["name"].as_str().unwrap();
            self.sandbox.apply(&Request::new(kind, namespace, name, Verb::MergePatch(object.clone()))).unwrap();
        }
    }
}
