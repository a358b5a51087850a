//! `mcmctl scale`.

use std::time::Duration;

use crate::cli::flags::pools::Pools;
use crate::cli::flags::writing::Writing;
use crate::driver::locate;
use crate::driver::scale::{self, Scaling};
use crate::driver::session::Session;
use crate::model::problem::{Exit, Problem};
use crate::model::values::bound::{parse_replicas, parse_unsigned};
use crate::model::values::duration;
use crate::plan::goal::Resize;
use crate::report::Ui;

/// Set the size of pools, also during a rollout
///
/// A shrink takes the machines that are easiest to drain, and is refused if MCM would have to force a drain.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Scale, and wait until exactly 8 machines exist and are available
  mcmctl scale workers --replicas 8 --wait

  # Scale two pools, but only if both have 3 replicas now
  mcmctl scale mcd/zone-a mcd/zone-b --current-replicas 3 --replicas 5 --timeout 15m")]
pub struct Args {
    #[command(flatten)]
    pub pools: Pools,
    /// The new size
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = parse_replicas)]
    replicas: u32,
    /// Scale only if this is the size now
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = current_replicas)]
    current_replicas: Option<i32>,
    /// Scale only if this is the pool's resource version now
    #[arg(long, value_name = "VERSION")]
    resource_version: Option<String>,
    /// Wait until that many machines, and no more, exist and are available
    #[arg(long)]
    wait: bool,
    /// How long to wait; any value but 0 implies --wait
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,

    /// Shrink without a look at the Pods, even if MCM then has to force a drain
    #[arg(long)]
    no_drain: bool,

    #[command(flatten)]
    pub writing: Writing,
}

fn current_replicas(text: &str) -> Result<i32, String> {
    if text == "-1" {
        return Ok(-1);
    }
    i32::try_from(parse_unsigned(text)?).map_err(|_| "the number is too large".to_owned())
}

impl Args {
    pub fn check_usage(&self) -> Result<(), Problem> {
        if self.resource_version.is_some() && (self.pools.names.len() > 1 || self.pools.by_labels()) {
            return Err(Problem::usage("--resource-version is for one pool"));
        }
        self.pools.require()
    }

    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let pools = match self.pools.by_labels() {
            true => locate::load_pools(session).await?,
            false => scale::load_named(session, &self.pools.names).await?,
        };
        let mut ids = self.pools.resolve(&pools.snapshot(), &session.namespace)?;
        ids.sort();
        ids.dedup();
        ui.expect_pools(ids.len());
        let timeout = self.timeout.filter(|timeout| !timeout.is_zero());
        let resize = Resize {
            replicas: self.replicas,
            // In kubectl, -1 and the empty string stand for no precondition.
            current_replicas: self.current_replicas.and_then(|count| count.try_into().ok()),
            resource_version: self.resource_version.clone().filter(|version| !version.is_empty()),
            allow_managed: self.writing.allow_managed,
        };
        let scaling = Scaling {
            resize,
            wait: self.wait || timeout.is_some(),
            timeout,
            dry_run: self.writing.is_dry(),
            looks_at_pods: !self.no_drain,
        };
        scale::run(session, &pools, &ids, &scaling).await
    }
}
