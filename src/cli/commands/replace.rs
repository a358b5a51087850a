//! `mcmctl replace`.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::Arg;
use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::cli::flags::everywhere::Everywhere;
use crate::cli::flags::holding::{SkipBusy, run_order};
use crate::cli::flags::rolling::Rolling;
use crate::cli::global::Global;
use crate::driver::fleet::{Job, series};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::{MachineName, PoolId, PoolKind, PoolName, Snapshot};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::Criteria;
use crate::model::stored::replaced::Replaced;
use crate::model::values::bound::parse_unsigned;
use crate::model::values::{Selector, Time, calendar, duration};
use crate::plan::goal::{Goal, Intent, Selection};
use crate::report::Ui;

/// Replace some machines with fresh ones of the same template, building each new one first
///
/// Name the machines, or give pools and flags that choose among their machines. It makes no revision, and loses no machine that
/// was not chosen. Running it again continues it. It has no --min-ready by default.
#[derive(clap::Args)]
#[command(
    mut_arg("names", as_machines_or_pools),
    after_help = "Examples:
  # Replace one sick Node
  mcmctl replace node/ip-10-250-3-17.eu-west-1.compute.internal

  # Replace whatever is unhealthy in a pool
  mcmctl replace workers --unhealthy

  # See which machines of a namespace are older than 30 days, and what replacing them would cost
  mcmctl replace --all --older-than 30d --dry-run

  # Replace them in every shoot of a seed
  mcmctl replace -A --all --older-than 30d --target-context {namespace}"
)]
pub struct Args {
    /// Choose the pools' machines that were created longer ago than this
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    older_than: Option<Duration>,
    /// Choose the pools' machines that have failed or turned unhealthy; with an age, both kinds
    #[arg(long)]
    unhealthy: bool,
    /// Choose the pools' machines that were created before this, such as 2026-12-01 (in UTC) or 2026-12-01T18:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = calendar::parse_moment, conflicts_with = "older_than", hide_short_help = true)]
    created_before: Option<Time>,
    /// Choose only machines whose Nodes have these labels
    #[arg(long, value_name = "SELECTOR", hide_short_help = true)]
    node_selector: Option<Selector>,
    /// Choose at most this many in each pool, the oldest first
    #[arg(long, value_name = "N", value_parser = limit, hide_short_help = true)]
    limit: Option<u64>,
    #[command(flatten)]
    pub rolling: Rolling,
    #[command(flatten)]
    busy: SkipBusy,
    #[command(flatten)]
    pub everywhere: Everywhere,
}

fn as_machines_or_pools(names: Arg) -> Arg {
    let help = "A Machine or a Node, as NAME, mc/NAME or node/NAME; with a flag that chooses machines, a pool";
    names.value_name("NAME").help(help).value_parser(name).add(ArgValueCandidates::new(candidates::machines_or_pools))
}

/// The other flags decide what a name means, so that of a machine is kept as it was typed.
fn name(text: &str) -> Result<PoolName, String> {
    let as_typed = |_| PoolName { kind: None, name: text.to_owned() };
    text.parse::<PoolName>().or_else(|_| text.parse::<MachineName>().map(as_typed))
}

fn limit(text: &str) -> Result<u64, String> {
    Some(parse_unsigned(text)?).filter(|limit| *limit > 0).ok_or_else(|| "it must be at least 1".to_owned())
}

impl Args {
    fn criteria(&self) -> Option<Selection> {
        let Self { older_than, created_before, unhealthy, limit, .. } = *self;
        let criteria =
            Criteria { older_than, created_before, unhealthy, node_selector: self.node_selector.clone(), limit };
        (criteria != Criteria::default()).then_some(Selection::Matching(criteria))
    }

    pub fn check_usage(&self, global: &Global) -> Result<(), Problem> {
        let pools = &self.rolling.holding.pools;
        self.everywhere.check_usage(global, pools.by_labels())?;
        if self.criteria().is_some() {
            return match pools.names.iter().find(|typed| typed.name.contains('/')) {
                Some(machine) => {
                    Err(Problem::usage(format!("the flags that choose machines take pools, and not {}", machine.name)))
                }
                None => pools.require(),
            };
        }
        if pools.by_labels() || pools.names.iter().any(|typed| typed.kind.is_some()) {
            return Err(needs_criteria());
        }
        if pools.names.is_empty() {
            return Err(Problem::usage("name a Machine or a Node, or give pools and --older-than or --unhealthy"));
        }
        Ok(())
    }

    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let (holding, criteria) = (&self.rolling.holding, self.criteria());
        if let Some(criteria) = criteria.clone().filter(|_| self.everywhere.is_asked_for()) {
            return self.everywhere.roll_each_pool(session, ui, holding, self.goal(criteria)).await;
        }
        let pools = locate::load_pools(session).await?;
        let jobs = match criteria {
            Some(criteria) => {
                let (snapshot, mut goal) = (pools.snapshot().clone(), self.goal(criteria));
                let ids = holding.pools.resolve(&snapshot, &session.namespace)?;
                series::take_up(session, &[(&snapshot, ids.clone())], &mut goal, holding.writing.is_dry()).await?;
                Job::for_each(ids, &goal)
            }
            None => {
                locate::load_machines(&pools, &[]).await?;
                let chosen = self.named_machines(&pools.snapshot())?;
                chosen.into_iter().map(|(id, selection)| Job::new(id, &self.goal(selection))).collect()
            }
        };
        run_order(session, ui, pools, holding.order(jobs)).await
    }

    fn goal(&self, selection: Selection) -> Goal {
        Goal { skips_busy: self.busy.skip_busy, ..self.rolling.goal(Intent::Replace(selection)) }
    }

    /// The named machines, by their pool. A name that an earlier run has replaced gives only the pool.
    fn named_machines(&self, snapshot: &Snapshot) -> Result<Vec<(PoolId, Selection)>, Problem> {
        let mut chosen: BTreeMap<PoolId, (Vec<String>, Vec<String>)> = BTreeMap::new();
        for word in &self.rolling.holding.pools.names {
            let wanted: MachineName = word.name.parse().map_err(Problem::usage)?;
            let (pool, machine) = match (locate::machine(snapshot, &wanted), pool_that_had(snapshot, &wanted.name)) {
                (Ok((pool, machine)), _) => (pool, Some(machine.name().to_owned())),
                (Err(_), Some(pool)) => (pool, None),
                (Err(_), None) if locate::resolve(snapshot, &snapshot.place.namespace, word).is_ok() => {
                    return Err(needs_criteria());
                }
                (Err(problem), None) => return Err(problem),
            };
            let (machines, typed) = chosen.entry(pool).or_default();
            machines.extend(machine);
            typed.push(word.name.clone());
        }
        Ok(chosen.into_iter().map(|(pool, (machines, typed))| (pool, Selection::Named { machines, typed })).collect())
    }
}

fn needs_criteria() -> Problem {
    Problem::usage("for a pool, say which of its machines to replace: pass --older-than or --unhealthy")
        .hint("to replace all of them, use `mcmctl rolling-update POOL --restart`")
}

/// The pool in which an earlier run was given this Machine or Node.
fn pool_that_had(snapshot: &Snapshot, name: &str) -> Option<PoolId> {
    let mut deployments = snapshot.deployments.values();
    let in_full = format!("{}-{name}", snapshot.place.namespace);
    let has_it = |replaced: Replaced| replaced.has(name) || replaced.has(&in_full);
    let found = deployments.find(|pool| Replaced::of(&pool.meta).is_some_and(has_it))?;
    Some(snapshot.place.pool(PoolKind::Deployment, found.name()))
}
