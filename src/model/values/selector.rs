//! Label selectors, as objects carry them and as `-l` spells them.
//!
//! `kube::core` converts, matches and prints them. It has no parser for the text of `-l`.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, SelectorExt};
use serde::Deserialize;
use serde_json::Value;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::names::{is_label_value, parse_label_key};

const INVALID: &str = "mcmctl/invalid-selector";

/// Labels match if they meet all of the expressions.
#[derive(Clone, Debug, Default, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Selector(Vec<Expression>);

impl Selector {
    /// Reads a `metav1.LabelSelector`. One that Kubernetes would refuse matches nothing.
    pub fn from_value(selector: &Value) -> Self {
        let converted = Option::<LabelSelector>::deserialize(selector)
            .ok()
            .map(Option::unwrap_or_default)
            .map(kube::core::Selector::try_from);
        let nothing = || vec![Expression::Exists(INVALID.to_owned()), Expression::DoesNotExist(INVALID.to_owned())];
        Self(converted.and_then(Result::ok).map_or_else(nothing, Vec::from_iter))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mentions(&self, key: &str) -> bool {
        self.keys().any(|mentioned| mentioned == key)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|expression| expression.matches(labels))
    }

    /// Whether it matches the labels that `label` looks up by their keys.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let relevant = self.keys().filter_map(|key| Some((key.clone(), label(key)?.to_owned())));
        self.matches(&relevant.collect())
    }

    /// Whether it matches labels whose values cannot be read, only compared. `has` says whether a label has this value,
    /// or any value if none is given. Where it answers `None`, the selector is taken to be content.
    pub fn matches_by(&self, has: impl Fn(&str, Option<&str>) -> Option<bool>) -> bool {
        self.0.iter().all(|expression| match expression {
            Expression::Exists(key) => has(key, None) != Some(false),
            Expression::DoesNotExist(key) => has(key, None) != Some(true),
            Expression::Equal(key, value) => has(key, Some(value)) != Some(false),
            Expression::NotEqual(key, value) => has(key, Some(value)) != Some(true),
            Expression::In(key, values) => values.iter().any(|value| has(key, Some(value)) != Some(false)),
            Expression::NotIn(key, values) => values.iter().all(|value| has(key, Some(value)) != Some(true)),
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|expression| match expression {
            Expression::Exists(key)
            | Expression::DoesNotExist(key)
            | Expression::Equal(key, _)
            | Expression::NotEqual(key, _)
            | Expression::In(key, _)
            | Expression::NotIn(key, _) => key,
        })
    }
}

/// The label must have one of the values, or any value if none are listed. `negated` asks for the opposite.
fn expression(key: &str, values: &[&str], negated: bool) -> Expression {
    let key = key.to_owned();
    let all_values = || values.iter().map(|&value| value.to_owned()).collect();
    match (values, negated) {
        ([], false) => Expression::Exists(key),
        ([], true) => Expression::DoesNotExist(key),
        (&[value], false) => Expression::Equal(key, value.to_owned()),
        (&[value], true) => Expression::NotEqual(key, value.to_owned()),
        (_, false) => Expression::In(key, all_values()),
        (_, true) => Expression::NotIn(key, all_values()),
    }
}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.keys().for_each(|key| key.hash(state));
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        kube::core::Selector::from_iter(self.0.iter().cloned()).fmt(f)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(selector: &str) -> Result<Self, String> {
        // A comma ends a term, unless it is inside a list: `a in (1,2),b` has two terms.
        let mut in_list = false;
        let terms = selector.split(|c| {
            match c {
                '(' => in_list = true,
                ')' => in_list = false,
                _ => {}
            }
            c == ',' && !in_list
        });
        let parse = |term: &str| {
            parse_term(term.trim())
                .ok_or_else(|| format!("{term:?} is not a selector; write key=value, key!=value, key or key in (a,b)"))
        };
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_term(term: &str) -> Option<Expression> {
    let (key, values, negated) = if let Some((head, list)) = term.split_once('(') {
        let (key, operator) = head.trim().rsplit_once(' ')?;
        let negated = match operator {
            "in" => false,
            "notin" => true,
            _ => return None,
        };
        (key, list.strip_suffix(')')?.split(',').collect(), negated)
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, vec![value], true)
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, vec![value], false)
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Vec::new(), true)
    } else {
        (term, Vec::new(), false)
    };
    let key = parse_label_key(key.trim()).ok()?;
    let values: Vec<&str> = values.into_iter().map(str::trim).collect();
    values.iter().all(|value| is_label_value(value)).then(|| expression(&key, &values, negated))
}
