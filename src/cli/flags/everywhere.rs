//! `-A` for a command that holds pools.

use clap::Args;

use super::holding::Holding;
use super::namespaces::Namespaces;
use crate::cli::global::Global;
use crate::driver::fleet::namespaces::{Itinerary, OrderFor};
use crate::driver::fleet::{Job, series};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::Snapshot;
use crate::model::problem::{Exit, Problem};
use crate::model::values::bound::parse_unsigned;
use crate::plan::goal::Goal;
use crate::report::Ui;

#[derive(Args)]
pub struct Everywhere {
    #[command(flatten)]
    namespaces: Namespaces,
    /// With -A, how many namespaces may fail before no more are started [default: 0; no limit for pause --stale]
    #[arg(long, value_name = "N", value_parser = parse_unsigned, help_heading = "Several pools")]
    pub max_failures: Option<u64>,
}

impl Everywhere {
    pub fn is_asked_for(&self) -> bool {
        self.namespaces.all_namespaces
    }

    pub fn is_narrowed(&self) -> bool {
        self.namespaces.choice().is_narrowed()
    }

    /// `is_chosen` says whether the flags choose pools at all.
    pub fn check_usage(&self, global: &Global, is_chosen: bool) -> Result<(), Problem> {
        if self.max_failures.is_some() && !self.is_asked_for() {
            return Err(Problem::usage("--max-failures needs -A"));
        }
        self.namespaces.check_usage_for_writing(global, is_chosen)
    }

    /// The deployments and sets of the chosen namespaces, in their order.
    pub async fn load_pools(&self, session: &Session) -> Result<Vec<Snapshot>, Problem> {
        locate::load_pools_in(session, &self.namespaces.choice()).await
    }

    /// Brings each pool that `-l` or `--all` chooses to the goal. It is an error if no namespace has one.
    pub async fn roll_each_pool(
        &self,
        session: &Session,
        ui: &Ui,
        holding: &Holding,
        mut goal: Goal,
    ) -> Result<Exit, Problem> {
        let pools = &holding.pools;
        let snapshots = self.load_pools(session).await?;
        if snapshots.iter().all(|snapshot| pools.matching(snapshot).is_empty()) {
            return Err(locate::none_matches(None, pools.selector.as_ref()));
        }
        let chosen = Vec::from_iter(snapshots.iter().map(|snapshot| (snapshot, pools.matching(snapshot))));
        series::take_up(session, &chosen, &mut goal, holding.writing.is_dry()).await?;
        let order_for = |snapshot: &Snapshot| holding.order(Job::for_each(pools.matching(snapshot), &goal));
        Ok(self.run_in_each(session, ui, snapshots, &order_for, 0).await)
    }

    pub async fn run_in_each(
        &self,
        session: &Session,
        ui: &Ui,
        snapshots: Vec<Snapshot>,
        order_for: OrderFor<'_>,
        default_max_failures: u64,
    ) -> Exit {
        let itinerary = Itinerary::new(snapshots, &self.namespaces.choice(), order_for, session.control.now());
        ui.console.span_namespaces();
        ui.expect_pools(itinerary.pool_count());
        itinerary.run(session, self.max_failures.unwrap_or(default_max_failures)).await
    }
}
