//! A line of text, with the tone that decides its colour and its stream.

const LONGEST_LINE: usize = 200;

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
    /// A further clause of the warning or the error above it.
    Detail,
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

    /// An error has its cause on a line of its own, with each further clause below. So has any line that is very long.
    pub fn in_clauses(self) -> Vec<Self> {
        if self.tone != Tone::Error && self.text.len() <= LONGEST_LINE {
            return vec![self];
        }
        let clauses = clauses(&self.text);
        let tone_of_rest = if self.is_diagnostic() { Tone::Detail } else { self.tone };
        let rest = clauses[1..].iter().map(|clause| Self::new(tone_of_rest, format!("  {clause}")));
        [Self::new(self.tone, clauses[0])].into_iter().chain(rest).collect()
    }

    /// Whether it belongs on standard error.
    pub fn is_diagnostic(&self) -> bool {
        matches!(self.tone, Tone::Aside | Tone::Warning | Tone::Error | Tone::Detail | Tone::Hint)
    }
}

/// Breaks a message at its semicolons, other than those in brackets or in a command.
pub fn clauses(text: &str) -> Vec<&str> {
    let (mut depth, mut is_in_command) = (0_u32, false);
    let ends_clause = |character: char| {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            '`' => is_in_command = !is_in_command,
            _ => {}
        }
        character == ';' && depth == 0 && !is_in_command
    };
    text.split(ends_clause).map(str::trim).collect()
}
