//! Reads one kubeconfig file as leniently as kubectl does.
//!
//! To Go, a null, an empty string and a missing field are all the same, and nothing is required until an entry is
//! used. kube's types are stricter, so a file is brought into their form first.

use std::fs::File;
use std::path::Path;

use kube::config::Kubeconfig;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::manifest::yaml::{self, Document};
use crate::manifest::{self, Limits};
use crate::model::problem::Problem;

const BOOLEANS: [&str; 4] = ["insecure-skip-tls-verify", "disable-compression", "provideClusterInfo", "colors"];
const BASE64: [&str; 3] = ["certificate-authority-data", "client-certificate-data", "client-key-data"];
const FILES: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const LISTS: [&str; 3] = ["clusters", "users", "contexts"];

pub fn read(path: &Path) -> Result<Kubeconfig, Problem> {
    read_documents(path)
        .map_err(|cause| Problem::new(format!("cannot read the kubeconfig {}: {cause}", path.display())))
}

/// A parser's message may quote the file, and the file holds credentials, so only the line is told.
fn invalid_at(line: usize) -> String {
    format!("it is not a valid kubeconfig at line {line}")
}

fn read_documents(path: &Path) -> Result<Kubeconfig, String> {
    let bytes = File::open(path).and_then(|file| Limits::KUBECONFIG.read(file)).map_err(|error| error.to_string())?;
    let explain = |error: yaml::Error| match error.may_quote {
        true => invalid_at(error.line),
        false => format!("at line {}, {}", error.line, error.message),
    };
    let text = manifest::decode(&bytes).map_err(explain)?;
    let absolute = std::path::absolute(path).map_err(|error| error.to_string())?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let mut merged = Kubeconfig::default();
    for mut document in yaml::parse(&text, Limits::KUBECONFIG.values).map_err(explain)? {
        if document.value.is_null() {
            continue;
        }
        tidy("", &mut document.value, folder);
        let config = Kubeconfig::deserialize(&document.value).map_err(|_| invalid_at(line_of_fault(&document)))?;
        merged = merged.merge(config).map_err(|error| error.to_string())?;
    }
    Ok(merged)
}

/// Tidies the value of the field `name`, or an item of the list `name`.
fn tidy(name: &str, value: &mut Value, folder: &Path) {
    match value {
        // An extension is its owner's business, and is handed to an exec plugin as it is.
        _ if name == "extension" => {}
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && *field != "");
            fields.iter_mut().for_each(|(name, field)| tidy(name, field, folder));
            add_required(name, fields);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(|item| tidy(name, item, folder));
        }
        Value::String(text) if BASE64.contains(&name) => text.retain(|c| !c.is_ascii_whitespace()),
        // A block scalar ends in a newline.
        Value::String(text) if name == "token" => *text = text.trim().to_owned(),
        // A command without a slash is looked for on PATH.
        Value::String(text) if FILES.contains(&name) || name == "command" && text.contains('/') => {
            *text = folder.join(&text).to_string_lossy().into_owned();
        }
        Value::Bool(_) | Value::Number(_) if !BOOLEANS.contains(&name) => *value = json!(value.to_string()),
        _ => {}
    }
}

fn add_required(name: &str, fields: &mut Map<String, Value>) {
    let required: &[&str] = match name {
        "clusters" | "users" | "contexts" | "auth-provider" => &["name"],
        "extensions" => &["name", "extension"],
        "context" => &["cluster"],
        _ => &[],
    };
    for field in required {
        fields.entry(*field).or_insert(json!(""));
    }
}

/// The line of the first entry or field that cannot be read on its own.
fn line_of_fault(document: &Document) -> usize {
    let is_faulty = |part: Value| Kubeconfig::deserialize(part).is_err();
    for (name, field) in document.value.as_object().into_iter().flatten() {
        let entries = field.as_array().filter(|_| LISTS.contains(&name.as_str()));
        if let Some(index) = entries.into_iter().flatten().position(|entry| is_faulty(json!({name: [entry]}))) {
            return document.lines.nearest(&format!("/{name}/{index}"));
        }
        if is_faulty(json!({name: field})) {
            return document.lines.nearest(&format!("/{name}"));
        }
    }
    1
}
