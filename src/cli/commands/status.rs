//! `mcmctl status`.

use std::time::Duration;

use clap::ArgGroup;
use clap_complete::ArgValueCandidates;
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;

use crate::cli::completion::candidates;
use crate::cli::flags::namespaces::Namespaces;
use crate::cli::output::{Format, print};
use crate::driver::inspect::Status;
use crate::driver::inspect::selection::{self, Selection, Subject};
use crate::driver::inspect::watch::{self, Watched};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::event::{Event, Outcome, Report};
use crate::model::pool::PoolId;
use crate::model::problem::{Exit, Problem};
use crate::model::values::{Selector, duration};
use crate::report::{Line, Ui, tables};

/// Each may have to list a shoot's Nodes and Pods.
const NAMESPACES_AT_ONCE: usize = 8;

/// Show a pool's sets and machines, who drives it, and what it is waiting for
///
/// It needs only read rights, and works on the controller's rollouts too. With --watch it exits 0 when every rollout
/// is done, 3 on a timeout, 5 when one is paused or abandoned, and 7 when one has stopped for its window.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Why is this pool stuck?
  mcmctl status workers

  # Which pool is this Node in, and how is it?
  mcmctl status node/ip-10-250-3-17

  # In a pipeline, in place of `kubectl rollout status`, for all zones of a worker pool
  mcmctl status -l worker.gardener.cloud/pool=cpu --watch --timeout 1h")]
#[command(group = ArgGroup::new("which").args(["all_namespaces", "namespaces", "exclude_namespaces"]).required(true).multiple(true))]
pub struct Args {
    /// mcd/NAME, mcs/NAME or NAME; or node/NAME or mc/NAME, for the pool of that machine
    #[arg(id = "names", value_name = "POOL", group = "which", conflicts_with_all = ["selector", "all"])]
    #[arg(add = ArgValueCandidates::new(candidates::pools_or_named_kind))]
    subjects: Vec<Subject>,
    /// The pools whose labels match, such as zone=a,tier!=gpu
    #[arg(short = 'l', long, value_name = "SELECTOR", group = "which", conflicts_with = "all")]
    selector: Option<Selector>,
    /// Every pool of the namespace
    #[arg(long, group = "which")]
    all: bool,
    #[command(flatten)]
    namespaces: Namespaces,
    /// Follow the rollouts until they are done
    #[arg(short, long)]
    watch: bool,
    /// How long to watch; any value but 0 implies --watch
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

/// What was found out about the pools of one namespace.
#[derive(Default)]
struct Findings {
    statuses: Vec<Status>,
    /// How each watch ended.
    endings: Vec<(PoolId, Outcome)>,
    /// Why the namespace could not be read.
    error: Option<Exit>,
}

impl Args {
    pub async fn run(&self, output: Option<Format>, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let findings = match self.namespaces.all_namespaces {
            true => self.inspect_everywhere(output, session, ui).await?,
            false => vec![self.inspect(&session.namespace, output, session, ui).await?],
        };
        let endings: Vec<&(PoolId, Outcome)> = findings.iter().flat_map(|found| &found.endings).collect();
        let exits = endings.iter().map(|(_, outcome)| outcome.exit);
        let exit = exits.chain(findings.iter().filter_map(|found| found.error)).find(|exit| *exit != Exit::Done);
        let exit = exit.unwrap_or(Exit::Done);
        if endings.len() > 1 {
            let results = endings.iter().map(|(id, outcome)| (id, Some((outcome.verdict, outcome.exit))));
            session.reporter.event(None, Event::summary(exit, self.namespaces.all_namespaces, results));
        }
        let statuses: Vec<&Status> = findings.iter().flat_map(|found| &found.statuses).collect();
        match (output, statuses.as_slice()) {
            (None, _) => print_for_people(&statuses, session, ui),
            (_, [only]) if self.subjects.len() == 1 => print(ui, output, only, Vec::new),
            _ => print(ui, output, &json!({"items": statuses}), Vec::new),
        }
        Ok(exit)
    }

    fn limit(&self) -> Option<Duration> {
        self.timeout.filter(|limit| !limit.is_zero())
    }

    fn watches(&self) -> bool {
        self.watch || self.limit().is_some()
    }

    /// A namespace that cannot be read is reported, and holds up no other.
    async fn inspect_everywhere(
        &self,
        output: Option<Format>,
        session: &Session,
        ui: &Ui,
    ) -> Result<Vec<Findings>, Problem> {
        let namespaces =
            selection::namespaces(session, &self.namespaces.choice(), &self.selector.clone().unwrap_or_default())
                .await?;
        ui.console.span_namespaces();
        let inspect = async |namespace: &String| {
            self.inspect(namespace, output, session, ui).await.unwrap_or_else(|problem| {
                let error = Some(problem.exit);
                let report = Report::new(Outcome::not_begun(problem), None, None);
                session.reporter.namespace_event(namespace, Event::Result(Box::new(report)));
                Findings { error, ..Findings::default() }
            })
        };
        let at_once = if self.watches() { namespaces.len() } else { NAMESPACES_AT_ONCE };
        Ok(stream::iter(&namespaces).map(inspect).buffered(at_once).collect().await)
    }

    async fn inspect(
        &self,
        namespace: &str,
        output: Option<Format>,
        session: &Session,
        ui: &Ui,
    ) -> Result<Findings, Problem> {
        let session = &session.in_namespace(namespace).await?;
        let mut selection = match self.subjects.as_slice() {
            [] => Selection::matching(session, &self.selector.clone().unwrap_or_default()).await?,
            subjects => Selection::named(session, subjects).await?,
        };
        if selection.ids.is_empty() {
            return Err(locate::none_matches(Some(namespace), self.selector.as_ref()));
        }
        let mut findings = Findings::default();
        if self.watches() {
            // Other namespaces bring pools of their own.
            ui.expect_pools(selection.ids.len() + usize::from(self.namespaces.all_namespaces));
            findings.endings = self.watch_to_the_end(&mut selection).await;
        }
        if !self.watches() || output.is_some() {
            findings.statuses = selection.statuses().await?;
        }
        Ok(findings)
    }

    /// Leaves the selection with the names that its pools have by then.
    async fn watch_to_the_end(&self, Selection { observer, ids, .. }: &mut Selection) -> Vec<(PoolId, Outcome)> {
        observer.follow(true);
        let watch = async |id: &mut PoolId| {
            let Watched { outcome, id: last } = watch::until(observer, id, self.limit(), watch::rollout_ended).await;
            observer.session.report(Some(id), Event::Result(Box::new(Report::new(outcome.clone(), None, None))));
            (std::mem::replace(id, last), outcome)
        };
        join_all(ids.iter_mut().map(watch)).await
    }
}

fn print_for_people(statuses: &[&Status], session: &Session, ui: &Ui) {
    for (index, status) in statuses.iter().enumerate() {
        let gap = (index > 0).then(|| Line::plain(""));
        let lines = tables::status(status, ui.console.terminal_width(), session.control.now());
        let print = || gap.iter().chain(&lines).for_each(|line| ui.console.out(line));
        if ui.console.spans_namespaces() { ui.console.in_namespace(&status.summary.namespace, print) } else { print() }
    }
}
