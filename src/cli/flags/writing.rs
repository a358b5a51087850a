//! The flags of every command that writes.

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct Writing {
    #[command(flatten)]
    dry_run: DryRun,
    /// Change a pool even though Gardener, Argo CD or Flux manages its spec
    #[arg(long, hide_short_help = true)]
    pub allow_managed: bool,
}

#[derive(Args)]
pub struct DryRun {
    /// Show what would happen, and write nothing
    ///
    /// As with kubectl, MODE is client, which is the default, or none
    #[arg(long, value_name = "MODE", require_equals = true, num_args = 0..=1, default_missing_value = "client")]
    #[arg(hide_possible_values = true)]
    dry_run: Option<DryRunMode>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum DryRunMode {
    Client,
    None,
}

impl DryRun {
    pub fn is_on(&self) -> bool {
        self.dry_run == Some(DryRunMode::Client)
    }
}

impl Writing {
    pub fn is_dry(&self) -> bool {
        self.dry_run.is_on()
    }
}
