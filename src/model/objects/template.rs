//! Machine templates, kept as JSON so that the fields of newer MCM releases survive a copy.

use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::keys;
use super::meta::{Labels, set_entry, text};
use crate::model::values::duration;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct Template {
    json: Value,
    /// The fields whose change replaces machines, in one canonical spelling.
    identity: String,
}

impl From<Value> for Template {
    fn from(json: Value) -> Self {
        // The CRD takes anything under `metadata`; the edits below need maps where they write.
        let mut json = if json.is_object() { json } else { json!({}) };
        for path in ["/metadata", "/metadata/labels", "/metadata/annotations", "/spec", "/spec/class"] {
            if let Some(odd) = json.pointer_mut(path).filter(|value| !value.is_object()) {
                *odd = json!({});
            }
        }
        let mut metadata = json["metadata"].clone();
        if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
            labels.remove(keys::HASH);
        }
        let (spec, class) = (&json["spec"], &json["spec"]["class"]);
        let replacing = [&class["name"], &class["apiGroup"], &spec["providerID"]].map(text);
        let identity = json!([canonical(&metadata), replacing]).to_string();
        Self { json, identity }
    }
}

impl From<Template> for Value {
    fn from(template: Template) -> Self {
        template.json
    }
}

impl Template {
    pub fn json(&self) -> &Value {
        &self.json
    }

    pub fn class(&self) -> &str {
        text(&self.json["spec"]["class"]["name"])
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["labels"][key].as_str()
    }

    pub fn labels(&self) -> Labels {
        Labels::deserialize(&self.json["metadata"]["labels"]).unwrap_or_default()
    }

    pub fn restart_id(&self) -> Option<&str> {
        self.json["metadata"]["annotations"][keys::RESTART].as_str()
    }

    /// Equal as MCM compares templates: the hash label, `class.kind` and the settings that it updates in place
    /// (`nodeTemplate`, the timeouts) do not count.
    pub fn same_machines(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    /// Equal in the settings that MCM updates in place, too.
    pub fn same_entirely(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.json["spec"], &other.json["spec"]);
        // Every plan asks, and the first comparison copies nothing.
        self.same_machines(other) && (ours == theirs || canonical(ours) == canonical(theirs))
    }

    /// The template without the hash label and the empty fields that Go writes, for people to read.
    pub fn readable(&self) -> Value {
        canonical(&self.with_label(keys::HASH, None).json)
    }

    pub fn with_class(&self, class: &str) -> Self {
        self.changed(|json| json["spec"]["class"]["name"] = json!(class))
    }

    pub fn with_restart(&self, id: &str) -> Self {
        self.changed(|json| json["metadata"]["annotations"][keys::RESTART] = json!(id))
    }

    pub fn with_label(&self, key: &str, value: Option<&str>) -> Self {
        self.changed(|json| set_entry(json, "labels", key, value))
    }

    /// This template's labels and annotations with another's settings.
    pub fn with_settings_of(&self, other: &Self) -> Self {
        self.changed(|json| json["spec"] = other.json["spec"].clone())
    }

    /// A hash of what [`Self::same_machines`] compares. Names in clusters depend on it, so it must not change.
    pub fn hash(&self, salt: &str) -> u32 {
        stable_hash(&[&self.identity, salt])
    }

    fn changed(&self, change: impl FnOnce(&mut Value)) -> Self {
        let mut json = self.json.clone();
        change(&mut json);
        Self::from(json)
    }
}

pub fn stable_hash(parts: &[&str]) -> u32 {
    let mut hasher = fnv::FnvHasher::default();
    parts.iter().for_each(|part| hasher.write(part.as_bytes()));
    let hash = hasher.finish();
    (hash ^ (hash >> 32)) as u32
}

/// `<base>-<five characters>`, in the vowel-free alphabet of Kubernetes' generated names.
pub fn hashed_name(base: &str, hash: u32) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let radix = ALPHABET.len() as u32;
    // The suffix is the hash in base 27, lowest digit first: 29 is 2 + 1 × 27, which gives `dcbbb`.
    let digit = |place: u32| char::from(ALPHABET[(hash / radix.pow(place) % radix) as usize]);
    let suffix: String = (0..5).map(digit).collect();
    // A name has 253 bytes at most, and the dash and the suffix take 6 of them.
    let base = base[..base.floor_char_boundary(247)].trim_end_matches(['.', '-']);
    format!("{base}-{suffix}")
}

/// Undoes what a round trip through Go changes: it adds empty fields, and respells `5m` as `5m0s`.
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut kept = serde_json::Map::new();
            for (key, field) in fields {
                let field = canonical_field(key, field);
                if !field.is_null() {
                    kept.insert(key.clone(), field);
                }
            }
            if kept.is_empty() { Value::Null } else { Value::Object(kept) }
        }
        Value::Array(list) if !list.is_empty() => list.iter().map(canonical).collect(),
        Value::Array(_) => Value::Null,
        Value::String(string) if string.is_empty() => Value::Null,
        other => other.clone(),
    }
}

fn canonical_field(key: &str, value: &Value) -> Value {
    match (key, value) {
        // An empty label or annotation is not the same as a missing one.
        ("labels" | "annotations", Value::Object(map)) if !map.is_empty() => value.clone(),
        (_, Value::String(text)) if key.ends_with("Timeout") => match duration::parse_as_go(text) {
            Some(span) => json!(humantime::format_duration(span).to_string().replace(' ', "")),
            None => value.clone(),
        },
        _ => canonical(value),
    }
}
