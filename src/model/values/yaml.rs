//! YAML as kubectl reads it, in and out. No other module touches a YAML library.
//!
//! `serde_yaml` writes. It cannot do the reading, as it tells neither a key's line nor a quoted `"yes"` from the
//! boolean that kubectl makes of a bare one, and it expands aliases before they can be counted.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use saphyr_parser::{BufferedInput, Event, Parser, ScalarStyle};
use serde_json::{Map, Value, json};

use super::text::inert_json;

const MAX_DEPTH: usize = 64;
/// The parser keeps all of a `[…]` or `{…}` in memory while that could still turn out to be a key. This limits the
/// punctuation that it may read without yielding a value.
const MAX_LOOKAHEAD: usize = 100_000;
/// How many bytes of text, in values and in the paths that lead to them, each allowed value may bring on average.
const BYTES_PER_VALUE: usize = 160;

#[derive(Debug)]
pub struct Error {
    pub line: usize,
    pub message: String,
}

pub struct Document {
    pub value: Value,
    /// The line of each field, by JSON pointer.
    pub lines: BTreeMap<String, usize>,
}

/// What a value costs each time that it is repeated.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

struct Reader<'a> {
    parser: Parser<'a, BufferedInput<Box<dyn Iterator<Item = char> + 'a>>>,
    lookahead: &'a Cell<usize>,
    line: usize,
    anchors: HashMap<usize, (Value, Size)>,
    lines: BTreeMap<String, usize>,
    spent: Size,
    most_values: usize,
}

pub fn parse(text: &str, most_values: usize) -> Result<Vec<Document>, Error> {
    let text = &separate_json(text, most_values);
    let lookahead = &Cell::new(0);
    let characters = text.chars().take_while(|c| {
        lookahead.set(lookahead.get() + usize::from(",:?[]{}&*!\"'".contains(*c)));
        lookahead.get() <= MAX_LOOKAHEAD
    });
    let mut reader = Reader {
        parser: Parser::new_from_iter(Box::new(characters)),
        lookahead,
        line: 1,
        anchors: HashMap::new(),
        lines: BTreeMap::new(),
        spent: Size::default(),
        most_values,
    };
    let mut documents = Vec::new();
    loop {
        match reader.event()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing => {}
            event => {
                reader.lines.insert(String::new(), reader.line);
                let value = reader.value(event, "", 0)?;
                documents.push(Document { value, lines: std::mem::take(&mut reader.lines) });
            }
        }
    }
}

/// Makes YAML of JSON, on the same lines: kubectl also takes objects one after another, and tabs anywhere.
fn separate_json(text: &str, most_values: usize) -> String {
    if !text.trim_start().starts_with('{') {
        return text.to_owned();
    }
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut documents, mut start) = (String::new(), 0);
    for _ in 0..most_values {
        match objects.next() {
            Some(Ok(_)) => {}
            Some(Err(_)) => break,
            None => return documents,
        }
        let spaced = &text[start..objects.byte_offset()];
        let (gap, object) = spaced.split_at(spaced.len() - spaced.trim_start().len());
        let breaks = "\n".repeat(gap.matches('\n').count().max(usize::from(start > 0)));
        documents.extend([&breaks, "--- ", &without_surrogates(object).replace('\t', " ")]);
        start = objects.byte_offset();
    }
    text.to_owned()
}

/// JSON spells a character outside the basic plane as two escapes, which YAML refuses.
fn without_surrogates(mut json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    while let Some(at) = json.find('\\') {
        let pair =
            json.get(at..at + 12).and_then(|escapes| serde_json::from_str::<char>(&format!("\"{escapes}\"")).ok());
        let length = if pair.is_some() { 12 } else { 2 };
        text.push_str(&json[..at]);
        text.push_str(&pair.map_or_else(|| json[at..at + length].to_owned(), String::from));
        json = &json[at + length..];
    }
    text + json
}

impl<'a> Reader<'a> {
    fn error<T>(&self, message: impl Into<String>) -> Result<T, Error> {
        Err(Error { line: self.line, message: message.into() })
    }

    fn event(&mut self) -> Result<Event<'a>, Error> {
        let Some(next) = self.parser.next_event() else { return Ok(Event::StreamEnd) };
        if self.lookahead.replace(0) > MAX_LOOKAHEAD {
            return self.error(format!("a single value is past the limit of {MAX_LOOKAHEAD} punctuation marks"));
        }
        let (event, span) = next.map_err(|error| Error {
            line: error.marker().line(),
            message: format!("this is not valid YAML or JSON: {}", error.info()),
        })?;
        self.line = span.start.line();
        Ok(event)
    }

    fn spend(&mut self, Size { values, bytes }: Size) -> Result<(), Error> {
        self.spent = Size { values: self.spent.values + values, bytes: self.spent.bytes + bytes };
        let most = self.most_values;
        if self.spent.values > most || self.spent.bytes > most * BYTES_PER_VALUE {
            return self
                .error(format!("the file is past the limit of {most} values, counting those that aliases repeat"));
        }
        Ok(())
    }

    fn value(&mut self, event: Event<'a>, pointer: &str, depth: usize) -> Result<Value, Error> {
        if depth > MAX_DEPTH {
            return self.error(format!("the nesting is deeper than the limit of {MAX_DEPTH} levels"));
        }
        let before = self.spent;
        self.spend(Size { values: 1, bytes: pointer.len() })?;
        let (value, anchor) = match event {
            Event::Alias(anchor) => return self.repeat(anchor, depth),
            Event::Scalar(text, style, anchor, tag) => {
                self.spend(Size { values: 0, bytes: text.len() })?;
                let plain =
                    tag.map_or(style == ScalarStyle::Plain, |tag| tag.is_yaml_core_schema() && tag.suffix != "str");
                (if plain { resolve(&text) } else { Value::String(text.into_owned()) }, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.sequence(pointer, depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(pointer, depth)?, anchor),
            _ => return self.error("the document ends too soon"),
        };
        if anchor != 0 {
            let size = Size { values: self.spent.values - before.values, bytes: self.spent.bytes - before.bytes };
            self.spend(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn repeat(&mut self, anchor: usize, depth: usize) -> Result<Value, Error> {
        let Some(&(_, size)) = self.anchors.get(&anchor) else { return self.error("an alias refers to itself") };
        self.spend(size)?;
        let value = &self.anchors[&anchor].0;
        if depth + height(value) > MAX_DEPTH {
            return self.error(format!("the nesting is deeper than the limit of {MAX_DEPTH} levels"));
        }
        Ok(value.clone())
    }

    fn sequence(&mut self, pointer: &str, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            let event = self.event()?;
            if event == Event::SequenceEnd {
                return Ok(Value::Array(items));
            }
            let inner = format!("{pointer}/{}", items.len());
            self.lines.insert(inner.clone(), self.line);
            items.push(self.value(event, &inner, depth + 1)?);
        }
    }

    fn mapping(&mut self, pointer: &str, depth: usize) -> Result<Value, Error> {
        let (mut fields, mut merged) = (Map::new(), Vec::new());
        loop {
            let event = self.event()?;
            if event == Event::MappingEnd {
                break;
            }
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = match self.value(event, "", depth + 1)? {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return self.error("a key must be plain text"),
                other => other.to_string(),
            };
            if fields.contains_key(&key) {
                return self.error(format!("the key {key:?} is given twice"));
            }
            let inner = format!("{pointer}/{key}");
            self.lines.insert(inner.clone(), self.line);
            let event = self.event()?;
            match self.value(event, &inner, depth + 1)? {
                Value::Array(sources) if is_merge => merged.extend(sources),
                source if is_merge => merged.push(source),
                value => drop(fields.insert(key, value)),
            }
        }
        for source in merged {
            let Value::Object(source) = source else { return self.error("`<<` takes a mapping, or a list of them") };
            for (key, value) in source {
                fields.entry(key).or_insert(value);
            }
        }
        Ok(Value::Object(fields))
    }
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(height).max().unwrap_or(0),
        _ => 0,
    }
}

/// An unquoted scalar by the rules of YAML 1.1, which kubectl follows.
fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => return json!(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => return json!(false),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => return json!(text),
        _ => {}
    }
    let plain = text.replace('_', "");
    let digits = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)];
    let (digits, radix) = prefixed
        .into_iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))
        .unwrap_or((digits, 10));
    if let Some(number) = i64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-'])) {
        return json!(if plain.starts_with('-') { -number } else { number });
    }
    match plain.parse::<f64>().ok().filter(|number| number.is_finite()) {
        // kubectl goes through JSON, where 3.0 is 3.
        Some(number) if number.fract() == 0.0 && number.abs() < 1e15 => json!(number as i64),
        Some(number) => json!(number),
        None => json!(text),
    }
}

/// YAML that kubectl reads back as the same value, with nothing in it that a terminal or a CI log would act on.
pub fn print(value: &Value) -> String {
    let mut quoted = Vec::new();
    let text = serde_yaml::to_string(&set_aside(value, &mut quoted)).unwrap_or_default();
    let restore = |(index, piece): (usize, &str)| match piece.parse::<usize>() {
        Ok(number) if index % 2 == 1 => quoted[number].clone(),
        _ => piece.to_owned(),
    };
    text.split(MARK).enumerate().map(restore).collect()
}

/// Brackets the number of a string that is set aside. A string that holds it is set aside itself.
const MARK: &str = "Q__Q";

/// Swaps the strings that need quotes for placeholders: `serde_yaml` follows YAML 1.2 and would leave `yes` bare.
fn set_aside(value: &Value, quoted: &mut Vec<String>) -> serde_yaml::Value {
    let string = |text: &str, quoted: &mut Vec<String>| {
        let simple = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-./ ".contains(c));
        if simple && resolve(text).is_string() {
            return text.to_owned();
        }
        quoted.push(inert_json(&json!(text).to_string()));
        format!("{MARK}{}{MARK}", quoted.len() - 1)
    };
    match value {
        Value::String(text) => string(text, quoted).into(),
        Value::Array(items) => items.iter().map(|item| set_aside(item, quoted)).collect(),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, value)| (string(key, quoted).into(), set_aside(value, quoted)));
            serde_yaml::Value::Mapping(entries.collect())
        }
        other => serde_yaml::to_value(other).unwrap_or_default(),
    }
}
