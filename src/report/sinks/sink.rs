//! What all sinks have in common.

use crate::driver::reporter::Progress;
use crate::model::event::{Event, Finding};
use crate::model::pool::PoolId;
use crate::model::values::Time;
use crate::report::output::console::{Console, Stream};

/// How events are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Bars on a terminal, lines in a pipe.
    Human,
    Json,
    /// Only the names of the pools that came out well.
    Names,
    /// A document follows on standard output, so progress keeps to standard error.
    Aside,
}

/// Somewhere that events go. None may block, or fail the run.
pub trait Sink {
    fn hear(&self, event: &Event, about: &About);

    /// What preflight has found in the pools of one namespace, of which it has examined `pool_count`.
    fn hear_findings(&self, findings: &[(PoolId, Finding)], _pool_count: usize, about: &About) {
        for (pool, finding) in findings {
            self.hear(
                &Event::Finding(finding.clone()),
                &About { pool: Some(pool), label: Some(&pool.to_string()), ..*about },
            );
        }
    }

    /// How a pool stands, which is told several times a second on a terminal.
    fn hear_progress(&self, _pool: &PoolId, _progress: &Progress, _about: &About) {}
}

/// What an event is about, and how the command wants it shown.
#[derive(Clone, Copy)]
pub struct About<'a> {
    pub pool: Option<&'a PoolId>,
    /// The pool's name, or what was typed for it if it was never found.
    pub label: Option<&'a str>,
    /// It is there if the run is about several.
    pub namespace: Option<&'a str>,
    pub time: Time,
    pub mode: Mode,
    pub is_simulated: bool,
    pub has_several_pools: bool,
    pub console: &'a Console,
}

impl About<'_> {
    pub fn has_bars(&self) -> bool {
        self.mode != Mode::Json && self.console.live().is_some()
    }

    /// There are only a few results and failures for each pool, so those can wait for a reader however slow it is.
    pub fn admits(&self, event: &Event, stream: Stream) -> bool {
        let is_kept = matches!(
            event,
            Event::Result(_)
                | Event::Summary(_)
                | Event::Finding(_)
                | Event::Window { .. }
                | Event::Check { passed: false, .. }
        );
        is_kept || self.console.admits_progress(stream)
    }
}
