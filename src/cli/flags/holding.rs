//! The flags for taking hold of pools, and the way from them to the driver.

use std::rc::Rc;

use clap::Args;

use super::pools::Pools;
use super::writing::Writing;
use crate::cluster::Mirror;
use crate::driver::fleet::{self, Job, Order};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::Snapshot;
use crate::model::problem::{Exit, Problem};
use crate::model::values::bound::parse_unsigned;
use crate::plan::goal::{Goal, Intent};
use crate::report::Ui;

/// The flags of every command that takes hold of pools.
#[derive(Args)]
pub struct Holding {
    #[command(flatten)]
    pub pools: Pools,
    #[command(flatten)]
    pub writing: Writing,
    /// Take the pool from another mcmctl at once, or replace its unfinished rollout with a new target
    #[arg(long, hide_short_help = true)]
    take_over: bool,
    /// How many pools to work on at a time. With -A it counts namespaces, whose own pools go one after another
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = parallel)]
    #[arg(help_heading = "Several pools")]
    parallel: u16,
}

fn parallel(text: &str) -> Result<u16, String> {
    let count = u16::try_from(parse_unsigned(text)?).ok();
    count.filter(|count| *count > 0).ok_or_else(|| format!("it must be from 1 to {}", u16::MAX))
}

impl Holding {
    pub fn goal(&self, intent: Intent) -> Goal {
        Goal {
            is_named: !self.pools.by_labels(),
            take_over: self.take_over,
            allow_managed: self.writing.allow_managed,
            ..Goal::new(intent)
        }
    }

    pub fn order(&self, jobs: Vec<Job>) -> Order {
        let (parallel, dry_run) = (self.parallel.into(), self.writing.is_dry());
        Order { jobs, parallel, dry_run, summarise: self.pools.by_labels(), ..Order::default() }
    }

    /// The same goal for each pool that the flags name.
    pub fn jobs(&self, session: &Session, snapshot: &Snapshot, goal: &Goal) -> Result<Vec<Job>, Problem> {
        Ok(Job::for_each(self.pools.resolve(snapshot, &session.namespace)?, goal))
    }

    /// Brings each pool that the flags name to the goal.
    pub async fn run_on_each_pool(&self, session: &Session, ui: &Ui, goal: &Goal) -> Result<Exit, Problem> {
        let pools = locate::load_pools(session).await?;
        let jobs = self.jobs(session, &pools.snapshot(), goal)?;
        run_order(session, ui, pools, self.order(jobs)).await
    }
}

/// Tells the output how many pools to expect, and hands the order to the driver.
pub async fn run_order(session: &Session, ui: &Ui, pools: Rc<Mirror>, order: Order) -> Result<Exit, Problem> {
    ui.expect_pools(order.jobs.len());
    fleet::run(session, pools, order).await
}

/// The flag of the commands that begin something new.
#[derive(Args)]
pub struct SkipBusy {
    /// Leave out a pool that another mcmctl drives, or whose unfinished rollout is not this command's
    #[arg(long, conflicts_with = "take_over", help_heading = "Several pools")]
    pub skip_busy: bool,
}
