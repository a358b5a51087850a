//! One call of the program, from its arguments to its exit code.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use clap::FromArgMatches;

use super::definition::{Cli, definition};
use super::{completion, connect, global, usage};
use crate::driver::signals::Signals;
use crate::model::problem::{Exit, Problem};
use crate::report::{Console, Line, Stream, Tone, Ui};

/// After a signal, how long the reader of each stream has to take the rest of the output.
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(2);

pub fn main() -> Exit {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let called = arguments.first().and_then(|path| Path::new(path).file_stem()).unwrap_or_default().to_owned();
    if completion::shell::answer_if_asked(&called, &arguments, Cli::for_completion) {
        return Exit::Done;
    }
    let program = if called == "kubectl-mcm" { "kubectl mcm" } else { "mcmctl" };
    global::accept_kubectl_verbosity(&mut arguments);
    let cli = match definition(program)
        .try_get_matches_from(&arguments)
        .and_then(|matches| Cli::from_arg_matches(&matches))
    {
        Ok(cli) => cli,
        Err(error) => return usage::report(error, &arguments),
    };
    let ui = match Console::new(cli.global.invocation(program, &arguments)) {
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

fn run_connected(cli: &Cli, ui: &Rc<Ui>) -> anyhow::Result<Ending> {
    let work = async {
        let signals = Signals::default();
        let _listeners = signals.listen()?;
        let command = async {
            let connection = connect::open(&cli.global, ui, signals.clone()).await?;
            connection.bounded(ui, cli.run(&connection.session, ui)).await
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
