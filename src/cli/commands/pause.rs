//! `mcmctl pause`.

use crate::cli::flags::everywhere::Everywhere;
use crate::cli::flags::holding::{Holding, run_order};
use crate::cli::global::Global;
use crate::driver::fleet::{Job, Order};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::{PoolId, PoolView, Snapshot, State};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{Park, Record};
use crate::plan::goal::Intent;
use crate::report::Ui;

/// Stop a rollout, whoever drives it, until someone resumes it
///
/// A paused pool follows its replicas and replaces nothing. Running the rollout's command again exits 5.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Stop a rollout that another terminal, a pipeline or the controller is driving
  mcmctl pause workers

  # Let every pool whose mcmctl has died follow its replicas again
  mcmctl pause --stale

  # The same in every namespace
  mcmctl pause --stale -A --all")]
pub struct Args {
    /// Pause the abandoned rollouts of the namespace. Their commands can still be run again
    #[arg(long, conflicts_with = "take_over")]
    pub stale: bool,
    /// How to leave a deployment [default: as its rollout was told, or paused]
    #[arg(long, value_name = "STATE")]
    park: Option<Park>,
    #[command(flatten)]
    pub holding: Holding,
    #[command(flatten)]
    pub everywhere: Everywhere,
}

impl Args {
    pub fn check_usage(&self, global: &Global) -> Result<(), Problem> {
        if self.everywhere.is_asked_for() && !self.stale {
            return Err(Problem::usage("pause takes -A only with --stale"));
        }
        self.everywhere.check_usage(global, self.holding.pools.by_labels())?;
        if self.stale { Ok(()) } else { self.holding.pools.require() }
    }

    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let mut goal = self.holding.goal(Intent::Pause { stale: self.stale });
        goal.options.park = self.park;
        if !self.stale {
            return self.holding.run_on_each_pool(session, ui, &goal).await;
        }
        let chosen = &self.holding.pools;
        let order_among = |mut ids: Vec<PoolId>, snapshot: &Snapshot| {
            ids.retain(|id| PoolView::of(snapshot, id).is_some_and(|view| may_be_stale(&view)));
            Order { summarise: true, ..self.holding.order(Job::for_each(ids, &goal)) }
        };
        if self.everywhere.is_asked_for() {
            let snapshots = self.everywhere.load_pools(session).await?;
            let order_for = |snapshot: &Snapshot| order_among(chosen.matching(snapshot), snapshot);
            // One damaged pool must not keep a CronJob from all the namespaces that come after it.
            return Ok(self.everywhere.run_in_each(session, ui, snapshots, &order_for, u64::MAX).await);
        }
        let pools = locate::load_pools(session).await?;
        let ids = match chosen.names.is_empty() {
            true => chosen.matching(&pools.snapshot()),
            false => chosen.resolve(&pools.snapshot(), &session.namespace)?,
        };
        let order = order_among(ids, &pools.snapshot());
        run_order(session, ui, pools, order).await
    }
}

/// A run that stopped and left the pool held meant to, unless it could not reach the Nodes. A hold with no record is not ours.
fn may_be_stale(view: &PoolView) -> bool {
    let is_untidy = |record: &Record| !record.has_stopped() || record.is_untidy();
    let is_held = view.state() == State::Held || view.bare().is_some();
    is_held && view.head.record.is_some() && view.record.is_none_or(is_untidy)
}
