//! `mcmctl resume`.

use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::cli::flags::everywhere::Everywhere;
use crate::cli::flags::holding::run_order;
use crate::cli::flags::rolling::Rolling;
use crate::cli::global::Global;
use crate::driver::fleet::Job;
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::view::all_pools;
use crate::model::pool::{PoolId, PoolView, Snapshot};
use crate::model::problem::{Exit, Problem, counted};
use crate::model::values::Approval;
use crate::model::values::bound::parse_unsigned;
use crate::plan::admit::check_expected_target;
use crate::plan::approval;
use crate::plan::goal::{Goal, Intent};
use crate::report::Ui;

/// Drive a paused or abandoned rollout on
///
/// The rollout keeps the flags that it began with, unless they are given again. Its --check is never stored, so that
/// has to be repeated or skipped.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Go on after a pause
  mcmctl resume workers

  # Approve the canaries of a run, but only if nobody has changed a target since
  mcmctl resume --approval 5d41402abc4b2a76-7d793037a0760186 --check ./smoke.sh")]
pub struct Args {
    /// Go on only if the pool is going to this revision
    #[arg(long, value_name = "N", value_parser = parse_unsigned, add = ArgValueCandidates::new(candidates::revisions))]
    revision: Option<u64>,
    /// Go on only if every pool still has the target that it had when --stop-after-canary printed this. With no POOL,
    /// it chooses its pools
    #[arg(long, value_name = "STRING", conflicts_with = "revision")]
    approval: Option<Approval>,
    #[command(flatten)]
    pub rolling: Rolling,
    #[command(flatten)]
    pub everywhere: Everywhere,
}

impl Args {
    pub fn check_usage(&self, global: &Global) -> Result<(), Problem> {
        if self.everywhere.is_asked_for() && self.approval.is_none() {
            return Err(Problem::usage("resume takes -A only with --approval"));
        }
        self.everywhere.check_usage(global, self.approval.is_some())?;
        if self.approval.is_some() { Ok(()) } else { self.rolling.holding.pools.require() }
    }

    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let goal = self.rolling.goal(Intent::Resume { revision: self.revision, approval: self.approval.clone() });
        match &self.approval {
            Some(approval) if self.everywhere.is_asked_for() => self.run_everywhere(session, ui, &goal, approval).await,
            Some(approval) => self.run_in_one_namespace(session, ui, &goal, approval).await,
            None => self.rolling.holding.run_on_each_pool(session, ui, &goal).await,
        }
    }

    fn is_chosen_by_approval(&self) -> bool {
        let pools = &self.rolling.holding.pools;
        pools.names.is_empty() && !pools.by_labels()
    }

    async fn run_in_one_namespace(
        &self,
        session: &Session,
        ui: &Ui,
        goal: &Goal,
        approval: &Approval,
    ) -> Result<Exit, Problem> {
        let pools = locate::load_pools(session).await?;
        let approved = pools_of(approval, &pools.snapshot());
        let chosen = if self.is_chosen_by_approval() {
            check_none_is_missing(approval, approved.len(), &format!("the namespace {}", session.namespace))?;
            approved.clone()
        } else {
            self.rolling.holding.pools.resolve(&pools.snapshot(), &session.namespace)?
        };
        // Validation checks the chosen pools. The person has approved them together with the others.
        for id in approved.iter().filter(|id| !chosen.contains(id)) {
            check_target(goal, &pools.snapshot(), id)?;
        }
        run_order(session, ui, pools, self.rolling.holding.order(Job::for_each(chosen, goal))).await
    }

    async fn run_everywhere(
        &self,
        session: &Session,
        ui: &Ui,
        goal: &Goal,
        approval: &Approval,
    ) -> Result<Exit, Problem> {
        let chosen_in = |snapshot: &Snapshot| match self.is_chosen_by_approval() {
            true => pools_of(approval, snapshot),
            false => self.rolling.holding.pools.matching(snapshot),
        };
        // A namespace is validated only when its turn comes, so all the targets are checked here first.
        let snapshots = self.everywhere.load_pools(session).await?;
        for snapshot in &snapshots {
            let namespace = &snapshot.place.namespace;
            for id in [pools_of(approval, snapshot), chosen_in(snapshot)].concat() {
                if let Err(problem) = check_target(goal, snapshot, &id) {
                    ui.console.suggest_namespace(namespace);
                    return Err(Problem { message: format!("in {namespace}, {}", problem.message), ..problem });
                }
            }
        }
        let found = snapshots.iter().map(|snapshot| chosen_in(snapshot).len()).sum();
        if self.is_chosen_by_approval() && !self.everywhere.is_narrowed() || found == 0 {
            check_none_is_missing(approval, found, "the cluster")?;
        }
        let order_for = |snapshot: &Snapshot| self.rolling.holding.order(Job::for_each(chosen_in(snapshot), goal));
        Ok(self.everywhere.run_in_each(session, ui, snapshots, &order_for, 0).await)
    }
}

fn pools_of(given: &Approval, snapshot: &Snapshot) -> Vec<PoolId> {
    let is_approved = |id: &PoolId| PoolView::of(snapshot, id).is_some_and(|view| approval::is_about(given, &view));
    all_pools(snapshot).into_iter().filter(is_approved).collect()
}

fn check_target(goal: &Goal, snapshot: &Snapshot, id: &PoolId) -> Result<(), Problem> {
    PoolView::of(snapshot, id).map_or(Ok(()), |view| check_expected_target(goal, &view))
}

fn check_none_is_missing(approval: &Approval, found: usize, place: &str) -> Result<(), Problem> {
    if found >= approval.pool_count() {
        return Ok(());
    }
    let approved = counted(approval.pool_count(), "pool");
    Err(Problem::new(format!("the approval is for {approved}, of which {found} can be found in {place}"))
        .hint("check -n and --context, and pass -A if the run had it; to go on with only some pools, name them"))
}
