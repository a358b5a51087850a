//! One output stream, written by a thread of its own so that a reader who stops reading cannot stop a rollout.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The most that one write takes. A pipe keeps a write of this size in one piece.
const PIECE_BYTES: usize = 4096;
/// How long to wait before trying a full pipe again, if whoever made it has made it non-blocking.
const FULL_PIPE_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Outlet(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// What has not been written yet, including the piece that is being written.
    backlog: VecDeque<u8>,
    /// Why text was first lost.
    failure: Option<io::Error>,
}

impl Outlet {
    pub fn new(stream: impl Write + Send + 'static) -> Self {
        let outlet = Self(Arc::default());
        let writer = outlet.clone();
        std::thread::spawn(move || writer.write_forever(stream));
        outlet
    }

    /// Queues the text, and never waits for the reader.
    pub fn push(&self, text: &str) {
        self.state().backlog.extend(text.as_bytes());
        self.0.changed.notify_all();
    }

    pub fn backlog_bytes(&self) -> usize {
        self.state().backlog.len()
    }

    /// Waits until everything is written, for as long as `patience`. Returns whether it is.
    pub fn drain(&self, patience: Duration) -> bool {
        let waited = self.0.changed.wait_timeout_while(self.state(), patience, |state| !state.backlog.is_empty());
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.backlog.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        self.state().failure.is_some()
    }

    pub fn take_failure(&self) -> Option<io::Error> {
        self.state().failure.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_forever(&self, mut stream: impl Write) {
        loop {
            let piece = self.next_piece();
            match stream.write(&piece) {
                Ok(written) => drop(self.state().backlog.drain(..written)),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    std::thread::sleep(FULL_PIPE_PAUSE);
                }
                // Later text is still tried, because a full disk may have room again by then.
                Err(error) => {
                    let mut state = self.state();
                    state.backlog.drain(..piece.len());
                    state.failure.get_or_insert(error);
                }
            }
            self.0.changed.notify_all();
        }
    }

    /// Waits for text. A piece ends with a line where it can, so that other writers to the same pipe split no line.
    fn next_piece(&self) -> Vec<u8> {
        let waited = self.0.changed.wait_while(self.state(), |state| state.backlog.is_empty());
        let state = waited.unwrap_or_else(PoisonError::into_inner);
        let mut piece: Vec<u8> = state.backlog.iter().take(PIECE_BYTES).copied().collect();
        let has_more = state.backlog.len() > piece.len();
        if has_more && let Some(last_newline) = piece.iter().rposition(|byte| *byte == b'\n') {
            piece.truncate(last_newline + 1);
        }
        piece
    }
}
