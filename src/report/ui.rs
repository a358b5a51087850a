//! Sends each event to where the mode wants it: the bars, a line on either stream, or JSON.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::bars::Bars;
use super::output::console::{Console, Stream};
use super::output::line::{Line, Tone};
use super::{findings, lines};
use crate::driver::session::{Progress, Reporter};
use crate::model::event::{Event, Finding, Outcome, Report};
use crate::model::pool::id::PoolId;
use crate::model::problem::Problem;
use crate::model::values::time::Time;

/// How long a pipe goes without a line about a pool.
const QUIET_LIMIT: Duration = Duration::from_secs(50);
/// The bars are not redrawn while the terminal has this much left to show.
const STALLED_TERMINAL_BYTES: usize = 16 * 1024;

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

pub struct Ui {
    pub console: Console,
    mode: Mode,
    simulated: bool,
    bars: Option<Bars>,
    has_several_pools: Cell<bool>,
    clock: RefCell<Box<dyn Fn() -> Time>>,
    /// For each pool that has no result yet.
    last_lines: RefCell<BTreeMap<PoolId, LastLine>>,
}

#[derive(Clone, Default)]
struct LastLine {
    printed: Time,
    /// The trouble that the last line of progress named.
    trouble: Option<String>,
    /// What it was waiting for.
    awaited: String,
}

impl Ui {
    pub fn new(console: Console, mode: Mode, simulated: bool) -> Self {
        let bars = console.live().filter(|_| mode != Mode::Json).map(Bars::new);
        let clock: Box<dyn Fn() -> Time> = Box::new(|| std::time::SystemTime::now().into());
        let (has_several_pools, clock) = (Cell::new(false), RefCell::new(clock));
        Self { console, mode, simulated, bars, has_several_pools, clock, last_lines: RefCell::default() }
    }

    /// Events carry the cluster's time.
    pub fn set_clock(&self, clock: impl Fn() -> Time + 'static) {
        self.console.set_time(clock());
        *self.clock.borrow_mut() = Box::new(clock);
    }

    pub fn has_bars(&self) -> bool {
        self.bars.is_some()
    }

    /// With several pools, each gets one bar, and its preview gets a heading.
    pub fn expect_pools(&self, count: usize) {
        self.has_several_pools.set(count > 1);
        self.bars.iter().for_each(|bars| bars.set_compact(count > 1));
    }

    /// Reports an error that ended the command before any pool had a result. `pool` is the pool as it was typed.
    pub fn fail(&self, pool: Option<&str>, problem: Problem) {
        self.bars.iter().for_each(Bars::clear);
        let report = Report::new(Outcome::not_begun(problem), None, None);
        self.show(None, pool.map(str::to_owned), None, &Event::Result(Box::new(report)));
    }

    /// Shows an event of one namespace, and names that if the run is about several.
    fn show_in(&self, namespace: &str, pool: Option<&PoolId>, event: &Event) {
        self.within(namespace, |named| self.show(named, pool.map(PoolId::to_string), pool, event));
    }

    /// `print` gets the namespace if the run is about several, and its suggestions then name it too.
    fn within(&self, namespace: &str, print: impl FnOnce(Option<&str>)) {
        if self.console.spans_namespaces() {
            self.console.in_namespace(namespace, || print(Some(namespace)));
        } else {
            print(None);
        }
    }

    fn print_json(&self, namespace: Option<&str>, label: Option<&str>, event: &Event) {
        let mut object = json!(event);
        object["time"] = json!(self.clock.borrow()().with_millis());
        object["pool"] = json!(label);
        if let Some(namespace) = namespace {
            object["namespace"] = json!(namespace);
        }
        if self.simulated {
            object["simulated"] = json!(true);
        }
        self.console.json_line(object);
    }

    fn show(&self, namespace: Option<&str>, label: Option<String>, pool: Option<&PoolId>, event: &Event) {
        let mode = self.mode;
        let now = self.clock.borrow()();
        self.console.set_time(now);
        // There are only a few of these for each pool, so they can wait for a reader however slow it is.
        let is_kept = matches!(
            event,
            Event::Result(_) | Event::Summary { .. } | Event::Finding(_) | Event::Check { passed: false, .. }
        );
        let admits = |stream| is_kept || self.console.admits_progress(stream);
        if mode == Mode::Json && admits(Stream::Out) {
            self.print_json(namespace, label.as_deref(), event);
        }
        if let (Mode::Names, Some(pool), Event::Result(report)) = (mode, pool, event)
            && report.exit_code == 0
        {
            self.console.out(&Line::plain(pool.qualified()));
        }
        if let (Some(bars), Some(pool)) = (&self.bars, pool) {
            bars.event(pool, event);
        }
        let (headings, is_terminal) = (self.has_several_pools.get(), self.console.terminal_width().is_some());
        let style = lines::Style { simulated: self.simulated, steps: self.bars.is_none(), headings, is_terminal };
        for line in lines::render(label.as_deref(), event, style) {
            let line = lines::with_namespace(namespace, line);
            let stream = match mode {
                _ if line.is_diagnostic() && (mode != Mode::Json || line.tone != Tone::Aside) => Stream::Err,
                Mode::Human => Stream::Out,
                Mode::Aside => Stream::Err,
                Mode::Json | Mode::Names => continue,
            };
            match stream {
                _ if !admits(stream) => {}
                Stream::Out => self.console.out_stamped(&line),
                Stream::Err => self.console.err(&line),
            }
        }
        if let Some(pool) = pool {
            let mut last_lines = self.last_lines.borrow_mut();
            if matches!(event, Event::Result(_)) {
                last_lines.remove(pool);
            } else {
                last_lines.entry(pool.clone()).or_default().printed = now;
            }
        }
    }
}

impl Reporter for Ui {
    fn event(&self, pool: Option<&PoolId>, event: Event) {
        match pool {
            Some(id) => self.show_in(&id.place.namespace, pool, &event),
            None => self.show(None, None, None, &event),
        }
    }

    fn namespace_event(&self, namespace: &str, event: Event) {
        self.show_in(namespace, None, &event);
    }

    /// JSON has each pool's findings. People get each of them once.
    fn findings(&self, found: Vec<(PoolId, Finding)>, pool_count: usize) {
        let Some((first, _)) = found.first() else { return };
        self.console.set_time(self.clock.borrow()());
        self.within(&first.place.namespace, |namespace| {
            for (pool, finding) in found.iter().filter(|_| self.mode == Mode::Json) {
                self.print_json(namespace, Some(&pool.to_string()), &Event::Finding(finding.clone()));
            }
            for line in findings::render(&found, pool_count) {
                self.console.err(&lines::with_namespace(namespace, line));
            }
        });
    }

    fn progress(&self, pool: &PoolId, progress: Progress) {
        if let Some(bars) = &self.bars
            && self.console.backlog_bytes(Stream::Err) < STALLED_TERMINAL_BYTES
        {
            bars.progress(pool, &progress, self.console.spans_namespaces());
        }
        let now = self.clock.borrow()();
        let none_yet = LastLine { printed: now, ..LastLine::default() };
        let last = self.last_lines.borrow_mut().entry(pool.clone()).or_insert(none_yet).clone();
        // The live line is cut to the window, so trouble gets a whole line there too.
        let is_news = progress.trouble.is_some() && progress.trouble != last.trouble;
        let has_been_quiet = self.bars.is_none() && now.since(last.printed) >= QUIET_LIMIT;
        let has_been_said = progress.is_standing_by && progress.awaited == last.awaited;
        if is_news || has_been_quiet && !has_been_said {
            let message = [progress.awaited.clone()].into_iter().chain(progress.drain).collect::<Vec<_>>().join("; ");
            self.event(Some(pool), Event::Waiting { message, counts: progress.counts });
            let line = LastLine { printed: now, trouble: progress.trouble, awaited: progress.awaited };
            self.last_lines.borrow_mut().insert(pool.clone(), line);
        }
    }

    fn ask_for_node_cluster(&self) {
        self.console.ask_for_node_cluster();
    }

    fn heartbeat(&self) -> Duration {
        match (&self.bars, self.simulated) {
            (Some(_), false) => Duration::from_millis(100),
            _ => Duration::from_secs(2),
        }
    }
}
