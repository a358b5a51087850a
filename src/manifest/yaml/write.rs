//! Writes YAML.

use serde_json::Value;

use crate::model::objects::Template;
use crate::model::values::text::inert_json;

/// YAML that kubectl reads back as the same value, with nothing in it that a terminal or a CI log would act on.
pub fn print(value: &Value) -> String {
    // Unlike `serde_yaml`, this library quotes the words that are booleans in kubectl's YAML 1.1.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: true };
    let text = serde_saphyr::to_string_with_options(value, options).unwrap_or_default();
    // It leaves a CI log's commands as they are. JSON is YAML too, and can spell those with escapes.
    if inert_json(&text) == text { text } else { inert_json(&format!("{value:#}\n")) }
}

/// A unified diff from one template to another, with the two sides named.
pub fn diff(from: &Template, to: &Template, names: [&str; 2]) -> String {
    let (from, to) = (print(&from.readable()), print(&to.readable()));
    similar::TextDiff::from_lines(&from, &to).unified_diff().header(names[0], names[1]).to_string()
}
