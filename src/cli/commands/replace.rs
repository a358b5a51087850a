//! `mcmctl replace`.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::Arg;
use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::cli::flags::everywhere::Everywhere;
use crate::cli::flags::holding::run_order;
use crate::cli::flags::rolling::Rolling;
use crate::cli::global::Global;
use crate::driver::fleet::Job;
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::pool::{MachineName, PoolId, PoolKind, PoolName, Snapshot};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::record::Criteria;
use crate::model::stored::replaced::Replaced;
use crate::model::values::duration;
use crate::plan::goal::{Goal, Intent, Selection};
use crate::report::Ui;

/// Replace some machines with fresh ones of the same template, building each new one first
///
/// Name the machines, or give pools and --older-than or --unhealthy. It makes no revision, and loses no machine that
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
    /// Choose the pools' machines that have failed or turned unhealthy; with --older-than, both kinds
    #[arg(long)]
    unhealthy: bool,
    #[command(flatten)]
    pub rolling: Rolling,
    #[command(flatten)]
    pub everywhere: Everywhere,
}

fn as_machines_or_pools(names: Arg) -> Arg {
    let help = "A Machine or a Node, as NAME, mc/NAME or node/NAME; with --older-than or --unhealthy, a pool";
    names.value_name("NAME").help(help).value_parser(name).add(ArgValueCandidates::new(candidates::machines_or_pools))
}

/// The other flags decide what a name means, so that of a machine is kept as it was typed.
fn name(text: &str) -> Result<PoolName, String> {
    let as_typed = |_| PoolName { kind: None, name: text.to_owned() };
    text.parse::<PoolName>().or_else(|_| text.parse::<MachineName>().map(as_typed))
}

impl Args {
    fn criteria(&self) -> Option<Selection> {
        let Self { older_than, unhealthy, .. } = *self;
        (older_than.is_some() || unhealthy).then_some(Selection::Matching(Criteria { older_than, unhealthy }))
    }

    pub fn check_usage(&self, global: &Global) -> Result<(), Problem> {
        let pools = &self.rolling.holding.pools;
        self.everywhere.check_usage(global, pools.by_labels())?;
        if self.criteria().is_some() {
            return match pools.names.iter().find(|typed| typed.name.contains('/')) {
                Some(machine) => {
                    Err(Problem::usage(format!("--older-than and --unhealthy take pools, and not {}", machine.name)))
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
        if let Some(criteria) = self.criteria() {
            let goal = self.goal(criteria);
            return match self.everywhere.all_namespaces {
                true => self.everywhere.roll_each_pool(session, ui, &self.rolling.holding, &goal).await,
                false => self.rolling.holding.run_on_each_pool(session, ui, &goal).await,
            };
        }
        let pools = locate::load_pools(session).await?;
        locate::load_machines(&pools, &[]).await?;
        let chosen = self.named_machines(&pools.snapshot())?;
        let jobs = chosen.into_iter().map(|(id, machines)| Job::new(id, &self.goal(Selection::Named(machines))));
        run_order(session, ui, pools, self.rolling.holding.order(jobs.collect())).await
    }

    fn goal(&self, selection: Selection) -> Goal {
        self.rolling.goal(Intent::Replace(selection))
    }

    /// The names of the Machines, by their pool. A name that an earlier run has replaced gives only the pool.
    fn named_machines(&self, snapshot: &Snapshot) -> Result<BTreeMap<PoolId, Vec<String>>, Problem> {
        let mut chosen: BTreeMap<PoolId, Vec<String>> = BTreeMap::new();
        for typed in &self.rolling.holding.pools.names {
            let wanted: MachineName = typed.name.parse().map_err(Problem::usage)?;
            match (locate::machine(snapshot, &wanted), pool_that_had(snapshot, &wanted.name)) {
                (Ok((pool, machine)), _) => chosen.entry(pool).or_default().push(machine.name().to_owned()),
                (Err(_), Some(pool)) => drop(chosen.entry(pool).or_default()),
                (Err(_), None) if locate::resolve(snapshot, &snapshot.place.namespace, typed).is_ok() => {
                    return Err(needs_criteria());
                }
                (Err(problem), None) => return Err(problem),
            }
        }
        Ok(chosen)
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
