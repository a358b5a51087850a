//! `mcmctl rollback`.

use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::cli::flags::rolling::Rolling;
use crate::driver::session::Session;
use crate::model::problem::{Exit, Problem};
use crate::model::values::bound::parse_unsigned;
use crate::plan::goal::Intent;
use crate::report::Ui;

/// Roll a pool to an earlier revision, or reverse its unfinished rollout
///
/// With a rollout unfinished, paused or not, it reverses that, with no gates. Otherwise it goes to the revision before.
/// Straight after a rollback it needs --to-revision, as the revision before is then the bad one. With -l or --all
/// and no revision, it only reverses unfinished rollouts, and exits 1 if it has left a pool alone.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Go back one revision
  mcmctl rollback workers

  # Go to a revision that `mcmctl history workers` lists, faster than usual
  mcmctl rollback workers --to-revision 3 --max-surge 50%")]
pub struct Args {
    /// The revision to go to; 0 is the one before
    #[arg(long, value_name = "N", value_parser = parse_unsigned, add = ArgValueCandidates::new(candidates::revisions))]
    to_revision: Option<u64>,
    #[command(flatten)]
    pub rolling: Rolling,
}

impl Args {
    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let goal = self.rolling.goal(Intent::Rollback(self.to_revision.filter(|number| *number > 0)));
        self.rolling.holding.run_on_each_pool(session, ui, &goal).await
    }
}
