//! How to replace machines: the pace, the gates and the clean-up.

use std::time::Duration;

use clap::{Args, ValueHint};

use super::holding::{Holding, run_order};
use crate::driver::fleet::{Job, Order};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::{Cleanup, OnFailure, Options, Park, ReplaceWhen};
use crate::model::values::bound::Amount;
use crate::model::values::duration;
use crate::plan::goal::{Goal, Intent};
use crate::report::Ui;

const LONGEST_CAUSE: usize = 4096;

/// The flags of every command that replaces machines.
#[derive(Args)]
pub struct Rolling {
    #[command(flatten)]
    pub holding: Holding,
    /// Why, for `mcmctl history`
    #[arg(long, value_name = "TEXT", value_parser = change_cause, hide_short_help = true)]
    change_cause: Option<String>,
    /// What becomes of the old sets [default: preserve for a deployment; for a bare set rename, or delete with a new
    /// name]
    #[arg(long, value_name = "POLICY", hide_short_help = true)]
    cleanup: Option<Cleanup>,

    /// How many machines may exist above the desired number: a count or a percentage [default: what a zone may borrow from its worker pool, or else the deployment's; 1 for a bare set]
    #[arg(long, value_name = "N|PCT", allow_hyphen_values = true, help_heading = "Pace")]
    max_surge: Option<Amount>,
    /// How many of the desired machines may be unavailable [default: the deployment's; 0 for a bare set]
    #[arg(long, value_name = "N|PCT", allow_hyphen_values = true, value_parser = share, help_heading = "Pace")]
    max_unavailable: Option<Amount>,
    /// How long a new machine must be healthy to count as available [default: the pool's minReadySeconds]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    min_ready: Option<Duration>,
    /// The least time between two steps that remove old machines [default: 0]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    update_period: Option<Duration>,
    /// The time allowed without progress; 0 is never [default: progressDeadlineSeconds, or 30m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    timeout: Option<Duration>,
    /// The time allowed for a pool's whole run
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pace")]
    deadline: Option<Duration>,
    /// When an old machine's place is free for a new one [default: terminated]
    #[arg(long, value_name = "WHEN", help_heading = "Pace")]
    replace_when: Option<ReplaceWhen>,

    /// Bring up this many new machines first, and go on only when they have passed the gates [default: 1 with
    /// --soak, --check or --stop-after-canary, or else none]
    #[arg(long, value_name = "N|PCT", allow_hyphen_values = true, value_parser = canary, help_heading = "Gates")]
    canary: Option<Amount>,
    /// How long the canary must stay healthy
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Gates")]
    soak: Option<Duration>,
    /// A shell command that must succeed for each batch of newly ready machines. It gets MCMCTL_NAMESPACE, MCMCTL_POOL,
    /// MCMCTL_MACHINES and MCMCTL_NODES, and is never stored
    #[arg(long, value_name = "CMD", value_parser = check, value_hint = ValueHint::AnyPath, help_heading = "Gates")]
    check: Option<String>,
    /// The time allowed for one check; 0 is no limit [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Gates")]
    check_timeout: Option<Duration>,
    /// Continue a checked rollout without its check
    #[arg(long, conflicts_with = "check", help_heading = "Gates")]
    skip_check: bool,
    /// Pause when the canary has passed, until `mcmctl resume`
    #[arg(long, help_heading = "Gates")]
    stop_after_canary: bool,
    /// What to do after a timeout or a failed gate [default: pause]
    #[arg(long, value_name = "ACTION", help_heading = "Gates")]
    on_failure: Option<OnFailure>,
    /// How every stop leaves a deployment [default: paused]
    #[arg(long, value_name = "STATE", help_heading = "Gates")]
    park: Option<Park>,

    /// Go on without the fence policy, although a reconcile can then cost machines past a gate
    #[arg(long, help_heading = "Gates")]
    allow_unfenced: bool,

    /// Move each old machine's Pods first, and delete the machine only when they are ready elsewhere. This is the default, unless the strategy is Recreate or the rollout began with --no-drain
    #[arg(long, help_heading = "Pods")]
    drain: bool,
    /// Leave the drains to MCM, which forces them in the end. Nothing then checks that Pods run on the new machines
    #[arg(long, conflicts_with_all = ["drain", "drain_timeout", "keep_drained"], help_heading = "Pods")]
    no_drain: bool,
    /// How long one machine's drain may be blocked before the machine is put back; 0 is no limit [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pods")]
    drain_timeout: Option<Duration>,
    /// Keep each drained machine this long, so that going back takes seconds
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Pods")]
    keep_drained: Option<Duration>,

    /// Accept new Nodes that turn the moved Pods away, for a template whose taints or labels are meant to
    #[arg(long, conflicts_with = "no_drain", help_heading = "Pods")]
    allow_idle_canary: bool,
    /// kubectl's. mcmctl watches, and never polls
    #[arg(long, hide = true, value_parser = duration::parse)]
    poll_interval: Option<Duration>,
}

fn share(text: &str) -> Result<Amount, String> {
    match text.parse()? {
        Amount::Percent(101..) => Err("it cannot be more than 100%".to_owned()),
        amount => Ok(amount),
    }
}

fn canary(text: &str) -> Result<Amount, String> {
    let amount = share(text)?;
    if amount.is_zero() { Err("a canary needs at least one machine".to_owned()) } else { Ok(amount) }
}

/// An unset variable in a pipeline would otherwise make a check that always passes.
fn check(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err("the command is empty".to_owned()) } else { Ok(text.to_owned()) }
}

fn change_cause(text: &str) -> Result<String, String> {
    if text.len() > LONGEST_CAUSE {
        Err(format!("it can have {LONGEST_CAUSE} bytes at most"))
    } else {
        Ok(text.to_owned())
    }
}

impl Rolling {
    pub fn goal(&self, intent: Intent) -> Goal {
        let drains = self.drain || self.keep_drained.is_some();
        let options = Options {
            max_surge: self.max_surge,
            max_unavailable: self.max_unavailable,
            min_ready: self.min_ready,
            update_period: self.update_period,
            timeout: self.timeout,
            deadline: self.deadline,
            replace_when: self.replace_when,
            cleanup: self.cleanup,
            canary: self.canary,
            soak: self.soak,
            check: self.check.is_some(),
            check_timeout: self.check_timeout,
            stop_after_canary: self.stop_after_canary,
            on_failure: self.on_failure,
            park: self.park,
            drain: (drains || self.no_drain).then_some(drains),
            drain_timeout: self.drain_timeout,
            keep_drained: self.keep_drained,
            allow_unfenced: self.allow_unfenced,
            allow_idle_canary: self.allow_idle_canary,
        };
        let change_cause = self.change_cause.clone().filter(|cause| !cause.is_empty());
        Goal { options, change_cause, skip_check: self.skip_check, ..self.holding.goal(intent) }
    }

    pub fn order(&self, jobs: Vec<Job>) -> Order {
        Order { check: self.check.clone(), ..self.holding.order(jobs) }
    }

    /// Brings each pool that the flags name to the goal.
    pub async fn run_on_each_pool(&self, session: &Session, ui: &Ui, goal: &Goal) -> Result<Exit, Problem> {
        let pools = locate::load_pools(session).await?;
        let jobs = self.holding.jobs(session, &pools.snapshot(), goal)?;
        run_order(session, ui, pools, self.order(jobs)).await
    }
}
