//! How old a state of the cluster can still reach a mirror. What went away before that need not be remembered.
//!
//! A watch goes forward from where it stands, and a reply shows the cluster as it was when the request began or later.
//! Say the watch of Machines stands at version 90, and a read that began when 70 was the newest known is unanswered.
//! A Machine that was deleted at 80 may be in that answer, and one that was deleted at 60 cannot. The horizon is 70.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::model::objects::Kind;

#[derive(Default)]
pub struct Horizon {
    /// The newest version that the server is known to have reached.
    newest: RefCell<BTreeMap<Kind, u64>>,
    /// How many sources stand at each version.
    sources: RefCell<BTreeMap<(Kind, u64), usize>>,
}

/// A watch, or a request in flight. While it lives, the horizon does not pass its version.
pub struct Source {
    horizon: Rc<Horizon>,
    kind: Kind,
    version: u64,
}

impl Horizon {
    /// To be called before the request is sent.
    pub fn open_source(self: &Rc<Self>, kind: Kind) -> Source {
        let source = Source { horizon: self.clone(), kind, version: self.newest(kind) };
        source.enter();
        source
    }

    pub fn version(&self, kind: Kind) -> u64 {
        let sources = self.sources.borrow();
        let oldest = sources.range((kind, 0)..=(kind, u64::MAX)).next();
        oldest.map_or_else(|| self.newest(kind), |((_, version), _)| *version)
    }

    fn newest(&self, kind: Kind) -> u64 {
        self.newest.borrow().get(&kind).copied().unwrap_or(0)
    }
}

impl Source {
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Notes that everything up to this version has been taken in from the source.
    pub fn move_to(&mut self, version: u64) {
        self.leave();
        self.version = version;
        self.enter();
        let newest = self.horizon.newest(self.kind).max(version);
        self.horizon.newest.borrow_mut().insert(self.kind, newest);
    }

    fn enter(&self) {
        *self.horizon.sources.borrow_mut().entry((self.kind, self.version)).or_default() += 1;
    }

    fn leave(&self) {
        let (key, mut sources) = ((self.kind, self.version), self.horizon.sources.borrow_mut());
        if let Some(count @ 2..) = sources.remove(&key) {
            sources.insert(key, count - 1);
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.leave();
    }
}
