//! `mcmctl history`.

use std::time::Duration;

use clap_complete::ArgValueCandidates;
use serde_json::{Value, json};

use crate::cli::completion::candidates;
use crate::cli::flags::namespaces::Namespaces;
use crate::cli::output::{Format, print};
use crate::driver::rollout::journal::run_list::RunList;
use crate::driver::session::Session;
use crate::driver::{inspect, locate};
use crate::manifest::yaml;
use crate::model::pool::{PoolName, PoolView};
use crate::model::problem::{Exit, Problem, counted};
use crate::model::stored::history::{self, Revision};
use crate::model::values::bound::parse_unsigned;
use crate::model::values::{Selector, duration};
use crate::report::tables;
use crate::report::tables::runs::{self, Columns};
use crate::report::{Line, Tone, Ui};

/// List a pool's revisions or show one, or list the last runs of pools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # List the revisions
  mcmctl history workers

  # Show revision 3's template, and how it differs from the current one
  mcmctl history workers --revision 3

  # See who ran what in the seed last night, and how it ended
  mcmctl history -A --runs --since 12h")]
pub struct Args {
    /// mcd/NAME, mcs/NAME or NAME
    #[arg(id = "names", value_name = "POOL", conflicts_with_all = ["selector", "all"], add = ArgValueCandidates::new(candidates::pools))]
    pool: Option<PoolName>,
    /// The revision to show
    #[arg(long, value_name = "N", value_parser = parse_unsigned, add = ArgValueCandidates::new(candidates::revisions))]
    revision: Option<u64>,
    /// List the last ten runs: when, who, what was asked, and how each ended
    #[arg(long, conflicts_with = "revision")]
    runs: bool,
    /// Only the runs that were at work within this time
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, requires = "runs", conflicts_with = "revision")]
    since: Option<Duration>,
    /// The runs of the pools whose labels match, such as zone=a,tier!=gpu
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "all")]
    selector: Option<Selector>,
    /// The runs of every pool of the namespace
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    namespaces: Namespaces,
}

fn entry(revision: &Revision, current: Option<u64>) -> Value {
    json!({
        "revision": revision.revision,
        "machineSet": revision.machine_set,
        "class": revision.template.class(),
        "changeCause": revision.change_cause,
        "created": revision.created,
        "current": Some(revision.revision) == current,
        "rollback": revision.rollback,
        "earlierRevisions": revision.earlier,
        "template": revision.template.readable(),
    })
}

impl Args {
    pub fn check_usage(&self) -> Result<(), Problem> {
        let is_about_several = self.all || self.selector.is_some() || self.namespaces.all_namespaces;
        match &self.pool {
            None if !is_about_several => Err(Problem::usage("name a POOL, or pass --runs with -l, --all or -A")),
            None if !self.runs => {
                Err(Problem::usage("revisions are listed for one pool; with -l, --all or -A, pass --runs"))
            }
            _ => Ok(()),
        }
    }

    /// The pools' runs, oldest first. A list that cannot be read is named, and hides no other.
    async fn list_runs(&self, output: Option<Format>, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let run_lists = self.find_run_lists(session).await?;
        let (mut found, mut exit) = (Vec::new(), Exit::Done);
        for (RunList { pool, .. }, read) in run_lists.iter().zip(inspect::runs_of_all(session, &run_lists).await) {
            match read {
                Ok(runs) => found.extend(runs),
                Err(error) if self.pool.is_some() || error.is_missing_right() => return Err(error.into()),
                Err(error) => {
                    session.warn(None, format!("in {}: {error}", pool.place.namespace));
                    exit = Exit::Error;
                }
            }
        }
        found.retain(|run| self.since.is_none_or(|since| run.reaches(session.control.now() - since)));
        if self.pool.is_none() {
            found.sort_by_key(|run| run.started);
        }
        let columns = Columns { namespace: self.namespaces.all_namespaces, pool: self.pool.is_none() };
        let pools = match run_lists.as_slice() {
            [only] => only.pool.to_string(),
            all => counted(all.len(), "pool"),
        };
        let period = self.since.map(|since| format!(" in the last {}", duration::brief(since))).unwrap_or_default();
        let none = || vec![Line::plain(format!("no run of mcmctl is recorded for {pools}{period}"))];
        print(
            ui,
            output,
            &json!({"runs": found}),
            || if found.is_empty() { none() } else { runs::list(&found, columns) },
        );
        Ok(exit)
    }

    async fn find_run_lists(&self, session: &Session) -> Result<Vec<RunList>, Problem> {
        let snapshots = match self.namespaces.all_namespaces {
            true => locate::load_pools_in(session, &self.namespaces.choice()).await?,
            false => vec![locate::load_pools(session).await?.snapshot().clone()],
        };
        let mut run_lists = Vec::new();
        for snapshot in &snapshots {
            let ids = match &self.pool {
                Some(name) => vec![locate::resolve(snapshot, &session.namespace, name)?],
                None => locate::select(snapshot, &self.selector.clone().unwrap_or_default()),
            };
            run_lists.extend(ids.iter().filter_map(|id| Some(RunList::of(&PoolView::of(snapshot, id)?))));
        }
        if run_lists.is_empty() {
            let namespace = Some(session.namespace.as_str()).filter(|_| !self.namespaces.all_namespaces);
            return Err(locate::none_matches(namespace, self.selector.as_ref()));
        }
        Ok(run_lists)
    }

    pub async fn run(&self, output: Option<Format>, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        if self.namespaces.all_namespaces {
            ui.console.span_namespaces();
        }
        let Some(name) = self.pool.as_ref().filter(|_| !self.runs) else {
            return self.list_runs(output, session, ui).await;
        };
        let pools = locate::load_pools(session).await?;
        let id = locate::resolve(&pools.snapshot(), &session.namespace, name)?;
        let snapshot = pools.snapshot();
        let view = PoolView::of(&snapshot, &id).ok_or_else(|| Problem::deleted(&id))?;
        let (revisions, now) = (view.revisions()?, session.control.now());
        let current = match view.deployment {
            Some(_) => view.target.and_then(|target| target.set.revision()),
            None => revisions.last().map(|last| last.revision),
        };
        let Some(number) = self.revision.filter(|number| *number > 0) else {
            let entries: Vec<Value> = revisions.iter().map(|revision| entry(revision, current)).collect();
            print(ui, output, &json!({"revisions": entries}), || {
                tables::history(&id, &revisions, current, ui.console.terminal_width(), now)
            });
            return Ok(Exit::Done);
        };
        let shown = history::find(&revisions, number)?;
        let today = revisions
            .iter()
            .find(|other| Some(other.revision) == current)
            .map_or(view.template(), |other| &other.template);
        let diff = yaml::diff(today, &shown.template, ["current", &format!("revision {}", shown.revision)]);
        let mut document = entry(shown, current);
        document["diff"] = json!(diff);
        print(ui, output, &json!({"revisions": [document]}), || {
            let mut lines =
                tables::history(&id, std::slice::from_ref(shown), current, ui.console.terminal_width(), now);
            lines.extend([Line::plain(""), Line::new(Tone::Heading, "Template:")]);
            lines.extend(yaml::print(&shown.template.readable()).lines().map(|line| Line::plain(format!("  {line}"))));
            let heading =
                if diff.is_empty() { "It is the same as the current one." } else { "Difference from the current one:" };
            lines.extend([Line::plain(""), Line::new(Tone::Heading, heading)]);
            lines.extend(tables::diff_lines(&diff));
            lines
        });
        Ok(Exit::Done)
    }
}
