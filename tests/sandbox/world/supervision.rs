//! Puts each write of a client before the referee, and tells the referee what the client cannot have seen yet.

use std::rc::Rc;

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::cluster::error::ApiResult;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use serde_json::Value;
use tokio::time::Instant;

use super::World;
use super::pod_referee::{self, Drains};
use super::referee::{self, Terms, class};

/// What was wrong with a write, if anything.
type Verdict = Result<(), String>;

/// A change to the pool that a late watch can hide from the client for a while.
pub enum Disturbance {
    Resize { earlier_size: i64 },
    Failure,
}

impl World {
    /// Holds the pool to these bounds. Without them, each deployment is held to the floor that its rollout has been given.
    pub fn judged(self: Rc<Self>, desired: u32, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Rc<Self> {
        let (surge, unavailable, desired) = (surge.into(), unavailable.into(), [desired.into()].into());
        self.terms.replace(Some(Terms {
            surge,
            unavailable,
            desired,
            unseen_failures: 0,
            forward_class: "v2".to_owned(),
            has_ceiling: true,
        }));
        self
    }

    /// Turns the referees off, for the reason that the test has to give.
    pub fn leave_unjudged(&self, because: &'static str) {
        self.unjudged_because.set(Some(because));
    }

    /// Applies a client's write, under the referee's eye.
    pub(super) fn write(&self, request: &Request) -> ApiResult<Value> {
        if let Some(error) = self.refuse.borrow().as_ref().and_then(|refuse| refuse(request)) {
            return Err(error);
        }
        self.writes.borrow_mut().push(request.clone());
        if std::env::var_os("MCMCTL_TRACE").is_some() {
            let phases = self
                .all(Kind::Machine)
                .into_iter()
                .map(|machine| (referee::name(&machine), referee::is_running(&machine)));
            println!(
                "{}: {request} {:?}, with {:?} Running",
                self.sandbox.now().with_millis(),
                request.verb,
                Vec::from_iter(phases)
            );
        }
        let (reply, verdict) = match request.kind {
            _ if self.unjudged_because.get().is_some() => return self.sandbox.for_mcmctl().apply(request),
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
        let pool = self.pool_written_by(request);
        // A test that names bounds has one pool.
        let only_pool = Some(pool.as_str()).filter(|_| self.terms.borrow().is_none());
        let warming = self.census.borrow().joined_within(self.min_ready.get());
        let before = referee::tally(&self.sandbox.store(), only_pool, &warming);
        let reply = self.sandbox.for_mcmctl().apply(request)?;
        let store = self.sandbox.store();
        let after = referee::tally(&store, only_pool, &warming);
        let terms = self.terms_of(&pool, &pod_referee::record_of(&store, &pool).unwrap_or_default());
        let mut verdict = terms.as_ref().map_or(Ok(()), |terms| terms.judge(class(&reply), &before, &after));
        if let Some(drains) = self.drains_of(&pool) {
            let given_up = &after.given_up - &before.given_up;
            verdict = verdict.and(pod_referee::judge_deletions(&store, &drains, &given_up, self.sandbox.now()));
        }
        Ok((reply, verdict.map_err(|broken| format!("{broken} ({before:?} became {after:?}, {terms:?})"))))
    }

    fn pool_written_by(&self, request: &Request) -> String {
        match request.kind {
            Kind::Node => pod_referee::pool_with_node(&self.sandbox.store(), &request.name).to_owned(),
            kind => {
                let written = self.sandbox.apply(&Request::get(kind, &request.namespace, &request.name));
                referee::pool_of(&written.unwrap_or_default()).to_owned()
            }
        }
    }

    fn terms_of(&self, pool: &str, record: &Value) -> Option<Terms> {
        self.terms_as_the_client_knows_them().or_else(|| Terms::of_rollout(&self.sandbox.store(), pool, record))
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
        if let Verb::MergePatch(_) = request.verb {
            let verdict = pod_referee::judge_patch(&self.sandbox.store(), &pod, &reply);
            return Ok((reply, verdict));
        }
        let mut verdict = pod_referee::judge_request(request, &pod);
        if pod_referee::is_ready(&pod) && self.only_drains_move_pods.get() {
            let pool = pod_referee::pool_with_node(&self.sandbox.store(), pod["spec"]["nodeName"].as_str().unwrap())
                .to_owned();
            let drains = self.drains_of(&pool);
            let app = pod_referee::app(&pod);
            verdict = verdict.and(pod_referee::judge_eviction(&self.sandbox.store(), app, drains.as_ref()));
            if pod_referee::is_out_of_its_replica_set(&pod) && drains.is_some_and(|drains| drains.is_forwards) {
                verdict = verdict.and(pod_referee::judge_replacement(&self.sandbox.store(), app));
            }
        }
        Ok((reply, verdict))
    }

    fn drains_of(&self, pool: &str) -> Option<Drains> {
        let has_surge = |record: &Value| self.terms_of(pool, record).is_some_and(|terms| terms.has_surge());
        self.only_drains_move_pods.get().then(|| pod_referee::drains_of(&self.sandbox.store(), pool, has_surge))?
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
