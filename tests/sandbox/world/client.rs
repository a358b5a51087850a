//! Runs whole command lines against a world, each as a process of its own would.

use std::rc::Rc;
use std::time::Duration;

use clap::Parser;
use mcmctl::testkit::cli::connect::session_on;
use mcmctl::testkit::cli::definition::Cli;
use mcmctl::testkit::cluster::task::Task;
use mcmctl::testkit::driver::session::Session;
use mcmctl::testkit::driver::signals::Signals;
use mcmctl::testkit::report::Console;
use mcmctl::testkit::sandbox::fleet::NAMESPACE;
use tokio::time::{sleep, timeout};

use super::checks::TestChecker;
use super::network::{Faulty, Weather};
use super::output::{Capture, Run};
use super::shoot_access::ShootAccess;
use super::{World, secs};

pub struct Client {
    pub network: Rc<Faulty>,
    pub signals: Signals,
    work: Task<Run>,
}

impl Client {
    pub async fn end(mut self) -> Run {
        self.work.join().await
    }

    /// Waits for the end, but no longer than this.
    pub async fn end_within(&mut self, limit: Duration) -> Option<Run> {
        timeout(limit, self.work.join()).await.ok()
    }

    pub async fn interrupt(self) -> Run {
        self.signals.raise(2);
        self.end().await
    }

    /// SIGTERM, as when a Pod is replaced.
    pub async fn terminate(self) -> Run {
        self.signals.raise(15);
        self.end().await
    }

    /// `kill -9`.
    pub fn kill(self) {}
}

/// Words are split at spaces. Within a word that is not a path, `_` stands for a space.
fn parse(command: &str) -> Cli {
    let with_spaces = |word: &str| if word.contains('/') { word.to_owned() } else { word.replace('_', " ") };
    let words = std::iter::once("mcmctl").chain(command.split(' '));
    Cli::try_parse_from(words.map(with_spaces)).unwrap()
}

impl World {
    pub fn start_in(self: &Rc<Self>, weather: Weather, command: &str) -> Client {
        let world = self.clone();
        let mut network = Faulty::new(&self.sandbox, weather, move |request| world.write(request));
        network.probes_fail = self.probes_fail.clone();
        let network = Rc::new(network);
        network.has_nodes.set(!self.nodes_are_elsewhere.get());
        let cli = parse(command);
        let shoot =
            cli.global.target_context.clone().map(|context| Rc::new(ShootAccess { world: self.clone(), context }) as _);
        let (out, err) = (Capture::default(), Capture::default());
        let ui = Rc::new(cli.ui(Console::direct(out.clone(), err.clone())));
        self.clients.set(self.clients.get() + 1);
        let session = Session {
            simulated: self.is_simulated.get(),
            targets: self.targets.borrow().clone().or(shoot),
            checker: Some(Rc::new(TestChecker(self.sandbox.clone()))),
            ..session_on(network.clone(), NAMESPACE, &ui, self.clients.get())
        };
        let (signals, crash) = (session.signals.clone(), network.clone());
        let work = Task::spawn(async move {
            let code = tokio::select! {
                biased;
                () = crash.crashed.notified() => None,
                result = cli.run(&session, &ui) => Some(cli.conclude(&ui, result).code()),
                signal = session.signals.fatal() => Some(128 + signal),
                () = sleep(secs(30 * 86_400)) => panic!("the command did not end"),
            };
            Run { code, out: out.text(), err: err.text() }
        });
        Client { network, signals, work }
    }

    pub fn start(self: &Rc<Self>, command: &str) -> Client {
        self.start_in(Weather::default(), command)
    }

    pub async fn run(self: &Rc<Self>, command: &str) -> Run {
        self.start(command).end().await
    }

    /// Runs a command that must not write.
    pub async fn run_idle(self: &Rc<Self>, command: &str) -> Run {
        let before = self.writes.borrow().len();
        let run = self.run(command).await;
        assert_eq!(self.writes.borrow()[before..], [], "`{command}` wrote");
        run
    }

    /// Starts a rollout to `v2`, and returns when that many of its machines are running.
    pub async fn midway(self: &Rc<Self>, flags: &str, updated: usize) -> Client {
        let client = self.start(format!("rolling-update pool --class v2 {flags}").trim_end());
        self.until(|| self.running("v2") >= updated).await;
        client
    }
}
