//! Reads manifests as people save them: any encoding, YAML or JSON, several documents, lists and directories.

mod scalars;
pub mod schema;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use crate::model::objects::kind::Kind;
use crate::model::objects::meta::text;
use crate::model::problem::Problem;
use crate::model::values::yaml;

const MIB: u64 = 1024 * 1024;

/// How much one input may hold.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    /// Values, counting those that aliases repeat.
    pub values: usize,
}

impl Limits {
    pub const MANIFEST: Self = Self { bytes: 4 * MIB, values: 100_000 };
    /// A dump for `--sandbox`, which has the Machines too.
    pub const DUMP: Self = Self { bytes: 256 * MIB, values: 10_000_000 };
}

/// One object of a file.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub json: Value,
    file: String,
    /// The object's place in its document, as a JSON pointer.
    pointer: String,
    lines: Rc<BTreeMap<String, usize>>,
}

impl Manifest {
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
        let whole = format!("{}{pointer}", self.pointer);
        let mut enclosing = std::iter::successors(Some(whole.as_str()), |pointer| Some(pointer.rsplit_once('/')?.0));
        let line = enclosing.find_map(|pointer| self.lines.get(pointer)).unwrap_or(&1);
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

/// The objects of a file, of the manifests in a directory, or of standard input for `-`.
pub fn read(path: &Path, limits: Limits) -> Result<Vec<Manifest>, Problem> {
    let unreadable =
        |path: &Path, error: std::io::Error| Problem::new(format!("cannot read {}: {error}", path.display()));
    if path == Path::new("-") {
        return read_from("standard input", std::io::stdin(), limits);
    }
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        files = entries.map_err(|error| unreadable(path, error))?;
        let is_manifest = |file: &PathBuf| {
            let known = |extension| ["yaml", "yml", "json"].iter().any(|known| known.eq_ignore_ascii_case(extension));
            file.is_file() && file.extension().and_then(|extension| extension.to_str()).is_some_and(known)
        };
        files.retain(is_manifest);
        files.sort();
    }
    let mut manifests = Vec::new();
    for file in &files {
        let source = File::open(file).map_err(|error| unreadable(file, error))?;
        manifests.extend(read_from(&file.display().to_string(), source, limits)?);
    }
    Ok(manifests)
}

pub fn read_from(file: &str, source: impl Read, limits: Limits) -> Result<Vec<Manifest>, Problem> {
    let mut bytes = Vec::new();
    let read = source.take(limits.bytes + 1).read_to_end(&mut bytes);
    read.map_err(|error| Problem::new(format!("cannot read {file}: {error}")))?;
    if bytes.len() as u64 > limits.bytes {
        return Err(Problem::new(format!("{file} is larger than the limit of {} MiB", limits.bytes / MIB)));
    }
    let documents = decode(&bytes).and_then(|text| yaml::parse(&text, limits.values));
    let mut manifests = Vec::new();
    for document in documents.map_err(|error| Problem::new(format!("{file}:{}: {}", error.line, error.message)))? {
        let lines = Rc::new(document.lines);
        flatten(
            Manifest { json: document.value, file: file.to_owned(), pointer: String::new(), lines },
            &mut manifests,
        )?;
    }
    Ok(manifests)
}

/// The text of a file in UTF-8 or UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, yaml::Error> {
    // PowerShell writes UTF-16. Without a byte-order mark, the zero byte of the first character gives it away.
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or(match bytes {
        [0, 1..=127, ..] => (encoding_rs::UTF_16BE, 0),
        [1..=127, 0, ..] => (encoding_rs::UTF_16LE, 0),
        _ => (encoding_rs::UTF_8, 0),
    });
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
    if let Some(at) = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
        let message = format!("this is not valid {} text; save the file as UTF-8", encoding.name());
        return Err(yaml::Error { line: text[..at].matches('\n').count() + 1, message });
    }
    // Joining files leaves byte-order marks at the start of lines, and DOS ends a file with Ctrl-Z.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\n\u{feff}", "\n"))
}

fn flatten(mut manifest: Manifest, into: &mut Vec<Manifest>) -> Result<(), Problem> {
    let is_list = manifest.kind_name().ends_with("List");
    let (items, field) = match manifest.json.take() {
        Value::Null => return Ok(()),
        Value::Array(items) => (items, ""),
        Value::Object(mut list) if is_list => match list.remove("items") {
            Some(Value::Array(items)) => (items, "/items"),
            None | Some(Value::Null) => return Ok(()),
            Some(_) => return Err(manifest.problem("/items", "items must be a list")),
        },
        json => {
            manifest.json = json;
            if manifest.kind_name().is_empty() || !manifest.json["metadata"].is_object() {
                return Err(manifest.problem("", "this is not a Kubernetes object: it needs a kind and metadata"));
            }
            into.push(manifest);
            return Ok(());
        }
    };
    items.into_iter().enumerate().try_for_each(|(index, json)| {
        flatten(Manifest { json, pointer: format!("{}{field}/{index}", manifest.pointer), ..manifest.clone() }, into)
    })
}
