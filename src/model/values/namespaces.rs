//! Which namespaces of a seed a command is about, and in which order.

use glob::Pattern;

#[derive(Clone, Default)]
pub struct NamespaceChoice {
    /// With none, all are wanted.
    pub wanted: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
}

impl NamespaceChoice {
    pub fn is_narrowed(&self) -> bool {
        !self.wanted.is_empty() || !self.excluded.is_empty()
    }

    /// The place of the first entry that matches the namespace, or `None` if it is left out.
    pub fn stage_of(&self, namespace: &str) -> Option<usize> {
        let matches = |pattern: &Pattern| pattern.matches(namespace);
        let stage = if self.wanted.is_empty() { Some(0) } else { self.wanted.iter().position(matches) };
        stage.filter(|_| !self.excluded.iter().any(matches))
    }
}

/// Reads a name or a glob. No namespace has any other character, so one that is there is a slip.
pub fn parse_pattern(text: &str) -> Result<Pattern, String> {
    let text = text.trim();
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-*?[]!".contains(c);
    if text.is_empty() || !text.chars().all(is_allowed) {
        return Err("expected the name of a namespace or a glob, such as shoot--dev--*".to_owned());
    }
    Pattern::new(text).map_err(|error| error.msg.to_owned())
}
