//! The words of the line that is being completed. A shell hands them over as typed, with their quotes and variables.

use regex::{Captures, Regex};

/// The words as the command would get them, from the program's name on.
pub fn typed() -> Vec<String> {
    let mut words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // The scripts call `mcmctl -- WORDS`, and kubectl passes only the words.
    if words.get(1).is_some_and(|word| word == "--") {
        words.drain(..2);
    }
    words.iter().map(|word| expanded(&unquoted(word))).collect()
}

/// The word under the cursor may still lack its closing quote.
fn unquoted(word: &str) -> String {
    let closed_by = |quote: &str| shlex::split(&format!("{word}{quote}")).filter(|words| words.len() == 1)?.pop();
    ["", "'", "\""].into_iter().find_map(closed_by).unwrap_or_else(|| word.to_owned())
}

/// Fills in `~/`, `$NAME` and `${NAME}`. Nothing is run, so `$(…)` stays as it is.
fn expanded(word: &str) -> String {
    let Some(variable) = word.contains(['$', '~']).then(|| Regex::new(r"^~/|\$(\w+)|\$\{(\w+)\}").ok()).flatten()
    else {
        return word.to_owned();
    };
    let value_of = |found: &Captures| match found.get(1).or(found.get(2)) {
        Some(name) => std::env::var(name.as_str()).unwrap_or_default(),
        None => std::env::var("HOME").map_or_else(|_| "~/".to_owned(), |home| format!("{home}/")),
    };
    variable.replace_all(word, value_of).into_owned()
}
