//! SIGINT, SIGTERM and SIGHUP.

use std::cell::Cell;
use std::rc::Rc;

use nix::sys::signal::{SigHandler, Signal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::cluster::Task;

#[derive(Clone, Default)]
pub struct Signals {
    received: watch::Sender<Received>,
    /// How many pools need an orderly stop.
    guards: Rc<Cell<u32>>,
}

#[derive(Default)]
struct Received {
    first: Option<u8>,
    /// How often Ctrl-C has been pressed.
    interrupts: u8,
}

/// While one of these lives, a signal asks for an orderly stop and does not end the command.
pub struct Guard(Rc<Cell<u32>>);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl Signals {
    /// Takes the process's signals, for as long as the tasks are kept.
    pub fn listen(&self) -> std::io::Result<Vec<Task>> {
        // SAFETY: ignoring a signal installs no handler, and the disposition that is returned is only compared.
        let hangup = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) }?;
        let under_nohup = matches!(hangup, SigHandler::SigIgn);
        let taken = [Signal::SIGINT, Signal::SIGTERM].into_iter().chain((!under_nohup).then_some(Signal::SIGHUP));
        let listen = |number: Signal| {
            let (mut stream, signals) = (signal(SignalKind::from_raw(number as i32))?, self.clone());
            Ok(Task::spawn(async move {
                while stream.recv().await.is_some() {
                    signals.raise(number as u8);
                }
            }))
        };
        taken.map(listen).collect()
    }

    pub fn raise(&self, number: u8) {
        self.received.send_modify(|received| {
            received.first.get_or_insert(number);
            if number == Signal::SIGINT as u8 {
                received.interrupts = received.interrupts.saturating_add(1);
            }
        });
    }

    pub fn first(&self) -> Option<u8> {
        self.received.borrow().first
    }

    pub async fn wait(&self) -> u8 {
        self.wait_for(|received| received.first.is_some()).await
    }

    /// The same signals, for a part of the command that [`Self::fatal`] may end apart from the rest.
    pub fn with_own_guards(&self) -> Self {
        Self { received: self.received.clone(), guards: Rc::default() }
    }

    pub fn guard(&self) -> Guard {
        self.guards.set(self.guards.get() + 1);
        Guard(self.guards.clone())
    }

    /// Returns when the command should end at once: nothing is held, or Ctrl-C has been pressed twice.
    pub async fn fatal(&self) -> u8 {
        let first = self.wait().await;
        if self.guards.get() == 0 {
            return first;
        }
        // A closing terminal or a CI runner sends several signals in a row, and those must not cut the stop short.
        self.wait_for(|received| received.interrupts > 1).await
    }

    /// Returns the first signal, once the condition holds.
    async fn wait_for(&self, condition: impl Fn(&Received) -> bool) -> u8 {
        self.received.subscribe().wait_for(condition).await.ok().and_then(|received| received.first).unwrap_or(0)
    }
}
