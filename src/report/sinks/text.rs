//! Lines for people. Warnings and errors go to standard error whatever the output format.

use super::sink::{About, Mode, Sink};
use crate::model::event::{Event, Finding};
use crate::model::pool::PoolId;
use crate::report::output::console::Stream;
use crate::report::output::line::{Line, Tone};
use crate::report::{findings, lines};

pub struct Text;

impl Sink for Text {
    fn hear(&self, event: &Event, about: &About) {
        // Gardener's names begin with their namespace.
        let is_in_name = about.pool.is_some_and(|pool| pool.short_name() != pool.name);
        for line in lines::render(event, about) {
            let line = with_namespace(about.namespace.filter(|_| !is_in_name), line);
            let stream = match about.mode {
                mode if line.is_diagnostic() && (mode != Mode::Json || line.tone != Tone::Aside) => Stream::Err,
                Mode::Human => Stream::Out,
                Mode::Aside => Stream::Err,
                Mode::Json | Mode::Names => continue,
            };
            match stream {
                _ if !about.admits(event, stream) => {}
                Stream::Out => about.console.out_stamped(&line),
                Stream::Err => about.console.err(&line),
            }
        }
    }

    /// People get each finding once, however many pools have it.
    fn hear_findings(&self, found: &[(PoolId, Finding)], pool_count: usize, about: &About) {
        for line in findings::render(found, pool_count) {
            about.console.err(&with_namespace(about.namespace, line));
        }
    }
}

/// A hint or a detail belongs to the line above it.
fn with_namespace(namespace: Option<&str>, line: Line) -> Line {
    match namespace.filter(|_| !matches!(line.tone, Tone::Hint | Tone::Detail) && !line.text.is_empty()) {
        Some(namespace) => Line::new(line.tone, format!("[{namespace}] {}", line.text)),
        None => line,
    }
}
