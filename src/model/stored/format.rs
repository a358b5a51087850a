//! What all stored data has in common: it is JSON with a format version. Each format counts its versions by itself.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A field that has its default value is not stored.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why stored data cannot be used. mcmctl never guesses at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged(String),
    Later { version: u64, newest_known: u64 },
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(cause) => write!(f, "is damaged ({cause})"),
            Self::Later { version, newest_known } => {
                write!(
                    f,
                    "has format version {version}, from a later mcmctl; this one reads up to version {newest_known}"
                )
            }
        }
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Reads an annotation as JSON of a version that this release knows.
pub fn parse(text: &str, newest_known: u64) -> Result<Value, Unreadable> {
    let json: Value = serde_json::from_str(text)?;
    match json["version"].as_u64() {
        None | Some(0) => Err(Unreadable::Damaged("it has no format version".to_owned())),
        Some(version) if version > newest_known => Err(Unreadable::Later { version, newest_known }),
        Some(_) => Ok(json),
    }
}

/// Reads a format that has needed no migration so far.
pub fn open<T: DeserializeOwned>(text: &str, newest_known: u64) -> Result<T, Unreadable> {
    Ok(serde_json::from_value(parse(text, newest_known)?)?)
}
