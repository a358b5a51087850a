//! Checks a manifest's fields before anything is written. The API server would drop a misspelt one in silence.

use serde_json::{Map, Value, json};

use super::object::Manifest;
use super::scalars;
use super::shapes::SHAPES;
use crate::model::objects::meta::{items, text};
use crate::model::objects::{Kind, keys};
use crate::model::problem::{Problem, nearest};
use crate::model::values::names::{parse_label_key, parse_name};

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
        let schemas = openapi["components"]["schemas"].as_object();
        let Some(mut schema) = schemas.and_then(|schemas| schemas.values().find(is_kind)) else { return false };
        for step in &self.path {
            schema = if schema["type"] == "array" { &schema["items"] } else { &schema["properties"][step] };
        }
        !schema.is_null()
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
    if let Err(missing) = check_required(manifest) {
        // A misspelt field explains a missing one better than the missing one does.
        return Err(walk.unknown.first().map_or(missing, |misspelt| misspelt.problem.clone()));
    }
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

/// Goes through a manifest's fields beside their shapes.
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
            (Value::Object(known), Value::Object(fields)) => {
                for (key, field) in fields {
                    self.within(key, |walk| walk.check_field(key, field, known))?;
                }
                Ok(())
            }
            (Value::Object(_), _) => Err(self.problem("must be a mapping")),
            (Value::Array(shape_of_items), Value::Array(list)) => {
                for (index, item) in list.iter().enumerate() {
                    self.within(&index.to_string(), |walk| walk.check(item, &shape_of_items[0]))?;
                }
                Ok(())
            }
            (Value::Array(_), _) => Err(self.problem("must be a list")),
            _ => self.check_typed(value, text(shape)),
        }
    }

    /// Checks a field that is among the known ones, and notes down any other.
    fn check_field(&mut self, key: &str, value: &Value, known: &Map<String, Value>) -> Result<(), Problem> {
        if let Some(shape) = known.get(key) {
            return self.check(value, shape);
        }
        let mut problem = self.problem("is not a known field");
        if let Some(near) = nearest(key, known.keys().map(String::as_str)).first() {
            problem = problem.hint(format!("did you mean {near}?"));
        }
        self.unknown.push(Unknown { path: self.path.clone(), kind: self.manifest.kind_name().to_owned(), problem });
        Ok(())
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
