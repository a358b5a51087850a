//! The command line: parsing, connecting, and the exit code.

mod commands;
mod complete;
pub mod connect;
mod flags;
mod global;
#[cfg(test)]
mod tests;
mod usage;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::commands::Command;
use self::global::Global;
use crate::driver::session::Session;
use crate::driver::signals::Signals;
use crate::model::problem::{Exit, Problem};
use crate::report::{Console, Line, Mode, Stream, Tone, Ui};

/// After a signal, how long the reader of each stream has to take the rest of the output.
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(2);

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
            Err(error) => return usage::report(error),
        };
    let ui = match Console::new(cli.global.invocation(program)) {
        Ok(console) => Rc::new(cli.ui(console)),
        Err(error) => {
            writeln!(std::io::stderr(), "error: cannot open the output streams: {error}").ok();
            return Exit::Error;
        }
    };
    if cli.global.verbose > 1 {
        crate::report::show_decisions(&ui.console);
    }
    let offline_result = match cli.command.check_usage(&cli.global) {
        Ok(()) => cli.command.run_offline(&cli.global, &ui),
        Err(problem) => Some(Err(problem)),
    };
    let ended_with = |result| Ending { exit: cli.conclude(&ui, result), signal: None };
    let ending = match offline_result {
        Some(result) => ended_with(result),
        None => run_connected(&cli, &ui).unwrap_or_else(|error| ended_with(Err(error.into()))),
    };
    deliver_output(&cli, &ui.console, &ending)
}

/// How a command ended, and the first signal that the process got, if any.
struct Ending {
    exit: Exit,
    signal: Option<u8>,
}

/// Waits for the readers to take the rest of the output, tells of any that was lost, and gives the final exit code.
fn deliver_output(cli: &Cli, console: &Console, ending: &Ending) -> Exit {
    let patience = if ending.signal.is_some() { PATIENCE_AFTER_SIGNAL } else { Duration::MAX };
    let mut exit = ending.exit;
    if let Err(error) = console.flush(Stream::Out, patience) {
        let fails = exit == Exit::Done && cli.command.output_is_result();
        let tone = if fails { Tone::Error } else { Tone::Warning };
        console.err(&Line::new(tone, format!("cannot write to standard output: {error}")));
        if fails {
            exit = ending.signal.map_or(Exit::Error, Exit::Signal);
        }
    }
    if let count @ 1.. = console.lines_left_out() {
        let message = format!("{count} lines of progress were left out, because their reader was too far behind");
        console.err(&Line::new(Tone::Warning, message));
    }
    // There is nowhere left to report that standard error has failed.
    console.flush(Stream::Err, patience).ok();
    exit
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

fn run_connected(cli: &Cli, ui: &Rc<Ui>) -> anyhow::Result<Ending> {
    let work = async {
        let signals = Signals::default();
        let _listeners = signals.listen()?;
        let command = async {
            let connection = connect::open(&cli.global, ui, signals.clone()).await?;
            connection.bounded(cli.run(&connection.session, ui)).await
        };
        let result = tokio::select! {
            biased;
            result = command => result,
            signal = signals.fatal() => Err(Problem::interrupted(signal)),
        };
        let exit = cli.conclude(ui, result);
        // A reader such as a pager may take its time. It is waited for here, where signals are still heard.
        tokio::select! {
            _ = tokio::task::spawn_blocking(ui.console.waiter()) => {}
            _ = signals.wait() => {}
        }
        Ok(Ending { exit, signal: signals.first() })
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
