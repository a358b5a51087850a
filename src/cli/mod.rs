//! The command line: parsing, connecting, and the exit code.

mod commands;
mod complete;
pub mod connect;
mod flags;
mod global;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::commands::Command;
use self::global::Global;
use crate::driver::Session;
use crate::driver::signals::Signals;
use crate::model::problem::{Exit, Problem};
use crate::report::{Console, Mode, Ui};

const EXIT_CODES: &str = "Exit codes:
  0  done, nothing to do, or stopped where --stop-after-canary asked
  1  refused, or an error
  2  wrong usage
  3  timed out or failed a gate; the pool is paused
  4  failed and was rolled back
  5  someone else paused the pool, or changed its strategy or template
  6  another mcmctl is driving the pool
  129, 130, 143  interrupted by SIGHUP, SIGINT or SIGTERM; the pool is paused

Examples:
  # Watch a simulated rollout; it needs no cluster
  mcmctl --sandbox rolling-update workers --class v2

  # List the pools of a namespace
  mcmctl get -n shoot--dev--web";

/// Replace the machines of Gardener machine-controller-manager pools, within bounds and with a way back
///
/// A POOL is mcd/NAME (a MachineDeployment), mcs/NAME (a MachineSet that no deployment owns), or just NAME when only
/// one of the two kinds has it.
#[derive(Parser)]
#[command(name = "mcmctl", version, after_help = EXIT_CODES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

pub fn main() -> Exit {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let called = arguments.first().and_then(|path| Path::new(path).file_stem()).unwrap_or_default().to_owned();
    if complete::answer_if_asked(&called, &arguments) {
        return Exit::Done;
    }
    let program = if called == "kubectl-mcm" { "kubectl mcm" } else { "mcmctl" };
    global::accept_kubectl_verbosity(&mut arguments);
    let cli =
        match definition(program).try_get_matches_from(arguments).and_then(|matches| Cli::from_arg_matches(&matches)) {
            Ok(cli) => cli,
            Err(error) => {
                error.print().ok();
                return if error.use_stderr() { Exit::Usage } else { Exit::Done };
            }
        };
    let ui = Rc::new(cli.ui(Console::new(cli.global.invocation(program))));
    let result = cli.command.check_usage(&cli.global).and_then(|()| match cli.command.run_offline(&cli.global, &ui) {
        Some(result) => result,
        None => run_connected(&cli, &ui).map_err(Problem::from),
    });
    cli.conclude(&ui, result)
}

/// The command line, with its examples in the words by which the program was called.
fn definition(program: &'static str) -> clap::Command {
    let reworded = |command: clap::Command| {
        let examples =
            command.get_after_help().map(|text| text.to_string().replace("  mcmctl ", &format!("  {program} ")));
        command.after_help(examples.unwrap_or_default())
    };
    reworded(Cli::command()).mut_subcommands(reworded).bin_name(program)
}

fn run_connected(cli: &Cli, ui: &Rc<Ui>) -> anyhow::Result<Exit> {
    let work = async {
        let signals = Signals::default();
        let _listeners = signals.listen()?;
        let command = async {
            let connection = connect::open(&cli.global, ui, signals.clone()).await?;
            connection.bounded(cli.run(&connection.session, ui)).await
        };
        tokio::select! {
            biased;
            result = command => Ok(result?),
            signal = signals.fatal() => Err(Problem::interrupted(signal).into()),
        }
    };
    let simulated = cli.global.sandbox.is_some();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(simulated).build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    // An exec plugin or a dry run may still be at work on another thread.
    runtime.shutdown_background();
    result
}

impl Cli {
    pub fn ui(&self, console: Console) -> Ui {
        Ui::new(console, self.command.mode(self.global.output), self.global.sandbox.is_some())
    }

    pub async fn run(&self, session: &Session, ui: &Ui) -> Result<Exit, Problem> {
        self.command.run(&self.global, session, ui).await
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
