//! The kinds of application that real clusters have.

use mcmctl::testkit::sandbox::fleet::App;
use mcmctl::testkit::sandbox::pods::kubelet::{RUNS_FOR, STOPS_IN};
use mcmctl::testkit::sandbox::pods::workloads::NOT_REPLACED;
use serde_json::json;

/// Its Pods are Ready whenever their container runs.
pub fn without_probe(app: App<'_>) -> App<'_> {
    let container = json!({"name": app.name, "image": app.name, "resources": {"requests": {"cpu": "500m"}}});
    app.with(&json!({"spec": {"containers": [container]}}))
}

pub fn spread(app: App<'_>) -> App<'_> {
    let spread = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"});
    app.with(&json!({"spec": {"topologySpreadConstraints": [spread]}}))
}

/// Its Pods take this many seconds to end, of a grace period of `grace`.
pub fn ending_in(app: App<'_>, seconds: u32, grace: u32) -> App<'_> {
    let metadata = json!({"annotations": {STOPS_IN: seconds.to_string()}});
    app.with(&json!({"metadata": metadata, "spec": {"terminationGracePeriodSeconds": grace}}))
}

pub fn tolerating_everything(app: App<'_>) -> App<'_> {
    app.with(&json!({"spec": {"tolerations": [{"operator": "Exists"}]}}))
}

/// Its controller is a custom resource.
pub fn operated<'a>(kind: &'a str, name: &'a str, replicas: usize) -> App<'a> {
    let owner = json!({"apiVersion": "example.org/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    App::new(kind, name, replicas).with(&json!({"metadata": {"ownerReferences": [owner]}}))
}

pub fn never_replaced(app: App<'_>) -> App<'_> {
    app.with(&json!({"metadata": {"annotations": {NOT_REPLACED: ""}}}))
}

pub fn task_of(app: App<'_>, seconds: u32) -> App<'_> {
    app.with(&json!({"metadata": {"annotations": {RUNS_FOR: seconds.to_string()}}, "spec": {"restartPolicy": "Never"}}))
}
