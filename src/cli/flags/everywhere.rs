//! `-A` for a command that writes.

use clap::Args;

use super::holding::Holding;
use crate::cli::global::Global;
use crate::driver::fleet::Job;
use crate::driver::fleet::namespaces::{Itinerary, OrderFor};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::Snapshot;
use crate::model::problem::{Exit, Problem};
use crate::model::values::bound::parse_unsigned;
use crate::model::values::wording::Brief;
use crate::plan::goal::Goal;
use crate::report::Ui;

#[derive(Args)]
pub struct Everywhere {
    /// Work in every namespace. --parallel then counts namespaces, whose own pools go one after another
    #[arg(short = 'A', long, conflicts_with = "names", help_heading = "Several pools")]
    #[arg(add = Brief("The pools of every namespace"))]
    pub all_namespaces: bool,
    /// With -A, how many namespaces may fail before no more are started [default: 0; no limit for pause --stale]
    #[arg(long, value_name = "N", value_parser = parse_unsigned, help_heading = "Several pools")]
    pub max_failures: Option<u64>,
}

impl Everywhere {
    /// `is_chosen` says whether the flags choose pools at all.
    pub fn check_usage(&self, global: &Global, is_chosen: bool) -> Result<(), Problem> {
        if !self.all_namespaces {
            return self.max_failures.map_or(Ok(()), |_| Err(Problem::usage("--max-failures needs -A")));
        }
        if global.namespace.is_some() {
            return Err(Problem::usage("-A is for every namespace and -n for one; leave one of them out"));
        }
        if is_chosen { Ok(()) } else { Err(Problem::usage("a command that writes needs -l or --all beside -A")) }
    }

    /// Brings each pool that `-l` or `--all` chooses to the goal. It is an error if no namespace has one.
    pub async fn roll_each_pool(
        &self,
        session: &Session,
        ui: &Ui,
        holding: &Holding,
        goal: &Goal,
    ) -> Result<Exit, Problem> {
        let pools = &holding.pools;
        let snapshots = locate::load_pools_everywhere(session).await?;
        if snapshots.iter().all(|snapshot| pools.matching(snapshot).is_empty()) {
            return Err(locate::none_matches(None, pools.selector.as_ref()));
        }
        let order_for = |snapshot: &Snapshot| holding.order(Job::for_each(pools.matching(snapshot), goal));
        Ok(run_in_each(session, ui, snapshots, &order_for, self.max_failures.unwrap_or(0)).await)
    }
}

pub async fn run_in_each(
    session: &Session,
    ui: &Ui,
    snapshots: Vec<Snapshot>,
    order_for: OrderFor<'_>,
    max_failures: u64,
) -> Exit {
    let itinerary = Itinerary::new(snapshots, order_for);
    ui.console.span_namespaces();
    ui.expect_pools(itinerary.pool_count());
    itinerary.run(session, max_failures).await
}
