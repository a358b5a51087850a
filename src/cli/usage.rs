//! What clap has to say in place of a parsed command line: help, the version, or what is wrong.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::error::{ContextKind, ContextValue};

use super::flags::misreadings::restart_id_hint;
use crate::model::problem::Exit;
use crate::model::values::text::inert;

pub fn report(mut error: clap::Error, arguments: &[OsString]) -> Exit {
    if error.use_stderr() {
        if let Some(word) = misread_restart_id(&error, arguments) {
            let tip = restart_id_hint(&word.escape_debug().to_string());
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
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

/// The word after `--restart` and a space, if clap has taken it for a pool and finds fault with the pools.
fn misread_restart_id<'a>(error: &clap::Error, arguments: &'a [OsString]) -> Option<&'a str> {
    let is_about_pools = error.context().any(|(kind, value)| {
        matches!(kind, ContextKind::InvalidArg | ContextKind::PriorArg) && value.to_string().contains("[POOL]")
    });
    let next_word = arguments.iter().skip_while(|word| *word != "--restart").nth(1)?.to_str()?;
    Some(next_word).filter(|word| is_about_pools && !word.starts_with('-'))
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
