//! `mcmctl history`.

use clap_complete::ArgValueCandidates;
use serde_json::{Value, json};

use crate::cli::completion::candidates;
use crate::cli::output::{Format, print};
use crate::driver::session::Session;
use crate::driver::{inspect, locate};
use crate::manifest::yaml;
use crate::model::pool::{PoolName, PoolView};
use crate::model::problem::{Exit, Problem};
use crate::model::stored::history::{self, Revision};
use crate::model::values::bound::parse_unsigned;
use crate::report::tables::{self, runs};
use crate::report::{Line, Tone, Ui};

/// List a pool's revisions or its last runs, or show one revision
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # List the revisions
  mcmctl history workers

  # Show revision 3's template, and how it differs from the current one
  mcmctl history workers --revision 3

  # See who ran what last night, and how it ended
  mcmctl history workers --runs")]
pub struct Args {
    /// mcd/NAME, mcs/NAME or NAME
    #[arg(add = ArgValueCandidates::new(candidates::pools))]
    pool: PoolName,
    /// The revision to show
    #[arg(long, value_name = "N", value_parser = parse_unsigned, add = ArgValueCandidates::new(candidates::revisions))]
    revision: Option<u64>,
    /// List the last ten runs: when, who, what was asked, and how each ended
    #[arg(long, conflicts_with = "revision")]
    runs: bool,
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
    pub async fn run(&self, output: Option<Format>, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let pools = locate::load_pools(session).await?;
        let id = locate::resolve(&pools.snapshot(), &session.namespace, &self.pool)?;
        if self.runs {
            let found = inspect::runs(session, &pools, &id).await?;
            let none = || vec![Line::plain(format!("no run of mcmctl is recorded for {id}"))];
            print(ui, output, &json!({"runs": found}), || if found.is_empty() { none() } else { runs::list(&found) });
            return Ok(Exit::Done);
        }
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
