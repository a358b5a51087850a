//! Lets the pools that a guard holds replace their machines a few at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::model::pool::{PoolId, PoolView, Snapshot};
use crate::model::values::Time;
use crate::plan::gardener::surge;
use crate::plan::guard::turns::{Position, position};

pub struct Queue {
    parallel: usize,
    /// The pools that the guard has work on, and whether each has its turn.
    has_turn: RefCell<BTreeMap<PoolId, bool>>,
}

/// A pool's place in the queue, which it gives up when this is dropped.
pub struct Ticket<'a> {
    queue: &'a Queue,
    id: &'a PoolId,
}

impl Queue {
    pub fn new(parallel: usize) -> Self {
        Self { parallel, has_turn: RefCell::default() }
    }

    pub fn join<'a>(&'a self, id: &'a PoolId) -> Ticket<'a> {
        self.has_turn.borrow_mut().insert(id.clone(), false);
        Ticket { queue: self, id }
    }

    /// Whether any pool is moving, or will be without anyone's help.
    pub fn is_busy(&self, snapshot: &Snapshot, now: Time) -> bool {
        let is_blocked =
            |id| PoolView::of(snapshot, id).is_some_and(|view| matches!(position(&view, now), Position::Blocked(_)));
        self.has_turn.borrow().iter().any(|(id, has_turn)| *has_turn || !is_blocked(id))
    }
}

impl Ticket<'_> {
    /// Whether the pool has its turn already, or needs none.
    pub fn is_under_way(&self, view: &PoolView, now: Time) -> bool {
        self.queue.has_turn.borrow()[self.id] || position(view, now) == Position::NeedsNoTurn
    }

    /// Takes the pool's turn if that has come. Otherwise says what it is waiting for.
    pub fn take_turn(&self, view: &PoolView, now: Time) -> Option<String> {
        if self.is_under_way(view, now) {
            return None;
        }
        let rank = |view: &PoolView| match position(view, now) {
            Position::InLine { has_begun } => Ok((!has_begun, view.id.clone())),
            Position::Blocked(reason) | Position::Locked(reason) => Err(Some(reason)),
            Position::NeedsNoTurn | Position::Empty => Err(None),
        };
        let own_rank = match rank(view) {
            Ok(rank) => rank,
            Err(reason) => return reason,
        };
        let mut queue = self.queue.has_turn.borrow_mut();
        let is_ahead =
            |id| PoolView::of(view.snapshot, id).is_some_and(|other| rank(&other).is_ok_and(|rank| rank < own_rank));
        let ahead: Vec<&PoolId> =
            queue.iter().filter(|(id, has_turn)| **has_turn || is_ahead(id)).map(|(id, _)| id).collect();
        if let Some(last) = ahead.last().filter(|_| ahead.len() >= self.queue.parallel) {
            return Some(format!("waiting for its turn, after {last}"));
        }
        if !surge::has_room_beside(view, ahead.iter().copied()) {
            return Some("waiting for its turn to use the worker pool's surge".to_owned());
        }
        queue.insert(self.id.clone(), true);
        None
    }

    /// Goes back in line, for the pool's next run.
    pub fn give_up_turn(&self) {
        self.queue.has_turn.borrow_mut().insert(self.id.clone(), false);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.queue.has_turn.borrow_mut().remove(self.id);
    }
}
