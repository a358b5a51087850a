//! `mcmctl release`.

use crate::cli::flags::holding::Holding;
use crate::driver::session::Session;
use crate::model::problem::{Exit, Problem};
use crate::plan::goal::Intent;
use crate::report::Ui;

/// Give a held or paused deployment back to the controller
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Let the controller complete a paused rollout
  mcmctl release workers --finish")]
pub struct Args {
    /// Release an unfinished rollout too. The controller then completes it, with no gates
    #[arg(long)]
    finish: bool,
    #[command(flatten)]
    pub holding: Holding,
}

impl Args {
    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let goal = self.holding.goal(Intent::Release { finish: self.finish });
        self.holding.run_on_each_pool(session, ui, &goal).await
    }
}
