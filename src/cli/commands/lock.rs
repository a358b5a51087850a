//! `mcmctl lock` and `mcmctl unlock`.

use std::time::Duration;

use crate::cli::flags::namespaces::Namespaces;
use crate::cli::flags::pools::Pools;
use crate::cli::flags::writing::DryRun;
use crate::cli::global::Global;
use crate::driver::inspect::selection;
use crate::driver::locate;
use crate::driver::locking::{self, Locking};
use crate::driver::session::Session;
use crate::model::event::Event;
use crate::model::problem::{Exit, Problem};
use crate::model::values::{duration, text};
use crate::report::Ui;

/// Keep rollouts off pools, as during an incident
///
/// While the lock lasts no rollout or drain begins, and a guard keeps the pool's update back. Scaling and going back
/// ignore it. It replaces any earlier lock.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Keep tonight's patch run off a shoot
  mcmctl lock --all -n shoot--prod--web --reason INC-4711 --for 24h")]
pub struct LockArgs {
    /// Why, for whoever meets the lock
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
    /// How long it lasts [default: until unlock]
    #[arg(long = "for", value_name = "DURATION", value_parser = span)]
    span: Option<Duration>,
    #[command(flatten)]
    pub which: Which,
}

/// Lift the lock of pools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Let rollouts begin again
  mcmctl unlock --all -n shoot--prod--web")]
pub struct UnlockArgs {
    #[command(flatten)]
    pub which: Which,
}

#[derive(clap::Args)]
pub struct Which {
    #[command(flatten)]
    pub pools: Pools,
    #[command(flatten)]
    pub namespaces: Namespaces,
    #[command(flatten)]
    pub dry_run: DryRun,
}

fn reason(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err("it is empty".to_owned()) } else { text::check_note(text) }
}

fn span(text: &str) -> Result<Duration, String> {
    let span = duration::parse(text)?;
    if span.is_zero() {
        Err("such a lock would be over at once; leave --for out for one that lasts".to_owned())
    } else {
        Ok(span)
    }
}

impl LockArgs {
    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        self.which.change(session, ui, Some(&Locking { reason: self.reason.clone(), span: self.span })).await
    }
}

impl Which {
    pub fn check_usage(&self, global: &Global) -> Result<(), Problem> {
        self.namespaces.check_usage_for_writing(global, self.pools.by_labels())?;
        self.pools.require()
    }

    pub async fn change(&self, session: &Session, ui: &Ui, locking: Option<&Locking>) -> Result<Exit, Problem> {
        let spans_namespaces = self.namespaces.all_namespaces;
        let mut namespaces = vec![session.namespace.clone()];
        if spans_namespaces {
            let selector = self.pools.selector.clone().unwrap_or_default();
            namespaces = selection::namespaces(session, &self.namespaces.choice(), &selector).await?;
            ui.console.span_namespaces();
        }
        let (mut ids, mut results) = (Vec::new(), Vec::new());
        for namespace in namespaces {
            let session = &Session { namespace, ..session.clone() };
            let pools = locate::load_pools(session).await?;
            let chosen = self.pools.resolve(&pools.snapshot(), &session.namespace)?;
            ui.expect_pools(ids.len() + chosen.len());
            results.extend(locking::run(session, &pools, &chosen, locking, self.dry_run.is_on()).await);
            ids.extend(chosen);
        }
        let exit = results.iter().map(|(_, exit)| *exit).find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done);
        if ids.len() > 1 {
            session
                .reporter
                .event(None, Event::summary(exit, spans_namespaces, ids.iter().zip(results.into_iter().map(Some))));
        }
        Ok(exit)
    }
}
