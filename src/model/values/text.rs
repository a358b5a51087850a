//! Makes text from a cluster or a check harmless to print: a terminal or a CI log would act on parts of it.

/// What CI runners look for anywhere in a line. Each starts with `##`.
const LOG_COMMANDS: [&str; 3] = ["##[", "##vso[", "##teamcity["];

/// Control characters, and those that break a line or reorder it.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// One line that shows as it reads.
pub fn inert(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' | '\r' => line.push(' '),
            _ if is_active(c) => line.extend(c.escape_unicode()),
            _ => line.push(c),
        }
    }
    // GitHub Actions takes a line that starts with `::` as a command.
    if line.trim_start().starts_with("::") {
        line = line.replacen("::", ": :", 1);
    }
    LOG_COMMANDS.iter().fold(line, |line, command| line.replace(command, &command.replacen("##", "## ", 1)))
}

/// The same JSON value, spelt with escapes in place of what could act.
pub fn inert_json(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            _ if is_active(c) && c != '\n' => text.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => text.push(c),
        }
    }
    LOG_COMMANDS.iter().fold(text, |text, command| text.replace(command, &command.replacen("##", "#\\u0023", 1)))
}

/// Refuses what Go's YAML library cannot print. One such annotation fails `kubectl get -o yaml` for its namespace.
pub fn check_storable(text: &str) -> Result<String, String> {
    let is_unprintable = |c: &char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    match text.chars().find(is_unprintable) {
        Some(c) => Err(format!("it has the control character U+{:04X}", u32::from(c))),
        None => Ok(text.to_owned()),
    }
}

/// Accepts what a person gives as the reason for a change or a lock.
pub fn check_note(text: &str) -> Result<String, String> {
    const LONGEST: usize = 4096;
    if text.len() > LONGEST { Err(format!("it can have {LONGEST} bytes at most")) } else { check_storable(text) }
}

/// The word as it has to be typed in a shell.
pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=%,".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
