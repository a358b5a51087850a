//! The gate's own flags.

use clap::Args;
use serde::{Deserialize, Serialize};

#[derive(Args, Default, Serialize, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    /// Accept new Nodes that turn the moved Pods away, for a template whose taints or labels are meant to
    #[arg(long, conflicts_with = "no_drain", help_heading = "Pods")]
    pub allow_idle_canary: bool,
}
