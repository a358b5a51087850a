//! Checks a manifest's fields before anything is written. The API server would drop a misspelt one in silence.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Manifest, scalars};
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::meta::{items, text};
use crate::model::pool::id::parse_name;
use crate::model::problem::{Problem, nearest};
use crate::model::values::selector::parse_label_key;

/// The fields that MCM v0.62 knows. A string names a type, a list holds its items' shape, and a map its fields'.
static SHAPES: LazyLock<Value> = LazyLock::new(|| {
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

/// A field that this release does not know. It is an error unless the server's CRD has it.
pub struct Unknown {
    path: Vec<String>,
    kind: String,
    pub problem: Problem,
}

impl Unknown {
    /// Whether the server's OpenAPI document for MCM's group has the field.
    pub fn is_in(&self, openapi: &Value) -> bool {
        let is_kind = |schema: &&Value| {
            items(&schema["x-kubernetes-group-version-kind"]).iter().any(|gvk| gvk["kind"] == *self.kind)
        };
        let root = openapi["components"]["schemas"].as_object().and_then(|schemas| schemas.values().find(is_kind));
        let descend = |schema: &'_ Value, step: &String| match schema["type"] == "array" {
            true => schema["items"].clone(),
            false => schema["properties"][step].clone(),
        };
        root.is_some_and(|root| !self.path.iter().fold(root.clone(), |schema, step| descend(&schema, step)).is_null())
    }
}

/// Refuses a manifest that is wrong, and returns its fields that only a newer server might know.
pub fn check(manifest: &Manifest) -> Result<Vec<Unknown>, Problem> {
    let kind = manifest.kind_name();
    let Some(shape) = SHAPES.get(kind) else {
        let known = SHAPES.as_object().into_iter().flat_map(|shapes| shapes.keys().map(String::as_str));
        return Err(manifest.problem("/kind", format!("mcmctl does not take the kind {kind}")).suggest(kind, known));
    };
    if manifest.json["apiVersion"] != keys::API_VERSION {
        return Err(manifest.problem("/apiVersion", format!("apiVersion must be {}", keys::API_VERSION)));
    }
    let mut walk = Walk { manifest, path: Vec::new(), unknown: Vec::new() };
    walk.check(&manifest.json, shape)?;
    // A misspelt field explains a missing one better than the missing one does.
    check_required(manifest).map_err(|missing| walk.unknown.first().map_or(missing, |first| first.problem.clone()))?;
    Ok(walk.unknown)
}

/// Checks the types of a dumped object's fields. It came from a server, so it may have any others.
pub fn check_dumped(manifest: &Manifest) -> Result<(), Problem> {
    Walk { manifest, path: Vec::new(), unknown: Vec::new() }.check(&manifest.json, &SHAPES[manifest.kind_name()])
}

fn check_required(manifest: &Manifest) -> Result<(), Problem> {
    let generated = text(&manifest.json["metadata"]["generateName"]);
    match (manifest.name(), manifest.kind()) {
        ("", Some(Kind::Set)) if !generated.is_empty() => parse_name(&format!("{generated}x")),
        ("", _) => Err("metadata.name is missing".to_owned()),
        (name, _) => parse_name(name),
    }
    .map_err(|cause| manifest.problem("/metadata/name", cause))?;
    if manifest.kind() == Some(Kind::Class) {
        let missing = manifest.json["providerSpec"].is_null();
        return if missing { Err(manifest.problem("", "providerSpec is missing")) } else { Ok(()) };
    }
    let pointer = "/spec/template/spec/class/name";
    match manifest.json.pointer(pointer).map_or("", text) {
        "" => Err(manifest.problem(pointer, "spec.template.spec.class.name is missing")),
        class => parse_name(class).map(drop).map_err(|cause| manifest.problem(pointer, cause)),
    }
}

struct Walk<'a> {
    manifest: &'a Manifest,
    path: Vec<String>,
    unknown: Vec<Unknown>,
}

impl Walk<'_> {
    fn problem(&self, what: impl std::fmt::Display) -> Problem {
        self.manifest.problem(&format!("/{}", self.path.join("/")), format!("{} {what}", self.path.join(".")))
    }

    fn within(&mut self, step: &str, check: impl FnOnce(&mut Self) -> Result<(), Problem>) -> Result<(), Problem> {
        self.path.push(step.to_owned());
        check(self)?;
        self.path.pop();
        Ok(())
    }

    fn check(&mut self, value: &Value, shape: &Value) -> Result<(), Problem> {
        match (shape, value) {
            (_, Value::Null) => Ok(()),
            (Value::Object(known), Value::Object(fields)) => fields.iter().try_for_each(|(key, value)| {
                self.within(key, |walk| match known.get(key) {
                    Some(shape) => walk.check(value, shape),
                    None => {
                        let problem = walk.problem("is not a known field");
                        let problem = match nearest(key, known.keys().map(String::as_str)).first() {
                            Some(near) => problem.hint(format!("did you mean {near}?")),
                            None => problem,
                        };
                        let (path, kind) = (walk.path.clone(), walk.manifest.kind_name().to_owned());
                        walk.unknown.push(Unknown { path, kind, problem });
                        Ok(())
                    }
                })
            }),
            (Value::Object(_), _) => Err(self.problem("must be a mapping")),
            (Value::Array(shape), Value::Array(list)) => (list.iter().enumerate())
                .try_for_each(|(index, item)| self.within(&index.to_string(), |walk| walk.check(item, &shape[0]))),
            (Value::Array(_), _) => Err(self.problem("must be a list")),
            _ => self.check_typed(value, text(shape)),
        }
    }

    fn check_typed(&mut self, value: &Value, type_name: &str) -> Result<(), Problem> {
        let type_of_entries = match type_name {
            "labels" => "label",
            "strings" => "string",
            "quantities" => "quantity",
            _ => return scalars::complaint(type_name, value).map_or(Ok(()), |complaint| Err(self.problem(complaint))),
        };
        let entries = value.as_object().ok_or_else(|| self.problem("must be a mapping"))?;
        entries.iter().try_for_each(|(key, value)| {
            self.within(key, |walk| {
                if type_name != "quantities" {
                    parse_label_key(key).map_err(|_| walk.problem("is not a valid key"))?;
                }
                walk.check(value, &json!(type_of_entries))
            })
        })
    }
}
