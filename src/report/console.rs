//! Standard output and standard error.

use std::cell::RefCell;
use std::io::{IsTerminal, Write};

use console::Style;
use indicatif::MultiProgress;

use crate::model::text::{inert, inert_json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Added,
    Removed,
    /// Context, on standard error.
    Aside,
    Warning,
    Error,
    Hint,
}

pub struct Line {
    pub tone: Tone,
    pub text: String,
}

impl Line {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into() }
    }

    pub fn plain(text: impl Into<String>) -> Self {
        Self::new(Tone::Plain, text)
    }

    /// Whether it belongs on standard error.
    pub fn is_diagnostic(&self) -> bool {
        matches!(self.tone, Tone::Aside | Tone::Warning | Tone::Error | Tone::Hint)
    }
}

pub struct Console {
    /// How the operator calls the program, with the flags that chose the cluster, so that hints can be pasted.
    invocation: String,
    live: Option<MultiProgress>,
    /// In place of the two streams.
    captured: Option<RefCell<[String; 2]>>,
}

impl Console {
    pub fn new(invocation: String) -> Self {
        let capable = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let terminal = capable && std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
        Self { invocation, live: terminal.then(MultiProgress::new), captured: None }
    }

    /// A console that prints nothing.
    pub fn capturing() -> Self {
        Self { invocation: "mcmctl".to_owned(), live: None, captured: Some(RefCell::default()) }
    }

    /// Standard output and standard error so far.
    #[cfg(test)]
    pub fn captured(&self) -> [String; 2] {
        self.captured.as_ref().map(|streams| streams.borrow().clone()).unwrap_or_default()
    }

    pub(super) fn live(&self) -> Option<MultiProgress> {
        self.live.clone()
    }

    pub fn out(&self, line: &Line) {
        self.write(false, &self.styled(line, Style::new().for_stdout()));
    }

    pub fn err(&self, line: &Line) {
        self.write(true, &self.styled(line, Style::new().for_stderr()));
    }

    pub fn json(&self, json: &str) {
        self.write(
            false,
            &inert_json(&json.replace("`mcmctl ", &format!("`{} ", self.invocation.replace(['"', '\\'], "")))),
        );
    }

    /// Text that is inert already, such as YAML from our printer or a completion script.
    pub fn verbatim(&self, text: &str) {
        self.write(false, text.strip_suffix('\n').unwrap_or(text));
    }

    fn styled(&self, line: &Line, style: Style) -> String {
        let text = inert(&line.text.replace("`mcmctl ", &format!("`{} ", self.invocation)));
        let style = if self.captured.is_some() { style.force_styling(false) } else { style };
        let (label, style) = match line.tone {
            Tone::Plain => return text,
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

    fn write(&self, to_stderr: bool, text: &str) {
        let text = format!("{text}\n");
        if let Some(streams) = &self.captured {
            return streams.borrow_mut()[usize::from(to_stderr)].push_str(&text);
        }
        // A reader that has gone away is no reason to abandon a rollout.
        let write = || match to_stderr {
            true => drop(std::io::stderr().write_all(text.as_bytes())),
            false => drop(std::io::stdout().write_all(text.as_bytes())),
        };
        self.live.as_ref().map_or_else(write, |live| live.suspend(write));
    }
}
