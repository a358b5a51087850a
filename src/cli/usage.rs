//! What clap has to say in place of a parsed command line: help, the version, or what is wrong.

use std::io::{ErrorKind, Write};

use clap::error::{ContextKind, ContextValue};

use crate::model::problem::Exit;
use crate::model::values::text::inert;

pub fn report(error: clap::Error) -> Exit {
    if error.use_stderr() {
        std::io::stderr().write_all(escaped(error).as_bytes()).ok();
        return Exit::Usage;
    }
    match error.print().and_then(|()| std::io::stdout().flush()) {
        Err(failure) if failure.kind() != ErrorKind::BrokenPipe => {
            writeln!(std::io::stderr(), "error: cannot write to standard output: {failure}").ok();
            Exit::Error
        }
        _ => Exit::Done,
    }
}

/// clap quotes a bad argument as it came, and in a pipeline an argument may come from anyone.
fn escaped(mut error: clap::Error) -> String {
    let quoted_text = |(kind, value): (ContextKind, &ContextValue)| match value {
        ContextValue::String(text) if text.contains(char::is_control) => Some((kind, text.escape_debug().to_string())),
        _ => None,
    };
    let replacements: Vec<(ContextKind, String)> = error.context().filter_map(quoted_text).collect();
    for (kind, text) in replacements {
        error.insert(kind, ContextValue::String(text));
    }
    // Tips and the causes that our own parsers give may repeat the argument too.
    let message = error.render().to_string().replace("::", ": :");
    message.lines().map(|line| inert(line) + "\n").collect()
}
