//! `mcmctl get`.

use clap_complete::ArgValueCandidates;
use serde_json::json;

use crate::cli::completion::candidates;
use crate::cli::output::{Format, print};
use crate::driver::inspect;
use crate::driver::session::Session;
use crate::model::pool::id::PoolName;
use crate::model::problem::{Exit, Problem};
use crate::model::values::selector::Selector;
use crate::report::{Line, Tone, Ui, tables};

/// List pools, one row each
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # The pools of every namespace, with their bounds and who drives them
  mcmctl get -A -o wide

  # The zones of one Gardener worker pool
  mcmctl get -l worker.gardener.cloud/pool=cpu")]
pub struct Args {
    /// Only these pools
    #[arg(value_name = "POOL", conflicts_with_all = ["all_namespaces", "selector"])]
    #[arg(add = ArgValueCandidates::new(candidates::pools))]
    names: Vec<PoolName>,
    /// The pools of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The pools whose labels match, such as zone=a,tier!=gpu
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
}

impl Args {
    pub async fn run(&self, output: Option<Format>, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let pools =
            inspect::list(session, self.all_namespaces, &self.selector.clone().unwrap_or_default(), &self.names)
                .await?;
        print(ui, output, &json!({"items": pools}), || match output {
            Some(Format::Name) => pools.iter().map(|pool| Line::plain(pool.id.qualified())).collect(),
            _ if pools.is_empty() => {
                let place = if self.all_namespaces {
                    String::new()
                } else {
                    format!(" in the namespace {}", session.namespace)
                };
                ui.console.err(&Line::new(Tone::Aside, format!("No pools found{place}.")));
                Vec::new()
            }
            _ => tables::pools(&pools, self.all_namespaces, output == Some(Format::Wide), session.control.now()),
        });
        Ok(Exit::Done)
    }
}
