//! `mcmctl pause`.

use crate::cli::flags::holding::{Holding, run_order};
use crate::driver::fleet::{Job, Order};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::view::{PoolView, State};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::Park;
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
  mcmctl pause --stale")]
pub struct Args {
    /// Pause the abandoned rollouts of the namespace. Their commands can still be run again
    #[arg(long, conflicts_with = "take_over")]
    pub stale: bool,
    /// How to leave a deployment [default: as its rollout was told, or paused]
    #[arg(long, value_name = "STATE")]
    park: Option<Park>,
    #[command(flatten)]
    pub holding: Holding,
}

impl Args {
    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let mut goal = self.holding.goal(Intent::Pause { stale: self.stale });
        goal.options.park = self.park;
        if !self.stale {
            return self.holding.run_on_each_pool(session, ui, &goal).await;
        }
        let (pools, chosen) = (locate::load_pools(session).await?, &self.holding.pools);
        let mut ids = match chosen.names.is_empty() {
            true => locate::select(&pools.snapshot(), &chosen.selector.clone().unwrap_or_default()),
            false => chosen.resolve(&pools.snapshot(), &session.namespace)?,
        };
        // A run that stopped and left the pool held meant to, and a hold with no record is not ours.
        let may_be_stale = |view: &PoolView| {
            view.state() == State::Held
                && view.head.record.is_some()
                && view.record.is_none_or(|record| record.stop.is_none())
        };
        ids.retain(|id| pools.view(id, may_be_stale) == Some(true));
        let jobs = ids.into_iter().map(|id| Job::new(id, &goal)).collect();
        run_order(session, ui, pools, Order { summarise: true, ..self.holding.order(jobs) }).await
    }
}
