//! One object of a file, which knows the lines of its fields.

use std::rc::Rc;

use serde_json::Value;

use super::yaml::{Document, Lines};
use crate::model::objects::Kind;
use crate::model::objects::meta::text;
use crate::model::problem::Problem;

/// One object of a file.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub json: Value,
    file: String,
    /// The object's place in its document, as a JSON pointer.
    pointer: String,
    lines: Rc<Lines>,
}

impl Manifest {
    /// The objects of a document: itself, or its items if it is a list.
    pub(super) fn all_in(document: Document, file: &str) -> Result<Vec<Self>, Problem> {
        let lines = Rc::new(document.lines);
        let whole = Self { json: document.value, file: file.to_owned(), pointer: String::new(), lines };
        let mut manifests = Vec::new();
        whole.flatten_into(&mut manifests)?;
        Ok(manifests)
    }

    fn flatten_into(mut self, manifests: &mut Vec<Self>) -> Result<(), Problem> {
        let is_list = self.kind_name().ends_with("List");
        let (items, field) = match self.json.take() {
            Value::Null => return Ok(()),
            Value::Array(items) => (items, ""),
            Value::Object(mut list) if is_list => match list.remove("items") {
                Some(Value::Array(items)) => (items, "/items"),
                None | Some(Value::Null) => return Ok(()),
                Some(_) => return Err(self.problem("/items", "items must be a list")),
            },
            json => {
                self.json = json;
                if self.kind_name().is_empty() || !self.json["metadata"].is_object() {
                    return Err(self.problem("", "this is not a Kubernetes object: it needs a kind and metadata"));
                }
                manifests.push(self);
                return Ok(());
            }
        };
        for (index, json) in items.into_iter().enumerate() {
            let pointer = format!("{}{field}/{index}", self.pointer);
            Self { json, pointer, ..self.clone() }.flatten_into(manifests)?;
        }
        Ok(())
    }

    pub fn kind_name(&self) -> &str {
        text(&self.json["kind"])
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::named(self.kind_name())
    }

    pub fn name(&self) -> &str {
        text(&self.json["metadata"]["name"])
    }

    pub fn namespace(&self) -> Option<&str> {
        self.json["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    /// Removes the fields that are null, as `kubectl apply` does. The API server keeps those of a `providerSpec`.
    pub fn drop_nulls(&mut self) {
        drop_nulls(&mut self.json);
    }

    /// An error about the field at this JSON pointer, with the file and the nearest known line.
    pub fn problem(&self, pointer: &str, message: impl std::fmt::Display) -> Problem {
        let line = self.lines.nearest(&format!("{}{pointer}", self.pointer));
        Problem::new(format!("{}:{line}: {message}", self.file))
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
