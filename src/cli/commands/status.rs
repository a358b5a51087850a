//! `mcmctl status`.

use std::time::Duration;

use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::cli::output::{Format, print};
use crate::driver::inspect;
use crate::driver::inspect::watch::{self, Watched};
use crate::driver::session::Session;
use crate::model::event::{Event, Report};
use crate::model::pool::id::PoolName;
use crate::model::problem::{Exit, Problem};
use crate::model::values::duration;
use crate::report::{Ui, tables};

/// Show a pool's sets and machines, who drives it, and what it is waiting for
///
/// It needs only read rights, and works on the controller's rollouts too. With --watch it exits 0 when the rollout is
/// done, 3 on a timeout, and 5 when the rollout is paused or abandoned.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Why is this pool stuck?
  mcmctl status workers

  # In a pipeline, in place of `kubectl rollout status`
  mcmctl status workers --watch --timeout 1h")]
pub struct Args {
    /// mcd/NAME, mcs/NAME or NAME
    #[arg(add = ArgValueCandidates::new(candidates::pools))]
    pool: PoolName,
    /// Follow the rollout until it is done
    #[arg(short, long)]
    watch: bool,
    /// How long to watch; any value but 0 implies --watch
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

impl Args {
    pub async fn run(&self, output: Option<Format>, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let (observer, mut id) = inspect::open(session, &self.pool).await?;
        inspect::load_surroundings(&observer, &id).await;
        let limit = self.timeout.filter(|limit| !limit.is_zero());
        let mut exit = Exit::Done;
        if self.watch || limit.is_some() {
            observer.follow(true);
            let Watched { outcome, id: last } = watch::until(&observer, &id, limit, watch::rollout_ended).await;
            exit = outcome.exit;
            session.reporter.event(Some(&id), Event::Result(Box::new(Report::new(outcome, None, None))));
            if output.is_none() {
                return Ok(exit);
            }
            id = last;
        }
        let status = inspect::status(&observer, &id).await?;
        print(ui, output, &status, || tables::status(&status, session.control.now()));
        Ok(exit)
    }
}
