//! `mcmctl get`.

use std::time::Duration;

use clap_complete::ArgValueCandidates;
use serde_json::json;
use tokio::time::sleep;

use crate::cli::completion::candidates;
use crate::cli::flags::namespaces::Namespaces;
use crate::cli::output::{Format, print};
use crate::driver::inspect;
use crate::driver::inspect::rows::{self, Follower, Query, Row};
use crate::driver::session::Session;
use crate::model::pool::PoolName;
use crate::model::problem::{Exit, Problem, counted};
use crate::model::values::Selector;
use crate::report::tables::pools::{Layout, PoolTable};
use crate::report::{Line, Stream, Tone, Ui};

/// In a pipe the sandbox's time runs as fast as it can, so a watch of it has to end by itself.
const SIMULATED_WATCH: Duration = Duration::from_secs(3600);

/// List pools, one row each
///
/// REASON says why a pool is not at rest, and FOR how long that has been so. UNHEALTHY counts the machines that have
/// failed or are ill, and OLDEST is the age of the oldest machine.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # The morning check: which pools of the seed need someone?
  mcmctl get -A --problems

  # The pools of every namespace, with their bounds and who drives them
  mcmctl get -A -o wide

  # Follow the zones of one Gardener worker pool
  mcmctl get -l worker.gardener.cloud/pool=cpu -w")]
pub struct Args {
    /// Only these pools
    #[arg(value_name = "POOL", conflicts_with = "selector")]
    #[arg(add = ArgValueCandidates::new(candidates::pools))]
    names: Vec<PoolName>,
    #[command(flatten)]
    namespaces: Namespaces,
    /// The pools whose labels match, such as zone=a,tier!=gpu
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Only the pools that need someone; exits 3 if there are any
    #[arg(long)]
    problems: bool,
    /// Print a pool's row again whenever it changes, until interrupted
    #[arg(short, long)]
    watch: bool,
}

impl Args {
    pub async fn run(&self, output: Option<Format>, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let query = Query {
            everywhere: self.namespaces.all_namespaces,
            selector: self.selector.clone().unwrap_or_default(),
            names: self.names.clone(),
            problems_only: self.problems,
            namespaces: self.namespaces.choice(),
        };
        let mut table = PoolTable::new(Layout {
            namespaces: self.namespaces.all_namespaces,
            wide: output == Some(Format::Wide),
            grows: self.watch,

            terminal: ui.console.terminal_width(),
        });
        if self.watch {
            // A signal is the usual end of a watch, and no error.
            return tokio::select! {
                biased;
                signal = session.signals.wait() => Ok(Exit::Signal(signal)),
                () = sleep(SIMULATED_WATCH), if session.simulated => Ok(Exit::Done),
                result = self.follow(&query, table, output, session, ui) => result,
            };
        }
        let mut rows = self.wanted(rows::list(session, &query).await?, output, session, ui);
        complete_documents(&mut rows, output, session).await;
        print(ui, output, &json!({"items": rows}), || lines(&rows, &mut table, output, session));
        Ok(if self.problems && !rows.is_empty() { Exit::Failed } else { Exit::Done })
    }

    /// Leaves out the rows that were not asked for, and says what an empty table means.
    fn wanted(&self, mut rows: Vec<Row>, output: Option<Format>, session: &Session, ui: &Ui) -> Vec<Row> {
        let unknown = rows.iter().filter(|row| row.summary.has_unread_lease()).count();
        if self.problems && unknown > 0 {
            let pools = counted(unknown, "pool");
            session.warn(None, format!("cannot read the Leases of {pools}, so a dead run or guard goes unnoticed"));
        }
        let found = rows.len();
        rows.retain(|row| row.health.problem || !self.problems);
        if rows.is_empty() && matches!(output, None | Some(Format::Wide)) {
            let place = if self.namespaces.all_namespaces {
                String::new()
            } else {
                format!(" in the namespace {}", session.namespace)
            };
            let notice = match found {
                0 => format!("No pools found{place}."),
                _ => format!("No problems found in {}{place}.", counted(found, "pool")),
            };
            ui.console.err(&Line::new(Tone::Aside, notice));
        }
        rows
    }

    async fn follow(
        &self,
        query: &Query,
        mut table: PoolTable,
        output: Option<Format>,
        session: &Session,
        ui: &Ui,
    ) -> Result<Exit, Problem> {
        let (mut follower, first) = Follower::start(session, query).await?;
        let mut rows = self.wanted(first, output, session, ui);
        while !ui.console.has_lost_output() {
            rows.retain(|_| ui.console.admits_progress(Stream::Out));
            complete_documents(&mut rows, output, session).await;
            match output {
                Some(Format::Json) => rows.iter().for_each(|row| ui.console.json_line(json!(row))),
                Some(Format::Yaml) => rows.iter().for_each(|row| {
                    ui.console.verbatim("---");
                    ui.console.yaml(json!(row));
                }),
                _ => lines(&rows, &mut table, output, session).iter().for_each(|line| ui.console.out(line)),
            }
            rows = follower.changes().await?;
        }
        Ok(Exit::Done)
    }
}

fn lines(rows: &[Row], table: &mut PoolTable, output: Option<Format>, session: &Session) -> Vec<Line> {
    match output {
        Some(Format::Name) => rows.iter().map(|row| Line::plain(row.summary.id.qualified())).collect(),
        _ => table.add(rows, session.control.now()),
    }
}

/// Each pool's last run takes a request, so it is read only where it is shown.
async fn complete_documents(rows: &mut [Row], output: Option<Format>, session: &Session) {
    if matches!(output, Some(Format::Json | Format::Yaml)) {
        inspect::add_last_runs(session, rows.iter_mut().map(|row| &mut row.summary)).await;
    }
}
