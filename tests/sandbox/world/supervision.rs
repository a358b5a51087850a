//! Puts each write of a client before the referee, and tells the referee what the client cannot have seen yet.

use std::rc::Rc;

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::cluster::error::ApiResult;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::Request;
use serde_json::Value;
use tokio::time::Instant;

use super::World;
use super::referee::{self, Terms, class};

/// A change to the pool that a late watch can hide from the client for a while.
pub enum Disturbance {
    Resize { earlier_size: i64 },
    Failure,
}

impl World {
    /// Turns the referee on, with these bounds.
    pub fn judged(self: Rc<Self>, desired: u32, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Rc<Self> {
        let (surge, unavailable, desired) = (surge.into(), unavailable.into(), [desired.into()].into());
        self.terms.replace(Some(Terms {
            surge,
            unavailable,
            desired,
            unseen_failures: 0,
            forward_class: "v2".to_owned(),
        }));
        self
    }

    /// Applies a client's write, under the referee's eye.
    pub(super) fn write(&self, request: &Request) -> ApiResult<Value> {
        if let Some(error) = self.refuse.borrow().as_ref().and_then(|refuse| refuse(request)) {
            return Err(error);
        }
        self.writes.borrow_mut().push(request.clone());
        let can_cost_machines = matches!(request.kind, Kind::Set | Kind::Machine);
        if !can_cost_machines || self.terms.borrow().is_none() {
            return self.sandbox.apply(request);
        }
        let warming = self.census.borrow().joined_within(self.min_ready.get());
        let before = referee::tally(&self.sandbox.store(), &warming);
        let reply = self.sandbox.apply(request)?;
        let after = referee::tally(&self.sandbox.store(), &warming);
        let terms = self.terms_as_the_client_knows_them().unwrap();
        if let Err(broken) = terms.judge(class(&reply), before, after) {
            let now = self.sandbox.now().with_millis();
            panic!("{broken}: {request} at {now}, {:?}; {before:?} became {after:?}, {terms:?}", request.verb);
        }
        Ok(reply)
    }

    /// The terms, widened by the resizes and the failures that a late watch may still be hiding.
    pub fn terms_as_the_client_knows_them(&self) -> Option<Terms> {
        let mut terms = self.terms.borrow().clone()?;
        let disturbances = self.disturbances.borrow();
        let recent = disturbances.iter().filter(|(at, _)| at.elapsed() <= self.blind_for.get());
        for (_, disturbance) in recent {
            match disturbance {
                Disturbance::Resize { earlier_size } => terms.desired.extend([*earlier_size]),
                Disturbance::Failure => terms.unseen_failures += 1,
            }
        }
        Some(terms)
    }

    /// Tells the referee of a new size.
    pub fn expect_size(&self, size: u32) {
        if let Some(terms) = self.terms.borrow_mut().as_mut() {
            let earlier_sizes = std::mem::replace(&mut terms.desired, [size.into()].into());
            for earlier_size in earlier_sizes {
                self.disturbances.borrow_mut().push((Instant::now(), Disturbance::Resize { earlier_size }));
            }
        }
    }

    /// Tells the referee that a machine has just failed or vanished.
    pub fn expect_failure(&self) {
        self.disturbances.borrow_mut().push((Instant::now(), Disturbance::Failure));
    }
}
