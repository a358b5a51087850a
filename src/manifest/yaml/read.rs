//! Reads YAML and JSON with `serde-saphyr`, into JSON values and the lines of their fields.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Location, MessageFormatter, NonFiniteFloatPolicy, Options, Spanned, UserMessageFormatter,
};

use super::lines::Lines;
use super::node::Node;

const MAX_DEPTH: usize = 64;
/// How many bytes of text each allowed value may bring on average.
const BYTES_PER_VALUE: usize = 100;

#[derive(Debug)]
pub struct Error {
    pub line: usize,
    pub message: String,
    /// The message is the parser's own, and may quote the file.
    pub may_quote: bool,
}

pub struct Document {
    pub value: Value,
    pub lines: Lines,
}

/// The documents of a text, without the empty ones. `most_values` counts those that aliases repeat, too.
pub fn parse(text: &str, most_values: usize) -> Result<Vec<Document>, Error> {
    let text = separate_json_objects(text);
    let explain = |error: serde_saphyr::Error| {
        let limit = limit_met(&error, most_values);
        let in_its_words =
            || format!("this is not valid YAML or JSON: {}", UserMessageFormatter.format_message(&error));
        Error {
            line: error.location().map_or(1, line_of),
            may_quote: limit.is_none(),
            message: limit.unwrap_or_else(in_its_words),
        }
    };
    let roots: Vec<Spanned<Node>> =
        serde_saphyr::from_multiple_with_options(&text, options(most_values)).map_err(explain)?;
    roots.into_iter().map(|root| to_document(root, &text)).collect()
}

fn options(most_values: usize) -> Options {
    let most_bytes = most_values * BYTES_PER_VALUE;
    // A list or a mapping is two events, and so is the document around a value.
    let most_events = 4 * most_values;
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: most_values,
            max_documents: most_values,
            max_anchors: most_values,
            max_aliases: most_values,
            max_merge_keys: most_values,
            max_events: most_events,
            max_recorded_anchor_events: most_events,
            max_total_scalar_bytes: most_bytes,
            max_recorded_anchor_bytes: most_bytes,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: most_events },
        // kubectl follows YAML 1.1, in which 0644 is an octal number.
        legacy_octal_numbers: true,
        // `to_document` judges these two.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
    }
}

fn limit_met(error: &serde_saphyr::Error, most_values: usize) -> Option<String> {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget, RecursiveReferencesRequireWeakTypes};
    Some(match error {
        AliasError { error, .. } => return limit_met(error, most_values),
        Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("the nesting is deeper than the limit of {MAX_DEPTH} levels")
        }
        Budget { .. } | AliasReplayLimitExceeded { .. } => {
            format!("the file is past the limit of {most_values} values, counting those that aliases repeat")
        }
        RecursiveReferencesRequireWeakTypes { .. } => "an alias refers to itself".to_owned(),
        _ => return None,
    })
}

fn line_of(location: Location) -> usize {
    location.line().max(1) as usize
}

/// Puts `---` between JSON objects that follow one another, which kubectl takes and YAML does not.
/// serde_json's stream reader finds where each ends. It knows no field's line, which errors name, so it builds no
/// value. Objects that start on a line of their own keep their line numbers.
fn separate_json_objects(text: &str) -> Cow<'_, str> {
    if !text.trim_start().starts_with('{') {
        return text.into();
    }
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut documents = String::new();
    let mut start = 0;
    while let Some(object) = objects.next() {
        if object.is_err() {
            return text.into();
        }
        let with_gap = &text[start..objects.byte_offset()];
        let (gap, object) = with_gap.split_at(with_gap.len() - with_gap.trim_start().len());
        let fewest_breaks = if start == 0 { 0 } else { 1 };
        let breaks = gap.matches('\n').count().max(fewest_breaks);
        documents.extend([&"\n".repeat(breaks), "--- ", object]);
        start = objects.byte_offset();
    }
    documents.into()
}

/// Parts a node of `text` into its value and its lines.
fn to_document(node: Spanned<Node>, text: &str) -> Result<Document, Error> {
    let mut inner = BTreeMap::new();
    let value = match node.value {
        Node::Scalar(Value::Bool(value)) => boolean(value, spelling(node.defined, text)),
        Node::Scalar(value) => value,
        Node::Float(number) => float(number, spelling(node.defined, text)),
        Node::Sequence(nodes) => {
            let mut items = Vec::with_capacity(nodes.len());
            for (index, item) in nodes.into_iter().enumerate() {
                let item = to_document(item, text)?;
                inner.insert(index.to_string(), item.lines);
                items.push(item.value);
            }
            Value::Array(items)
        }
        Node::Mapping(entries) => {
            let mut fields = Map::new();
            for (key, field) in entries {
                let line = line_of(key.referenced);
                let name = match to_document(key, text)?.value {
                    Value::String(name) => name,
                    Value::Array(_) | Value::Object(_) => {
                        return Err(Error { line, message: "a key must be plain text".to_owned(), may_quote: false });
                    }
                    other => other.to_string(),
                };
                // Keys that differ in YAML, such as 1 and "1", are the same key in JSON.
                if fields.contains_key(&name) {
                    return Err(Error { line, message: format!("the key {name:?} is given twice"), may_quote: false });
                }
                let field = to_document(field, text)?;
                inner.insert(name.clone(), Lines { line, ..field.lines });
                fields.insert(name, field.value);
            }
            Value::Object(fields)
        }
    };
    Ok(Document { value, lines: Lines { line: line_of(node.referenced), inner } })
}

/// A scalar as the file has it.
fn spelling(location: Location, text: &str) -> &str {
    let span = location.span();
    let start = span.byte_offset().unwrap_or_default() as usize;
    let length = span.byte_len().unwrap_or_default() as usize;
    text.get(start..start + length).unwrap_or_default()
}

/// The library takes a boolean in any mix of cases. To kubectl, `yes`, `Yes` and `YES` are booleans and `yEs` is text.
fn boolean(value: bool, spelling: &str) -> Value {
    let has_inner_capital = spelling.chars().skip(1).any(char::is_uppercase);
    let is_mixed = has_inner_capital && spelling.chars().any(char::is_lowercase);
    if is_mixed { json!(spelling) } else { json!(value) }
}

/// kubectl goes through JSON, where 3.0 is 3. What overflows a float, such as the commit `1234e567`, is text to it.
fn float(number: f64, spelling: &str) -> Value {
    if !number.is_finite() {
        json!(spelling)
    } else if number.fract() == 0.0 && number.abs() < 1e15 {
        json!(number as i64)
    } else {
        json!(number)
    }
}
