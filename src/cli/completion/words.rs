//! The words of the line that is being completed. A shell hands them over as typed, with their quotes and variables.

/// The words as the command would get them, from the program's name on.
pub fn typed() -> Vec<String> {
    let mut words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // The scripts call `mcmctl -- WORDS`, and kubectl passes only the words.
    if words.get(1).is_some_and(|word| word == "--") {
        words.drain(..2);
    }
    // Nothing is run, so `$(…)` stays as it is.
    let expanded = |word: &str| shellexpand::full(word).map_or_else(|_| word.to_owned(), String::from);
    words.iter().map(|word| expanded(&unquoted(word))).collect()
}

/// The word under the cursor may still lack its closing quote.
fn unquoted(word: &str) -> String {
    let closed_by = |quote: &str| shlex::split(&format!("{word}{quote}")).filter(|words| words.len() == 1)?.pop();
    ["", "'", "\""].into_iter().find_map(closed_by).unwrap_or_else(|| word.to_owned())
}
