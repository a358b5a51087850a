//! What a gate declares about itself.

use clap::{ArgMatches, Args, Command};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::model::right::Right;

#[derive(Default)]
pub struct Needs {
    /// Sight of the Nodes and the Pods.
    pub pods: bool,
    /// Rights in the Nodes' cluster.
    pub rights: &'static [Right],
    /// The flag that gives its shell command. That is never stored, so every run has to be given it.
    pub command: Option<&'static str>,
}

/// The ways to declare, read and check a struct of flags.
pub struct OwnFlags {
    pub declare: fn(Command) -> Command,
    pub read: fn(&ArgMatches) -> Result<Map<String, Value>, clap::Error>,
    pub check: fn(&Map<String, Value>) -> serde_json::Result<()>,
}

impl OwnFlags {
    pub fn of<Flags: Args + Serialize + DeserializeOwned>() -> Option<Self> {
        let read = |matches: &ArgMatches| {
            let mut stored = json!(Flags::from_arg_matches(matches)?).as_object().cloned().unwrap_or_default();
            stored.retain(|_, value| !value.is_null() && *value != false);
            Ok(stored)
        };
        Some(Self { declare: Flags::augment_args, read, check: |stored| Flags::deserialize(stored).map(drop) })
    }
}
