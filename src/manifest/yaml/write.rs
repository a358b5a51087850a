//! Writes YAML with `serde_yaml`.
//!
//! That library follows YAML 1.2, so it leaves a string such as `yes` bare, and it has no way to ask for quotes. The
//! strings that need them are swapped for placeholders while it writes. The test
//! `printed_yaml_and_json_read_back_the_same` needs this.

use serde_json::{Value, json};

use crate::model::objects::template::Template;
use crate::model::values::text::inert_json;

/// Stands on both sides of a placeholder's number. A string that holds it is not simple, so it is set aside itself.
const MARK: &str = "Q__Q";

/// The words that kubectl does not read as strings.
const KEYWORDS: [&str; 25] = [
    "null", "Null", "NULL", "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON", "n", "N", "no",
    "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF",
];

/// YAML that kubectl reads back as the same value, with nothing in it that a terminal or a CI log would act on.
pub fn print(value: &Value) -> String {
    let mut quoted = Vec::new();
    let with_placeholders = serde_yaml::to_string(&set_aside(value, &mut quoted)).unwrap_or_default();
    let mut text = String::new();
    // `a: Q__Q0Q__Q` splits into `a: `, `0` and the rest, so every second piece is the number of a quoted string.
    for (index, piece) in with_placeholders.split(MARK).enumerate() {
        match piece.parse::<usize>() {
            Ok(number) if index % 2 == 1 => text.push_str(&quoted[number]),
            _ => text.push_str(piece),
        }
    }
    text
}

/// A unified diff from one template to another, with the two sides named.
pub fn diff(from: &Template, to: &Template, names: [&str; 2]) -> String {
    let (from, to) = (print(&from.readable()), print(&to.readable()));
    similar::TextDiff::from_lines(&from, &to).unified_diff().header(names[0], names[1]).to_string()
}

/// Moves the strings that need quotes to `quoted`, and leaves placeholders for them.
fn set_aside(value: &Value, quoted: &mut Vec<String>) -> serde_yaml::Value {
    match value {
        Value::String(text) => set_string_aside(text, quoted),
        Value::Array(items) => items.iter().map(|item| set_aside(item, quoted)).collect(),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, value)| (set_string_aside(key, quoted), set_aside(value, quoted)));
            serde_yaml::Value::Mapping(entries.collect())
        }
        other => serde_yaml::to_value(other).unwrap_or_default(),
    }
}

fn set_string_aside(text: &str, quoted: &mut Vec<String>) -> serde_yaml::Value {
    let is_simple = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-./ ".contains(c));
    if is_simple && !KEYWORDS.contains(&text) {
        return text.into();
    }
    let placeholder = format!("{MARK}{}{MARK}", quoted.len());
    quoted.push(inert_json(&json!(text).to_string()));
    placeholder.into()
}
