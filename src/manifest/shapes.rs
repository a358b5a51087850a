//! The fields and types of the kinds that a manifest may hold.

use std::sync::LazyLock;

use serde_json::{Value, json};

/// The fields that MCM v0.62 knows. A string names a type, a list holds its items' shape, and a map its fields'.
pub static SHAPES: LazyLock<Value> = LazyLock::new(|| {
    let owner = json!({
        "apiVersion": "string", "kind": "string", "name": "string", "uid": "string", "controller": "boolean",
        "blockOwnerDeletion": "boolean",
    });
    let manager = json!({
        "manager": "string", "operation": "string", "apiVersion": "string", "time": "time", "fieldsType": "string",
        "fieldsV1": "any", "subresource": "string",
    });
    let metadata = json!({
        "name": "string", "generateName": "string", "namespace": "string", "labels": "labels", "annotations": "strings",
        "uid": "string", "resourceVersion": "string", "generation": "int64", "selfLink": "string",
        "creationTimestamp": "time", "deletionTimestamp": "time", "deletionGracePeriodSeconds": "int64",
        "ownerReferences": [owner], "finalizers": ["string"], "managedFields": [manager], "clusterName": "string",
    });
    let config_map = json!({
        "namespace": "string", "name": "string", "uid": "string", "resourceVersion": "string",
        "kubeletConfigKey": "string",
    });
    let class = json!({"apiGroup": "string", "kind": "string", "name": "string"});
    let taint = json!({"key": "string", "value": "string", "effect": "string", "timeAdded": "time"});
    let node = json!({
        "configSource": {"configMap": config_map}, "externalID": "string", "podCIDR": "string", "podCIDRs": ["string"],
        "providerID": "string", "taints": [taint], "unschedulable": "boolean",
    });
    let machine = json!({
        "class": class, "providerID": "string", "nodeTemplate": {"metadata": metadata, "spec": node},
        "creationTimeout": "duration", "drainTimeout": "duration", "healthTimeout": "duration",
        "inPlaceUpdateTimeout": "duration", "machinePreserveTimeout": "duration", "disableHealthTimeout": "boolean",
        "maxEvictRetries": "count", "nodeConditions": "string",
    });
    let expression = json!({"key": "string", "operator": "string", "values": ["string"]});
    let pool = |more: Value| {
        let mut spec = json!({
            "replicas": "replicas", "minReadySeconds": "count", "autoPreserveFailedMachineMax": "count",
            "selector": {"matchLabels": "labels", "matchExpressions": [expression]},
            "template": {"metadata": metadata, "spec": machine},
        });
        json_patch::merge(&mut spec, &more);
        json!({"apiVersion": "string", "kind": "string", "metadata": metadata, "spec": spec, "status": "any"})
    };
    let strategy = json!({
        "type": "string",
        "rollingUpdate": {"maxSurge": "int-or-string", "maxUnavailable": "int-or-string"},
        "inPlaceUpdate": {"maxSurge": "int-or-string", "maxUnavailable": "int-or-string", "orchestrationType": "string"},
    });
    let reference = json!({"name": "string", "namespace": "string"});
    json!({
        "MachineDeployment": pool(json!({
            "strategy": strategy, "paused": "boolean", "progressDeadlineSeconds": "count",
            "revisionHistoryLimit": "count", "rollbackTo": {"revision": "int64"},
        })),
        "MachineSet": pool(json!({"machineClass": class})),
        "MachineClass": {
            "apiVersion": "string", "kind": "string", "metadata": metadata, "provider": "string",
            "providerSpec": "mapping", "secretRef": reference, "credentialsSecretRef": reference,
            "nodeTemplate": {
                "architecture": "string", "capacity": "quantities", "virtualCapacity": "quantities",
                "instanceType": "string", "region": "string", "zone": "string",
            },
        },
    })
});
