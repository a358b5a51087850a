//! `mcmctl resume`.

use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::cli::flags::rolling::Rolling;
use crate::driver::session::Session;
use crate::model::problem::{Exit, Problem};
use crate::model::values::bound::parse_unsigned;
use crate::plan::goal::Intent;
use crate::report::Ui;

/// Drive a paused or abandoned rollout on
///
/// The rollout keeps the flags that it began with, unless they are given again. Its --check is never stored, so that
/// has to be repeated or skipped.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Go on after a pause
  mcmctl resume workers

  # Approve a canary, but only if nobody has changed the target since
  mcmctl resume workers --revision 7 --check ./smoke.sh")]
pub struct Args {
    /// Go on only if the pool is going to this revision
    #[arg(long, value_name = "N", value_parser = parse_unsigned, add = ArgValueCandidates::new(candidates::revisions))]
    revision: Option<u64>,
    #[command(flatten)]
    pub rolling: Rolling,
}

impl Args {
    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let goal = self.rolling.goal(Intent::Resume { revision: self.revision });
        self.rolling.run_on_each_pool(session, ui, &goal).await
    }
}
