//! What all stored data has in common: a format version, and room for the fields of later releases.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The latest format version that this release reads.
pub const VERSION: u64 = SECOND_VERSION;
/// The format version of a record that the first release would carry on wrongly, and so has to refuse.
pub const SECOND_VERSION: u64 = 2;
/// The format version of any other record, and of a bare set's history.
pub const FIRST_VERSION: u64 = 1;

/// The fields that a later release has added. They are written back as they were read.
pub type UnknownFields = Map<String, Value>;

/// A field that has its default value is not stored.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why stored data cannot be used. mcmctl never guesses at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged(String),
    Later(u64),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(cause) => write!(f, "is damaged ({cause})"),
            Self::Later(version) => {
                write!(f, "has format version {version}, from a later mcmctl; this one reads up to version {VERSION}")
            }
        }
    }
}

/// Reads versioned JSON from an annotation.
pub fn open_versioned<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    let value: Value = serde_json::from_str(text).map_err(damaged)?;
    match value["version"].as_u64() {
        Some(FIRST_VERSION..=VERSION) => T::deserialize(value).map_err(damaged),
        Some(later) if later > VERSION => Err(Unreadable::Later(later)),
        _ => Err(Unreadable::Damaged("it has no format version".to_owned())),
    }
}
