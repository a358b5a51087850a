//! `mcmctl guard`.

use std::net::SocketAddr;

use crate::cli::flags::rolling::Rolling;
use crate::driver::guard::{self, Choice, GuardSettings};
use crate::driver::session::Session;
use crate::model::pool::{PoolKind, Snapshot};
use crate::model::problem::{Exit, Problem};
use crate::plan::goal::Intent;
use crate::report::Ui;

/// Watch pools, and drive the rollouts that Gardener begins on them through a canary and your gates
///
/// It takes hold of all zones as an update arrives, and rolls them --parallel at a time. The defaults are a canary of 1 and
/// no --min-ready. It needs the fence policy. After a failure it keeps
/// the pools on their old machines until the Shoot is reverted or mended.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # See a bad image being caught; it needs no cluster
  mcmctl --sandbox guard -l worker.gardener.cloud/pool=cpu

  # Guard every pool of a shoot
  mcmctl guard --all -n shoot--dev--web --target-kubeconfig shoot.yaml --check ./smoke.sh

  # In a pipeline: guard the next update, and exit with its result
  mcmctl guard -l worker.gardener.cloud/pool=cpu --once --soak 10m")]
pub struct Args {
    /// Exit after one update, with the code of its rollout
    #[arg(long)]
    pub once: bool,

    /// Serve /metrics, /healthz and /readyz at this address, such as 0.0.0.0:8080 or :8080
    #[arg(long, value_name = "ADDR", value_parser = address, hide_short_help = true)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    pub rolling: Rolling,
}

impl Args {
    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        // More pools may come, so each gets one bar from the start.
        ui.expect_pools(usize::MAX);
        let order = self.rolling.holding.order(Vec::new());
        let goal = self.rolling.goal(Intent::Guard { once: self.once });
        let settings = GuardSettings { listen: self.listen, goal, parallel: order.parallel, dry_run: order.dry_run };
        guard::run(session, &settings, |snapshot| self.choose(snapshot, &session.namespace)).await
    }

    fn choose(&self, snapshot: &Snapshot, namespace: &str) -> Result<Choice, Problem> {
        let chosen = &self.rolling.holding.pools;
        if chosen.by_labels() {
            return Ok(Choice::Matching(chosen.selector.clone().unwrap_or_default()));
        }
        let mut named = chosen.resolve(snapshot, namespace)?;
        if let Some(bare) = named.iter().find(|id| id.kind == PoolKind::Bare) {
            return Err(Problem::new(format!("{bare} is a bare set, on which no controller begins a rollout")));
        }
        named.sort();
        named.dedup();
        Ok(Choice::Named(named))
    }
}

/// As in Go, an address without a host means every interface.
fn address(text: &str) -> Result<SocketAddr, String> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.replace("localhost:", "127.0.0.1:") };
    whole.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8080 or :8080".to_owned())
}
