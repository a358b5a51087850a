//! What a snapshot remembers of objects that have gone, so that a late reply or watch event cannot bring one back.

use std::collections::HashMap;

use crate::model::objects::{Kind, Meta};
use crate::model::values::Selector;

#[derive(Clone, Debug, Default)]
pub struct Departures {
    /// By UID.
    tombstones: HashMap<String, (Kind, Departure)>,
    lists: Vec<CompleteList>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Departure {
    /// At this version it was deleted or left a watch's selector, so a later version of it may follow.
    LeftAt(u64),
    /// It was deleted, at this version or before.
    DeletedBy(u64),
    /// The server has answered that it is not found, and such an answer has no version.
    Undated,
}

/// Whatever the list covers and is no newer than it was either in the list or gone by then.
#[derive(Clone, Debug)]
struct CompleteList {
    kind: Kind,
    selector: Selector,
    version: u64,
}

impl Departure {
    /// The newest version of the object that is known to be out of date.
    fn version(self) -> u64 {
        match self {
            Self::LeftAt(version) | Self::DeletedBy(version) => version,
            Self::Undated => u64::MAX,
        }
    }
}

impl Departures {
    /// Whether this state of an object is from before its departure, or from before a list that covers it.
    pub fn outdates(&self, kind: Kind, meta: &Meta) -> bool {
        let has_left = self.of(&meta.uid).is_some_and(|departure| meta.version <= departure.version());
        let covers = |list: &CompleteList| {
            meta.version <= list.version && list.kind == kind && list.selector.matches(&meta.labels)
        };
        has_left || self.lists.iter().any(covers)
    }

    pub fn note_left(&mut self, kind: Kind, uid: &str, version: u64) {
        if self.of(uid).is_none_or(|known| known.version() < version) {
            self.tombstones.insert(uid.to_owned(), (kind, Departure::LeftAt(version)));
        }
    }

    pub fn note_deleted_by(&mut self, kind: Kind, uid: &str, version: u64) {
        self.tombstones.insert(uid.to_owned(), (kind, Departure::DeletedBy(version)));
    }

    pub fn note_not_found(&mut self, kind: Kind, uid: &str) {
        if !matches!(self.of(uid), Some(Departure::DeletedBy(_))) {
            self.tombstones.insert(uid.to_owned(), (kind, Departure::Undated));
        }
    }

    pub fn note_list(&mut self, kind: Kind, selector: &Selector, version: u64) {
        match self.lists.iter_mut().find(|list| list.kind == kind && list.selector == *selector) {
            Some(list) => list.version = list.version.max(version),
            None => self.lists.push(CompleteList { kind, selector: selector.clone(), version }),
        }
    }

    /// The UIDs of the objects that were deleted at a version that is not known.
    pub fn undated(&self, kind: Kind) -> Vec<String> {
        let undated = self.tombstones.iter().filter(|(_, tombstone)| **tombstone == (kind, Departure::Undated));
        undated.map(|(uid, _)| uid.clone()).collect()
    }

    /// Drops what can no longer be needed. The caller vouches that whatever is still to arrive of a kind shows the
    /// cluster as it was at the version `horizon(kind)` or later.
    pub fn forget_up_to(&mut self, horizon: impl Fn(Kind) -> u64) {
        self.tombstones.retain(|_, (kind, departure)| departure.version() > horizon(*kind));
        self.lists.retain(|list| list.version > horizon(list.kind));
    }

    pub fn count(&self) -> usize {
        self.tombstones.len() + self.lists.len()
    }

    fn of(&self, uid: &str) -> Option<Departure> {
        self.tombstones.get(uid).map(|(_, departure)| *departure)
    }
}
