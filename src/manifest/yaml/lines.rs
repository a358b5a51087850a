//! Where the fields of a document stand in its file.

use std::collections::BTreeMap;

/// The line of a value, and the lines of the fields or items inside it.
#[derive(Debug)]
pub struct Lines {
    pub(super) line: usize,
    /// By the name of the field, or by the index of the item.
    pub(super) inner: BTreeMap<String, Lines>,
}

impl Lines {
    /// The line of the field at a path such as `/spec/replicas`. For a missing field, that of the nearest one around it.
    pub fn nearest(&self, path: &str) -> usize {
        let Some(path) = path.strip_prefix('/') else { return self.line };
        // A name may have slashes of its own, as label keys do, so the longest is tried first.
        let mut ends_of_names: Vec<usize> = path.match_indices('/').map(|(index, _)| index).collect();
        ends_of_names.push(path.len());
        for end in ends_of_names.into_iter().rev() {
            let (name, rest) = path.split_at(end);
            if let Some(field) = self.inner.get(name) {
                return field.nearest(rest);
            }
        }
        self.line
    }
}
