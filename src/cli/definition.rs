//! The whole command line, as clap parses it.

use clap::{CommandFactory, Parser};

use super::commands::Command;
use super::completion::candidates;
use super::global::Global;
use super::help;
use crate::driver::session::Session;
use crate::model::problem::{Exit, Problem};
use crate::report::{Console, Mode, Ui};

const EXIT_CODES: &str = "Exit codes:
  0  done, nothing to do, or stopped where --stop-after-canary asked
  1  refused, or an error
  2  wrong usage
  3  timed out or failed a gate; the pool is paused. For get --problems: a pool needs someone
  4  failed and was rolled back
  5  someone else paused the pool, or changed its strategy or template
  6  another mcmctl is driving the pool
  7  the rollout has to wait for its next window, or for --while to pass
  129, 130, 143  interrupted by SIGHUP, SIGINT or SIGTERM; the pool is paused

Examples:
  # Watch a simulated rollout; it needs no cluster
  mcmctl --sandbox rolling-update workers --class v2

  # List the pools of a namespace
  mcmctl get -n shoot--dev--web";

/// Replace the machines of Gardener machine-controller-manager pools, within bounds and with a way back
///
/// A POOL is mcd/NAME (a MachineDeployment), mcs/NAME (a MachineSet that no deployment owns), or just NAME when only
/// one of the two kinds has it. A NAME that begins with its namespace can be given without that.
#[derive(Parser)]
#[command(name = "mcmctl", version, after_help = EXIT_CODES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

/// The command line, with its examples in the words by which the program was called.
pub fn definition(program: &'static str) -> clap::Command {
    let reworded = |command: clap::Command| {
        let examples =
            command.get_after_help().map(|text| text.to_string().replace("  mcmctl ", &format!("  {program} ")));
        help::with_brief_form(command.after_help(examples.unwrap_or_default()), program)
    };
    reworded(Cli::command()).mut_subcommands(reworded).bin_name(program)
}

impl Cli {
    /// The command line, with the values to offer for the global flags. The other flags name their own.
    pub(super) fn for_completion() -> clap::Command {
        Self::command().mut_args(candidates::add_to_global_flag)
    }

    pub fn ui(&self, console: Console) -> Ui {
        let console = if self.global.timestamps { console.with_timestamps() } else { console };
        Ui::new(console, self.command.mode(self.global.output), self.global.sandbox.is_some())
    }

    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        let result = self.command.run(&self.global, session, ui).await;
        session.finish_notices().await;
        result
    }

    /// Prints an error, if that is the result.
    pub fn conclude(&self, ui: &Ui, result: Result<Exit, Problem>) -> Exit {
        result.unwrap_or_else(|problem| {
            let exit = problem.exit;
            let pool = self.command.first_pool().filter(|_| self.command.mode(self.global.output) == Mode::Json);
            ui.fail(pool.as_deref(), problem);
            exit
        })
    }
}
