//! Standard output and standard error.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use console::Style;
use indicatif::{MultiProgress, ProgressDrawTarget};
use serde_json::Value;

use super::invocation::Invocation;
use super::line::{Line, Tone};
use super::outlet::Outlet;
use super::screen::Screen;
use super::stamps::{Stamps, stamped};
use crate::manifest::yaml;
use crate::model::values::Time;
use crate::model::values::text::{inert, inert_json};

/// How far a reader may fall behind before lines of progress are left out.
const BACKLOG_LIMIT_BYTES: usize = 4 * 1024 * 1024;
const FRAMES_PER_SECOND: u8 = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

pub struct Console {
    invocation: RefCell<Invocation>,
    live: Option<MultiProgress>,
    sink: Sink,
    stamps: Option<Stamps>,
    /// How many lines of progress were left out because their reader was too far behind.
    left_out: Arc<AtomicU64>,
}

/// Standard output and standard error, in that order.
enum Sink {
    Streams([Outlet; 2]),
    /// Writers that never block, and so need no threads.
    Direct(RefCell<[Box<dyn Write>; 2]>),
}

impl Console {
    pub fn new(invocation: Invocation) -> io::Result<Self> {
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let err = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let capable = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let is_terminal = capable && out.is_terminal() && err.is_terminal();
        let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
        // Streams that lead to the same place share a queue, which keeps their lines in order.
        let is_one_place = is_terminal || identity(&out)? == identity(&err)?;
        let out = Outlet::new(out);
        let err = if is_one_place { out.clone() } else { Outlet::new(err) };
        let live = is_terminal.then(|| {
            let screen = Box::new(Screen::new(err.clone()));
            MultiProgress::with_draw_target(ProgressDrawTarget::term_like_with_hz(screen, FRAMES_PER_SECOND))
        });
        Ok(Self { live, ..Self::writing_to([out, err], invocation) })
    }

    pub fn writing_to(outlets: [Outlet; 2], invocation: Invocation) -> Self {
        Self {
            invocation: invocation.into(),
            live: None,
            sink: Sink::Streams(outlets),
            stamps: None,
            left_out: Arc::default(),
        }
    }

    /// A console that hands plain text straight to two writers, which must neither block nor fail.
    pub fn direct(out: impl Write + 'static, err: impl Write + 'static) -> Self {
        let invocation = Invocation::bare("mcmctl").into();
        let sink = Sink::Direct(RefCell::new([Box::new(out), Box::new(err)]));
        Self { invocation, live: None, sink, stamps: None, left_out: Arc::default() }
    }

    /// Puts the time in front of the lines of events, and of all that goes to standard error.
    pub fn with_timestamps(self) -> Self {
        Self { stamps: Some(Stamps::new()), ..self }
    }

    /// Tells the timestamps what the cluster's clock says.
    pub(in crate::report) fn set_time(&self, now: Time) {
        self.stamps.iter().for_each(|stamps| stamps.set(now));
    }

    pub(in crate::report) fn live(&self) -> Option<MultiProgress> {
        self.live.clone()
    }

    /// Has suggested commands name this namespace, which the context does not bring.
    pub fn suggest_namespace(&self, namespace: &str) {
        self.invocation.borrow_mut().namespace = Some(namespace.to_owned());
    }

    pub fn ask_for_node_cluster(&self) {
        self.invocation.borrow_mut().lacks_node_cluster = true;
    }

    pub fn set_default_namespace(&self, namespace: &str) {
        namespace.clone_into(&mut self.invocation.borrow_mut().default_namespace);
    }

    /// From now on, events say which namespace they are about. In a document, the suggestions within an object are
    /// for the namespace in its field `namespace`.
    pub fn span_namespaces(&self) {
        self.invocation.borrow_mut().spans_namespaces = true;
    }

    pub fn spans_namespaces(&self) -> bool {
        self.invocation.borrow().spans_namespaces
    }

    /// Has the commands that `print` suggests name this namespace and its target cluster.
    pub fn in_namespace(&self, namespace: &str, print: impl FnOnce()) {
        let narrowed = self.invocation.borrow().in_namespace(namespace);
        let whole = self.invocation.replace(narrowed);
        print();
        self.invocation.replace(whole);
    }

    pub fn out(&self, line: &Line) {
        self.write(Stream::Out, &self.styled(line, Style::new().for_stdout()));
    }

    /// A line on standard output that tells of a moment, and is not part of a table or a document.
    pub fn out_stamped(&self, line: &Line) {
        self.write(Stream::Out, &stamped(self.stamps.as_ref(), self.styled(line, Style::new().for_stdout())));
    }

    pub fn err(&self, line: &Line) {
        self.write(Stream::Err, &stamped(self.stamps.as_ref(), self.styled(line, Style::new().for_stderr())));
    }

    pub fn json_line(&self, document: Value) {
        self.write(Stream::Out, &inert_json(&self.completed(document).to_string()));
    }

    pub fn json_indented(&self, document: Value) {
        self.write(Stream::Out, &inert_json(&format!("{:#}", self.completed(document))));
    }

    pub fn yaml(&self, document: Value) {
        self.verbatim(&yaml::print(&self.completed(document)));
    }

    /// Text that is inert already, such as a completion script.
    pub fn verbatim(&self, text: &str) {
        self.write(Stream::Out, text.strip_suffix('\n').unwrap_or(text));
    }

    /// Whether to print a line of progress. A run can print any number of those, so they are left out and counted
    /// while the reader is far behind. Results are always printed.
    pub fn admits_progress(&self, stream: Stream) -> bool {
        admit_or_count(self.backlog_bytes(stream), &self.left_out)
    }

    /// Standard error for the log, which any thread may write to. A console that prints nothing has none.
    pub fn log_stream(&self) -> Option<LogStream> {
        let outlet = self.outlet(Stream::Err)?.clone();
        Some(LogStream {
            outlet,
            live: self.live.clone(),
            stamps: self.stamps.clone(),
            left_out: self.left_out.clone(),
        })
    }

    pub fn backlog_bytes(&self, stream: Stream) -> usize {
        self.outlet(stream).map_or(0, Outlet::backlog_bytes)
    }

    /// A function that blocks until the readers have taken all that is printed so far. It can go to another thread.
    pub fn waiter(&self) -> impl FnOnce() + Send + 'static {
        let outlets = [Stream::Out, Stream::Err].map(|stream| self.outlet(stream).cloned());
        move || {
            for outlet in outlets.iter().flatten() {
                outlet.drain(Duration::MAX);
            }
        }
    }

    /// Waits for a stream's reader for as long as `patience`. Says why if text was lost, unless the reader has closed
    /// the pipe and so wants no more.
    pub fn flush(&self, stream: Stream, patience: Duration) -> io::Result<()> {
        let Some(outlet) = self.outlet(stream) else { return Ok(()) };
        if !outlet.drain(patience) {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "its reader is not keeping up"));
        }
        outlet.take_failure().filter(|error| error.kind() != io::ErrorKind::BrokenPipe).map_or(Ok(()), Err)
    }

    /// Whether standard output has lost text, as it does once its reader has closed the pipe.
    pub fn has_lost_output(&self) -> bool {
        self.outlet(Stream::Out).is_some_and(Outlet::has_failed)
    }

    /// How many columns standard output has, if it is a terminal.
    pub fn terminal_width(&self) -> Option<usize> {
        self.outlet(Stream::Out)?;
        let terminal = console::Term::stdout();
        terminal.is_term().then(|| terminal.size().1.into())
    }

    pub fn lines_left_out(&self) -> u64 {
        self.left_out.load(Ordering::Relaxed)
    }

    fn outlet(&self, stream: Stream) -> Option<&Outlet> {
        match &self.sink {
            Sink::Streams(outlets) => Some(&outlets[stream as usize]),
            Sink::Direct(_) => None,
        }
    }

    fn completed(&self, mut document: Value) -> Value {
        self.invocation.borrow().complete_document(&mut document);
        document
    }

    fn styled(&self, line: &Line, style: Style) -> String {
        let text = inert(&self.invocation.borrow().complete(&line.text));
        let style = if matches!(self.sink, Sink::Direct(_)) { style.force_styling(false) } else { style };
        let (label, style) = match line.tone {
            Tone::Plain | Tone::Detail => return text,
            Tone::Heading => ("", style.bold()),
            Tone::Good | Tone::Added => ("", style.green()),
            Tone::Removed => ("", style.red()),
            Tone::Aside => ("", style.dim()),
            Tone::Warning => ("warning:", style.yellow().bold()),
            Tone::Error => ("error:", style.red().bold()),
            Tone::Hint => ("hint:", style.cyan()),
        };
        if label.is_empty() { style.apply_to(text).to_string() } else { format!("{} {text}", style.apply_to(label)) }
    }

    fn write(&self, stream: Stream, text: &str) {
        let text = format!("{text}\n");
        let write = || match &self.sink {
            Sink::Streams(outlets) => outlets[stream as usize].push(&text),
            Sink::Direct(writers) => drop(writers.borrow_mut()[stream as usize].write_all(text.as_bytes())),
        };
        self.live.as_ref().map_or_else(write, |live| live.suspend(write));
    }
}

fn admit_or_count(backlog_bytes: usize, left_out: &AtomicU64) -> bool {
    let has_room = backlog_bytes < BACKLOG_LIMIT_BYTES;
    if !has_room {
        left_out.fetch_add(1, Ordering::Relaxed);
    }
    has_room
}

/// Treats each write as one line of progress: inert, above the bars, and left out while the reader is far behind.
#[derive(Clone)]
pub struct LogStream {
    outlet: Outlet,
    live: Option<MultiProgress>,
    stamps: Option<Stamps>,
    left_out: Arc<AtomicU64>,
}

impl io::Write for LogStream {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if admit_or_count(self.outlet.backlog_bytes(), &self.left_out) {
            let text = stamped(self.stamps.as_ref(), inert(String::from_utf8_lossy(line).trim_end()));
            let push = || self.outlet.push(&format!("{}\n", Style::new().for_stderr().dim().apply_to(&text)));
            self.live.as_ref().map_or_else(push, |live| live.suspend(push));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
