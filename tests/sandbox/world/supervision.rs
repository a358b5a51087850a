//! Puts each write of a client before the referee, and tells the referee what the client cannot have seen yet.

use std::rc::Rc;

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::cluster::error::ApiResult;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use serde_json::Value;
use tokio::time::Instant;

use super::referee::{self, Terms, class};
use super::{World, pod_referee};

/// What was wrong with a write, if anything.
type Verdict = Result<(), String>;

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
        let (reply, verdict) = match request.kind {
            _ if self.terms.borrow().is_none() => return self.sandbox.for_mcmctl().apply(request),
            Kind::Set | Kind::Machine => self.write_within_bounds(request)?,
            Kind::Node => self.write_to_node(request)?,
            Kind::Pod => self.write_to_pod(request)?,
            _ => return self.sandbox.for_mcmctl().apply(request),
        };
        if let Err(broken) = verdict {
            panic!("{broken}: {request} at {}, {:?}", self.sandbox.now().with_millis(), request.verb);
        }
        Ok(reply)
    }

    fn write_within_bounds(&self, request: &Request) -> ApiResult<(Value, Verdict)> {
        let warming = self.census.borrow().joined_within(self.min_ready.get());
        let before = referee::tally(&self.sandbox.store(), &warming);
        let reply = self.sandbox.for_mcmctl().apply(request)?;
        let store = self.sandbox.store();
        let after = referee::tally(&store, &warming);
        let terms = self.terms_as_the_client_knows_them().unwrap();
        let mut verdict = terms.judge(class(&reply), &before, &after);
        if let Some(target) = self.target_of_drains() {
            verdict = verdict.and(pod_referee::judge_deletions(&store, &target, &(&after.given_up - &before.given_up)));
        }
        Ok((reply, verdict.map_err(|broken| format!("{broken} ({before:?} became {after:?}, {terms:?})"))))
    }

    fn write_to_node(&self, request: &Request) -> ApiResult<(Value, Verdict)> {
        let Verb::MergePatch(patch) = &request.verb else { panic!("a Node is only ever patched: {request}") };
        let is_about_cordon = patch["spec"].get("unschedulable").is_some()
            || patch["metadata"]["annotations"].get("mcmctl/cordon").is_some();
        if !is_about_cordon {
            return Ok((self.sandbox.for_mcmctl().apply(request)?, Ok(())));
        }
        let before = self.find(Kind::Node, &request.name).unwrap_or_default();
        let (after, verdict) = self.write_within_bounds(request)?;
        let verdict = verdict.and(pod_referee::judge_cordon(&before, &after));
        Ok((after, verdict))
    }

    fn write_to_pod(&self, request: &Request) -> ApiResult<(Value, Verdict)> {
        let pod = self.find(Kind::Pod, &request.name).unwrap_or_default();
        let reply = self.sandbox.for_mcmctl().apply(request)?;
        let mut verdict = pod_referee::judge_request(request, &pod);
        if pod_referee::is_ready(&pod) && self.only_drains_move_pods.get() {
            let tries_bad_class = self.target_of_drains().is_some_and(|target| target == pod_referee::BAD_CLASS);
            let app = pod_referee::app(&pod);
            verdict = verdict.and(pod_referee::judge_eviction(&self.sandbox.store(), app, tries_bad_class));
        }
        Ok((reply, verdict))
    }

    fn target_of_drains(&self) -> Option<String> {
        self.only_drains_move_pods.get().then(|| pod_referee::target_of_drains(&self.sandbox.store()))?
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
