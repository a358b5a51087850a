//! Turns the bytes of a file into text.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::yaml::Error;

/// The text of a file in UTF-8 or UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    // The library goes by the byte-order mark. The test `a_byte_order_mark_crlf_and_utf_16` also has UTF-16 without
    // one, which the zero byte of the first character gives away.
    let without_mark = match bytes {
        [0, 1..=127, ..] => UTF_16BE,
        [1..=127, 0, ..] => UTF_16LE,
        _ => UTF_8,
    };
    let (text, encoding, malformed) = without_mark.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        let message = format!("this is not valid {} text; save the file as UTF-8", encoding.name());
        return Err(Error { line: text[..at].matches('\n').count() + 1, message });
    }
    // Joining files leaves byte-order marks at the start of lines, and DOS ends a file with Ctrl-Z. The parser refuses
    // both, and the test `what_joining_files_leaves_behind_is_skipped` has them.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\n\u{feff}", "\n"))
}
