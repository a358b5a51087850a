//! Pods as large as real ones, with their budgets. Each is kept as a few numbers, and spelt out when it is sent.

use std::sync::LazyLock;

use serde_json::{Value, json};

const WORKLOADS: usize = 300;
const NAMESPACES: usize = 30;
const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const LATER: &str = "2025-06-01T00:00:00Z";
const FAR_AHEAD: &str = "2999-01-01T00:00:00Z";
/// The Pods that replace evicted ones have this number or a higher one.
pub const FIRST_REPLACEMENT: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Ready,
    Terminating,
}

#[derive(Clone)]
pub struct Pod {
    pub number: usize,
    pub workload: usize,
    pub node: String,
    pub stage: Stage,
    pub version: u64,
}

impl Pod {
    /// The Pods that are there from the start. Each workload is spread over the Nodes.
    pub fn all(count: usize, nodes: &[String]) -> impl Iterator<Item = Self> {
        (0..count).map(move |number| Self {
            number,
            workload: (number + number / nodes.len()) % WORKLOADS,
            node: nodes[number % nodes.len()].clone(),
            stage: Stage::Ready,
            version: 1,
        })
    }

    pub fn number_in(name: &str) -> usize {
        name.rsplit('-').next().unwrap().parse().unwrap()
    }

    /// Every fifth workload is a StatefulSet, each of whose Pods has a label of its own.
    pub fn json(&self) -> String {
        let Self { number, workload, node, version, .. } = self;
        let (app, namespace) = (format!("application-{workload}"), namespace_of(*workload));
        let (kind, owner, label) = match workload % 5 {
            0 => ("StatefulSet", app.clone(), format!(r#""statefulset.kubernetes.io/pod-name":"{app}-{number}""#)),
            _ => ("ReplicaSet", format!("{app}-7c9d8f6b54"), r#""pod-template-hash":"7c9d8f6b54""#.to_owned()),
        };
        let deleted = if self.stage == Stage::Terminating { format!(r#""{FAR_AHEAD}""#) } else { "null".to_owned() };
        let created = if *number >= FIRST_REPLACEMENT { LATER } else { LONG_AGO };
        let Common { metadata, spec, statuses } = &*COMMON;
        let status = &statuses[usize::from(self.stage == Stage::Ready)];
        format!(
            r#"{{"metadata":{{"name":"{owner}-{number}","namespace":"{namespace}","uid":"{number:036}",
            "resourceVersion":"{version}","creationTimestamp":"{created}",
            "deletionTimestamp":{deleted},"labels":{{"app":"{app}",{label},
            "app.kubernetes.io/instance":"{app}","app.kubernetes.io/version":"1.2.3","app.kubernetes.io/managed-by":"Helm"}},
            "ownerReferences":[{{"apiVersion":"apps/v1","kind":"{kind}","name":"{owner}","uid":"{workload:036}",
            "controller":true}}],{metadata}}},"spec":{{"nodeName":"{node}",{spec}}},"status":{status}}}"#
        )
        .replace('\n', "")
    }
}

fn namespace_of(workload: usize) -> String {
    format!("team-{}", workload % NAMESPACES)
}

/// Every other workload has a budget.
pub fn has_budget(workload: usize) -> bool {
    workload.is_multiple_of(2)
}

pub fn budgets() -> impl Iterator<Item = Value> {
    (0..WORKLOADS).filter(|workload| has_budget(*workload)).map(|workload| budget(workload, 1))
}

/// Its numbers stand still: a replacement is ready so soon that it always allows five more evictions.
pub fn budget(workload: usize, version: u64) -> Value {
    let app = format!("application-{workload}");
    json!({
        "metadata": {"name": app, "namespace": namespace_of(workload), "uid": app, "resourceVersion": version.to_string()},
        "spec": {"maxUnavailable": 5, "selector": {"matchLabels": {"app": app}}},
        "status": {"expectedPods": 10, "currentHealthy": 10, "desiredHealthy": 5, "disruptionsAllowed": 5},
    })
}

/// What all the Pods have alike, as JSON. The first two lack their braces.
struct Common {
    metadata: String,
    spec: String,
    /// Not ready, and ready.
    statuses: [String; 2],
}

static COMMON: LazyLock<Common> = LazyLock::new(|| {
    let without_braces = |object: &Value| {
        let text = object.to_string();
        text[1..text.len() - 1].to_owned()
    };
    let manager = |name: &str, fields: Value| json!({"manager": name, "operation": "Update", "time": LONG_AGO, "fieldsType": "FieldsV1", "fieldsV1": fields});
    let metadata = json!({

        "annotations": {"checksum/config": "f".repeat(64), "prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
        "managedFields": [manager("kube-controller-manager", fields_of(&spec())), manager("kubelet", fields_of(&status(true)))],
    });
    let statuses = [false, true].map(|is_ready| status(is_ready).to_string());
    Common { metadata: without_braces(&metadata), spec: without_braces(&spec()), statuses }
});

/// The tree of field names that the API server keeps in `managedFields`.
fn fields_of(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (format!("f:{name}"), fields_of(field))).collect(),
        Value::Array(list) => {
            list.iter().enumerate().map(|(index, item)| (format!("k:{index}"), fields_of(item))).collect()
        }
        _ => json!({}),
    }
}

const CONTAINERS: [&str; 2] = ["server", "proxy"];

fn spec() -> Value {
    let container = |name: &str| {
        let variable =
            |number| json!({"name": format!("SETTING_NUMBER_{number}"), "value": "a value of ordinary length"});
        json!({
            "name": name, "image": format!("images/{name}:v1.2.3"), "imagePullPolicy": "IfNotPresent",
            "env": (0..6).map(variable).collect::<Value>(),
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10, "failureThreshold": 3},
            "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
            "terminationMessagePath": "/dev/termination-log",
        })
    };
    let toleration = |state: &str| json!({"key": format!("node.kubernetes.io/{state}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    json!({
        "containers": CONTAINERS.map(container), "tolerations": (["not-ready", "unreachable"].map(toleration)),
        "volumes": [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
        "nodeSelector": {"kubernetes.io/os": "linux"}, "schedulerName": "default-scheduler", "restartPolicy": "Always",
        "serviceAccountName": "default", "dnsPolicy": "ClusterFirst", "terminationGracePeriodSeconds": 30,
    })
}

fn status(is_ready: bool) -> Value {
    let condition = |kind: &str| {
        let holds = is_ready || !kind.ends_with("Ready");
        json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": LONG_AGO})
    };
    let container = |name: &str| {
        json!({
            "name": name, "ready": is_ready, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}},
            "imageID": format!("images/{name}@sha256:{:064}", 1), "containerID": format!("containerd://{:064}", 2),
        })
    };
    json!({
        "phase": "Running", "podIP": "10.0.0.1", "qosClass": "Burstable", "startTime": LONG_AGO,
        "conditions": (["PodScheduled", "Initialized", "ContainersReady", "Ready"].map(condition)),
        "containerStatuses": CONTAINERS.map(container),
    })
}
