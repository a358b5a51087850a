//! Errors that say what failed and what to do next, and the exit codes.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    Done,
    Error,
    Usage,
    Failed,
    RolledBack,
    Overruled,
    Busy,
    /// The rollout waits for a window.
    Closed,
    /// Interrupted by the signal of this number.
    Signal(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Error => 1,
            Self::Usage => 2,
            Self::Failed => 3,
            Self::RolledBack => 4,
            Self::Overruled => 5,
            Self::Busy => 6,
            Self::Closed => 7,
            Self::Signal(number) => 128 + number,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub exit: Exit,
    /// The cause comes first, and any details follow after semicolons.
    pub message: String,
    /// What to do next. Commands stand in backquotes and begin with `mcmctl`.
    pub hints: Vec<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { exit: Exit::Error, message: message.into(), hints: Vec::new() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(message).exit(Exit::Usage)
    }

    pub fn deleted(pool: impl fmt::Display) -> Self {
        Self::new(format!("{pool} has been deleted"))
    }

    pub fn paused_by_operator(pool: impl fmt::Display) -> Self {
        Self::new(format!("someone has paused {pool}")).exit(Exit::Overruled)
    }

    pub fn interrupted(signal: u8) -> Self {
        Self::new("interrupted by a signal").exit(Exit::Signal(signal))
    }

    pub fn exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Adds the names that `wrong` may be a typo of or, with none near it, a few of those that exist.
    pub fn suggest<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const SHOWN: usize = 8;
        let known: Vec<&str> = known.into_iter().collect();
        let near = nearest(wrong, known.iter().copied());
        if !near.is_empty() {
            self.hint(format!("did you mean {}?", near.join(" or ")))
        } else if !known.is_empty() {
            self.hint(format!("there are: {}", list_some(known, SHOWN)))
        } else {
            self
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast::<Self>() {
            Ok(problem) => Self { message, ..problem },
            Err(_) => Self::new(message),
        }
    }
}

/// Up to three of the known names that are closest to `wrong`, if they are close at all.
pub fn nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wrong = wrong.to_lowercase();
    // A third of the letters may be wrong, but always 1 and never more than 4: `wrokers` has 7, so 2 edits are close.
    let limit = (wrong.chars().count() / 3).clamp(1, 4);
    let scored: Vec<(usize, &str)> =
        known.map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name)).collect();
    let best = scored.iter().map(|(distance, _)| *distance).min().filter(|distance| *distance <= limit);
    scored.into_iter().filter(|(distance, _)| Some(*distance) == best).map(|(_, name)| name).take(3).collect()
}

/// `a, b and 3 more`.
pub fn list_some(names: impl IntoIterator<Item: fmt::Display>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(most).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `1 machine`, `2 machines`.
pub fn machines(count: usize) -> String {
    counted(count, "machine")
}

/// `1 Pod`, `2 Pods`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
