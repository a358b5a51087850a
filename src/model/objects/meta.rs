//! The part of an object's metadata that mcmctl uses.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::kind::Kind;
use crate::model::values::Time;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    #[serde(rename = "resourceVersion", deserialize_with = "version")]
    pub version: u64,
    pub generation: u64,
    #[serde(rename = "creationTimestamp")]
    pub created: Time,
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<Time>,
    #[serde(deserialize_with = "or_default")]
    pub labels: Labels,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Labels,
    #[serde(rename = "ownerReferences", deserialize_with = "or_default")]
    pub owners: Vec<Owner>,
    #[serde(deserialize_with = "or_default")]
    pub finalizers: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
    pub block_owner_deletion: bool,
}

impl Meta {
    /// The least that identifies an object among those of all namespaces. Its name becomes `NAMESPACE/NAME`.
    pub fn across_namespaces(self) -> Self {
        let Self { name, namespace, uid, version, created, deleted, .. } = self;
        Self { name: format!("{namespace}/{name}"), uid, version, created, deleted, ..Self::default() }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// An annotation that holds a number; `None` if it is missing or does not parse.
    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.annotation(key)?.parse().ok()
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }

    pub fn is_controlled_by(&self, kind: Kind, other: &Meta) -> bool {
        self.controller()
            .is_some_and(|owner| owner.uid == other.uid && owner.name == other.name && owner.kind == kind.name())
    }

    /// The reference that makes this object, of the given kind, another's controller.
    pub fn as_owner(&self, kind: Kind) -> Owner {
        Owner {
            api_version: kind.api_version(),
            kind: kind.name().to_owned(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: true,
            block_owner_deletion: true,
        }
    }

    /// The owner references with the controller replaced. It comes first, where the autoscaler looks for it.
    pub fn owners_under(&self, controller: Option<Owner>) -> Vec<Owner> {
        controller.into_iter().chain(self.owners.iter().filter(|owner| !owner.controller).cloned()).collect()
    }
}

/// Reads `null` as the default, as Go does.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::<T>::deserialize(deserializer)?.unwrap_or_default())
}

/// Resource versions of one kind are integers that only grow, which is how a late watch event is recognised.
pub fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match or_default::<D, String>(deserializer)?.as_str() {
        "" => Ok(0),
        text => text.parse().map_err(|_| serde::de::Error::custom(format!("resourceVersion {text:?} is not a number"))),
    }
}

/// The string at this place, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The count at this place; 0 if it is missing or negative.
pub fn count(value: &Value) -> u32 {
    value.as_u64().map_or(0, |number| u32::try_from(number).unwrap_or(u32::MAX))
}

/// The list at this place, or an empty one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Sets or removes one entry of an object's labels or annotations.
pub fn set_entry(object: &mut Value, map: &str, key: &str, value: Option<&str>) {
    if let Some(value) = value {
        object["metadata"][map][key] = value.into();
    } else if let Some(entries) = object.get_mut("metadata").and_then(|meta| meta.get_mut(map)?.as_object_mut()) {
        entries.remove(key);
    }
}
