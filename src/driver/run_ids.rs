//! The IDs that name a run in records, fences and Leases. A run is one rollout of one pool.

use std::cell::Cell;
use std::rc::Rc;

/// The distance between two IDs. It is odd, so none repeats, and large, so near seeds give different IDs throughout.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Clones share one sequence.
#[derive(Clone, Default)]
pub struct RunIds(Rc<Cell<u64>>);

impl RunIds {
    pub fn starting_at(seed: u64) -> Self {
        Self(Rc::new(Cell::new(seed)))
    }

    pub fn issue(&self) -> String {
        let id = self.0.get();
        self.0.set(id.wrapping_add(STRIDE));
        format!("{id:016x}")
    }
}
