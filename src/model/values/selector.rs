//! Label selectors, as objects carry them and as `-l` spells them.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::model::objects::meta::{Labels, items, text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

/// The label must have one of the values, or any value if none are listed. `negated` asks for the opposite.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    /// Reads a `metav1.LabelSelector`.
    pub fn from_value(value: &Value) -> Self {
        let exact = value["matchLabels"].as_object().into_iter().flatten().map(|(key, value)| Requirement {
            key: key.clone(),
            values: vec![text(value).to_owned()],
            negated: false,
        });
        let expressions = items(&value["matchExpressions"]).iter().map(|expression| Requirement {
            key: text(&expression["key"]).to_owned(),
            values: items(&expression["values"]).iter().map(|value| text(value).to_owned()).collect(),
            negated: matches!(text(&expression["operator"]), "NotIn" | "DoesNotExist"),
        });
        Self(exact.chain(expressions).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mentions(&self, key: &str) -> bool {
        self.0.iter().any(|requirement| requirement.key == key)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            label(key).is_some_and(|value| values.is_empty() || values.iter().any(|wanted| wanted == value)) != *negated
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|Requirement { key, values, negated }| match (values.as_slice(), negated) {
            ([], false) => key.clone(),
            ([], true) => format!("!{key}"),
            ([value], false) => format!("{key}={value}"),
            ([value], true) => format!("{key}!={value}"),
            (_, false) => format!("{key} in ({})", values.join(",")),
            (_, true) => format!("{key} notin ({})", values.join(",")),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(selector: &str) -> Result<Self, String> {
        let mut in_list = false;
        let terms = selector.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        let parse = |term: &str| {
            requirement(term.trim())
                .ok_or_else(|| format!("{term:?} is not a selector; write key=value, key!=value, key or key in (a,b)"))
        };
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, values, negated) = if let Some((head, list)) = term.split_once('(') {
        let (key, operator) = head.trim().rsplit_once(' ')?;
        let negated = ["in", "notin"].iter().position(|known| *known == operator)? == 1;
        (key, list.strip_suffix(')')?.split(',').collect(), negated)
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, vec![value], true)
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, vec![value], false)
    } else {
        (term.strip_prefix('!').unwrap_or(term), Vec::new(), term.starts_with('!'))
    };
    let values: Vec<String> = values.into_iter().map(|value| value.trim().to_owned()).collect();
    let key = parse_label_key(key.trim()).ok()?;
    values.iter().all(|value| is_label_value(value)).then_some(Requirement { key, values, negated })
}

pub fn is_label_value(value: &str) -> bool {
    let inner = |c: char| "-_.".contains(c);
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || inner(c))
        && value.trim_matches(inner) == value
}

pub fn parse_label_key(key: &str) -> Result<String, String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if !name.is_empty()
        && is_label_value(name)
        && prefix.is_none_or(|prefix| crate::model::pool::id::parse_name(prefix).is_ok())
    {
        Ok(key.to_owned())
    } else {
        Err(format!("{key:?} is not a valid label key"))
    }
}
