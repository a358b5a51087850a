//! Lets equal values share one copy.

use std::collections::HashSet;
use std::hash::Hash;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub struct Shared<T> {
    copies: HashSet<Rc<T>>,
    /// How many copies were in use when the others were last dropped.
    in_use: usize,
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self { copies: HashSet::new(), in_use: 0 }
    }
}

impl<T: Eq + Hash> Shared<T> {
    pub fn get(&self, value: &T) -> Option<Rc<T>> {
        self.copies.get(value).cloned()
    }

    /// Returns the one copy of the value.
    pub fn share(&mut self, value: &Rc<T>) -> Rc<T> {
        if let Some(copy) = self.get(value) {
            return copy;
        }
        // Waiting until the copies have doubled keeps the cost for each of them constant.
        if self.copies.len() > 2 * self.in_use {
            self.copies.retain(|copy| Rc::strong_count(copy) > 1);
            self.in_use = self.copies.len();
        }
        self.copies.insert(value.clone());
        value.clone()
    }
}
