//! `mcmctl rolling-update`.

use std::path::PathBuf;

use clap::ArgGroup;
use clap_complete::ArgValueCandidates;

use crate::cli::completion::candidates;
use crate::cli::flags::everywhere::Everywhere;
use crate::cli::flags::files::Files;
use crate::cli::flags::holding::{SkipBusy, run_order};
use crate::cli::flags::misreadings;
use crate::cli::flags::rolling::Rolling;
use crate::cli::global::Global;
use crate::driver::fleet::{Job, Order};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::event::Verdict;
use crate::model::pool::{PoolName, PoolView, Snapshot};
use crate::model::problem::{Exit, Problem};
use crate::model::values::names::{parse_label_key, parse_name};
use crate::model::values::text::check_storable;
use crate::plan::admit::{Admission, admit};
use crate::plan::goal::{Goal, Intent};
use crate::report::Ui;

/// Replace the machines of a pool, within its surge and unavailability bounds
///
/// Running an unfinished command again continues it, and a finished one changes nothing. A second word with no KIND/
/// in front names the set that is to replace a bare set.
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("change").required(true),
    after_help = "Examples:
  # Move a pool to another MachineClass
  mcmctl rolling-update workers --class v2

  # Preview that: the steps, the peak and the lowest availability
  mcmctl rolling-update workers --class v2 --dry-run

  # Prove one machine first, and go back if it fails
  mcmctl rolling-update workers --class v2 --soak 10m --check ./smoke.sh --on-failure=rollback

  # Roll only at night, and not over the holidays
  mcmctl rolling-update workers --class v2 --window 'Mon-Thu 22:00-05:00 Europe/Berlin' --blackout '2026-12-24..2027-01-02 UTC'

  # Roll to a manifest's template, creating the classes that come with it
  mcmctl rolling-update -f workers.yaml

  # Replace every machine of a worker pool, one zone at a time
  mcmctl rolling-update -l worker.gardener.cloud/pool=cpu --restart=cve-2026-1

  # The same in every shoot of a seed, five at a time
  mcmctl rolling-update -A --all --restart=cve-2026-1 --parallel 5 --target-context {namespace}

  # Replace the bare set `blue` with one named `green`
  mcmctl rolling-update mcs/blue green --class v2

  # Reverse an unfinished rollout
  mcmctl rolling-update workers --rollback"
)]
pub struct Args {
    /// The MachineClass to move to
    #[arg(long, group = "change", value_name = "NAME", value_parser = parse_name)]
    #[arg(add = ArgValueCandidates::new(candidates::classes))]
    class: Option<String>,
    /// The manifest to move to
    ///
    /// A file or a directory that has the template, or - for standard input; may repeat
    #[arg(short, long, group = "change", value_name = "FILE", conflicts_with_all = ["selector", "all"])]
    filename: Vec<PathBuf>,
    /// Replace the machines with fresh copies
    ///
    /// They have the same template. With an ID, this is done only once for that ID
    #[arg(long, group = "change", value_name = "ID", require_equals = true, value_parser = restart_id)]
    restart: Option<Option<String>>,
    /// Reverse the unfinished rollout
    #[arg(long, group = "change", conflicts_with = "skip_busy")]
    rollback: bool,
    /// kubectl's. It is only here to point to --class
    #[arg(long, hide = true, value_parser = no_image)]
    image: Option<String>,
    /// kubectl's: the label that tells two bare sets' machines apart
    #[arg(long, hide = true, value_parser = parse_label_key)]
    deployment_label_key: Option<String>,
    #[command(flatten)]
    pub rolling: Rolling,
    #[command(flatten)]
    busy: SkipBusy,
    #[command(flatten)]
    everywhere: Everywhere,
}

fn no_image(_: &str) -> Result<String, String> {
    Err("a machine's image is part of its MachineClass; use --class NAME".to_owned())
}

/// An unset variable in a pipeline would otherwise make an ID that restarts once and never again.
fn restart_id(id: &str) -> Result<String, String> {
    if id.is_empty() || id.len() > 253 { Err("an ID has 1 to 253 characters".to_owned()) } else { check_storable(id) }
}

impl Args {
    pub fn check_usage(&self, global: &Global) -> Result<(), Problem> {
        match &self.restart {
            None if self.everywhere.is_asked_for() => {
                return Err(Problem::usage("rolling-update takes -A only with --restart=ID"));
            }
            Some(None) if self.everywhere.is_asked_for() => {
                return Err(Problem::usage(
                    "with -A a restart needs an ID, so that a rerun skips the pools that are done",
                )
                .hint("name it, as in --restart=cve-2026-1"));
            }
            _ => self.everywhere.check_usage(global, self.rolling.holding.pools.by_labels())?,
        }
        if self.filename.is_empty() { self.rolling.holding.pools.require() } else { Ok(()) }
    }

    /// The pools that were named, and NEW_SET.
    fn pools_and_new_set(&self) -> (&[PoolName], Option<String>) {
        match self.rolling.holding.pools.names.as_slice() {
            [pool, PoolName { kind: None, name }] => (std::slice::from_ref(pool), Some(name.clone())),
            names => (names, None),
        }
    }

    fn goal(&self, intent: Intent) -> Goal {
        Goal {
            new_name: self.pools_and_new_set().1,
            label_key: self.deployment_label_key.clone(),
            skips_busy: self.busy.skip_busy,
            ..self.rolling.goal(intent)
        }
    }

    pub async fn run(&self, global: &Global, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        if let Some(id) = self.restart.as_ref().filter(|_| self.everywhere.is_asked_for()) {
            let goal = self.goal(Intent::Restart(id.clone()));
            return self.everywhere.roll_each_pool(session, ui, &self.rolling.holding, goal).await;
        }
        let files = Files::read(&self.filename, global.namespace.as_deref())?;
        if let Some(namespace) = &files.namespace {
            ui.console.suggest_namespace(namespace);
        }
        let session = &session.in_namespace(files.namespace.as_ref().unwrap_or(&session.namespace)).await?;
        files.check_unknown_fields(session).await?;
        let pools = locate::load_pools(session).await?;
        let jobs = self.jobs(session, &pools.snapshot(), &files)?;
        run_order(session, ui, pools, Order { classes: files.classes, ..self.rolling.holding.order(jobs) }).await
    }

    fn jobs(&self, session: &Session, snapshot: &Snapshot, files: &Files) -> Result<Vec<Job>, Problem> {
        misreadings::check(session, snapshot, &self.rolling.holding.pools.names, self.restart == Some(None))?;
        // Only a name that was typed may be short. A manifest's own name is meant as it stands.
        let in_full = |typed| locate::in_full(snapshot, &session.namespace, typed);
        let names: &[PoolName] = &self.pools_and_new_set().0.iter().map(in_full).collect::<Vec<_>>();
        if !self.filename.is_empty() {
            let mut jobs = Vec::new();
            for (name, manifest) in files.pair_with(names)? {
                let goal = self.goal(Intent::Manifest(Box::new(Files::wanted(manifest))));
                let job = job(session, snapshot, &name, goal)?;
                Files::check_against(session, snapshot, manifest, &job.id)?;
                jobs.push(job);
            }
            return Ok(jobs);
        }
        let goal = self.goal(match (&self.class, &self.restart) {
            (Some(class), _) => Intent::Class(class.clone()),
            (None, Some(id)) => Intent::Restart(id.clone()),
            (None, None) => Intent::Abort,
        });
        if names.is_empty() {
            return self.rolling.holding.jobs(session, snapshot, &goal);
        }
        names.iter().map(|name| job(session, snapshot, name, goal.clone())).collect()
    }
}

/// A finished command still names the set that it replaced. It is recognised by having nothing to do on the successor.
fn job(session: &Session, snapshot: &Snapshot, name: &PoolName, goal: Goal) -> Result<Job, Problem> {
    let finished = locate::successor(snapshot, name).filter(|id| {
        let admission = PoolView::of(snapshot, id).map(|view| admit(&goal, &view, session.control.now()));
        matches!(admission, Some(Ok(Admission::Settled(outcome))) if outcome.verdict == Verdict::Unchanged)
    });
    let replaced = finished.as_ref().map(|id| id.renamed(&name.name));
    let id = finished.map_or_else(|| locate::resolve_exactly(snapshot, &session.namespace, name), Ok)?;
    Ok(Job { id, goal, replaced })
}
