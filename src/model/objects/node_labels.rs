//! A Node's labels as hashes. That tells whether a selector matches, in a fraction of the memory.

use super::meta::Labels;
use super::template::stable_hash;
use crate::model::values::Selector;

/// The hashes of each key and of its value.
#[derive(Clone, Debug, Default)]
pub struct NodeLabels(Vec<(u32, u32)>);

impl NodeLabels {
    pub fn of(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| (stable_hash(&[key]), stable_hash(&[value]))).collect())
    }

    pub fn remove(&mut self, key: &str) {
        let key = stable_hash(&[key]);
        self.0.retain(|(own, _)| *own != key);
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.remove(key);
        self.0.push((stable_hash(&[key]), stable_hash(&[value])));
    }

    /// Whether the label has this value, or any value if none is given.
    pub fn has(&self, key: &str, value: Option<&str>) -> bool {
        let (key, value) = (stable_hash(&[key]), value.map(|value| stable_hash(&[value])));
        self.0.iter().any(|(own_key, own_value)| *own_key == key && value.is_none_or(|value| value == *own_value))
    }

    /// Whether the selector matches, if it is taken to be content with the labels that are `not_known`.
    pub fn may_match(&self, selector: &Selector, not_known: &[&str]) -> bool {
        selector.matches_by(|key, value| (!not_known.contains(&key)).then(|| self.has(key, value)))
    }
}
