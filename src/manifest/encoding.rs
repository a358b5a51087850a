//! Turns the bytes of a file into text.

use encoding_rs::UTF_8;

use super::yaml::Error;

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let (text, encoding, malformed) = UTF_8.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        let message = format!("this is not valid {} text; save the file as UTF-8", encoding.name());
        return Err(Error { line: text[..at].matches('\n').count() + 1, message, may_quote: false });
    }
    // Joining files leaves byte-order marks at the start of lines, and DOS ends a file with Ctrl-Z. The parser refuses
    // both.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\n\u{feff}", "\n"))
}
