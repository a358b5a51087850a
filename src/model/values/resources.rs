//! Amounts of CPU, memory and other resources, as Pods request them and Nodes offer them.

use serde::Deserialize;
use serde_json::{Map, Value};

/// A Node offers a number of places for Pods, as if that were a resource.
pub const PODS: &str = "pods";

/// Amounts by name, in thousandths of the resource's unit. There are only a few, so a list takes the least memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Option<Map<String, Value>>")]
pub struct Resources(Vec<(Box<str>, u64)>);

impl Resources {
    pub fn one_pod() -> Self {
        Self(vec![(PODS.into(), 1000)])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, amount)| (&**name, *amount))
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.iter().find(|(own, _)| *own == name).map(|(_, amount)| amount)
    }

    pub fn set(&mut self, name: &str, amount: u64) {
        match self.0.iter_mut().find(|(own, _)| **own == *name) {
            Some((_, own_amount)) => *own_amount = amount,
            None => self.0.push((name.into(), amount)),
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).unwrap_or(0).saturating_add(amount));
        }
    }

    /// No amount goes below zero, and a resource that is not listed here stays unlisted.
    pub fn subtract(&mut self, other: &Self) {
        for (name, amount) in &mut self.0 {
            *amount = amount.saturating_sub(other.get(name).unwrap_or(0));
        }
    }

    /// Raises each amount to the other's, where that is more.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).unwrap_or(0).max(amount));
        }
    }
}

impl From<Option<Map<String, Value>>> for Resources {
    fn from(quantities: Option<Map<String, Value>>) -> Self {
        let read = |(name, quantity): (String, Value)| {
            let units = quantity.as_f64().or_else(|| parse_quantity(quantity.as_str()?))?;
            Some((name.into(), (units * 1000.0).round() as u64))
        };
        Self(quantities.into_iter().flatten().filter_map(read).collect())
    }
}

/// Reads a Kubernetes quantity, such as `250m`, `1.5`, `2e3` or `16Gi`.
fn parse_quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let decimal_power = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == suffix);
    let binary_power = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|known| *known == suffix);
    let factor = match decimal_power {
        Some(place) => 1000f64.powi(place as i32 - 3),
        None => 1024f64.powi(binary_power? as i32),
    };
    Some(number.parse::<f64>().ok()? * factor)
}
