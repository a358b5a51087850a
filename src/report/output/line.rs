//! A line of text, with the tone that decides its colour and its stream.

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
