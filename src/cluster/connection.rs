//! A cluster with a retry policy.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::boundary::{Cluster, Scope};
use super::error::{ApiError, ApiResult, Fault};
use crate::model::event::Event;
use crate::model::objects::Object;
use crate::model::request::Request;
use crate::model::values::{Time, duration};

/// How long a command that is holding or watching a pool sits out an outage.
pub const OUTAGE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long any other request is retried.
const SHORT_LIMIT: Duration = Duration::from_secs(60);
/// A server that has never answered is more likely a wrong address than an outage.
const FIRST_CONTACT_LIMIT: Duration = Duration::from_secs(1);
const MOST_CONFLICTS: u32 = 100;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(45);

pub struct Connection {
    pub cluster: Rc<dyn Cluster>,
    report: Box<dyn Fn(Event)>,
    answered: Cell<bool>,
    last_failure: Cell<Option<Instant>>,
    limit: Cell<Duration>,
    outlasts_refusals: Cell<bool>,
    jitter: RefCell<fastrand::Rng>,
}

impl Connection {
    pub fn new(cluster: Rc<dyn Cluster>, seed: u64, report: impl Fn(Event) + 'static) -> Rc<Self> {
        let jitter = RefCell::new(fastrand::Rng::with_seed(seed));
        Rc::new(Self {
            cluster,
            report: Box::new(report),
            answered: Cell::new(false),
            last_failure: Cell::new(None),
            limit: Cell::new(SHORT_LIMIT),
            outlasts_refusals: Cell::new(false),
            jitter,
        })
    }

    pub fn now(&self) -> Time {
        self.cluster.now()
    }

    /// From now on, sits out an outage of up to [`OUTAGE_LIMIT`].
    pub fn be_patient(&self) {
        self.limit.update(|limit| limit.max(OUTAGE_LIMIT));
    }

    /// From now on, sits out any outage.
    pub fn never_give_up(&self) {
        self.limit.set(Duration::MAX);
    }

    /// From now on, a watch or a Lease is tried again whatever the answer: a token, a role or a CRD may be in mid-renewal.
    pub fn outlast_refusals(&self) {
        self.outlasts_refusals.set(true);
    }

    /// Whether any request has failed, in a way that may pass, at or after this moment.
    pub fn failed_since(&self, moment: Instant) -> bool {
        self.last_failure.get().is_some_and(|failure| failure >= moment)
    }

    pub fn backoff(&self) -> Backoff<'_> {
        Backoff { connection: self, since: None, reported_after: Duration::ZERO, attempt: 0, conflicts: 0 }
    }

    /// Repeats a call that is safe to repeat.
    pub async fn retrying<T>(&self, what: impl Display, call: impl AsyncFn() -> ApiResult<T>) -> ApiResult<T> {
        let mut backoff = self.backoff();
        loop {
            let result = call().await;
            if result.as_ref().err().is_none_or(|error| error.fault != Fault::Unreachable) {
                self.answered.set(true);
            }
            match result {
                Ok(value) => return Ok(value),
                Err(error) => backoff.after(error.during(&what)).await?,
            }
        }
    }

    /// Sends a request that is safe to repeat.
    pub async fn send(&self, request: &Request) -> ApiResult<Value> {
        self.retrying(request, async || self.cluster.send(request).await).await
    }

    /// The object, or `None` if the server says that there is none. Any other failure is an error.
    pub async fn find(&self, request: &Request) -> ApiResult<Option<Value>> {
        match self.send(request).await {
            Err(error) if error.fault == Fault::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// Hands over a list page by page, and returns its version. Objects repeat if the list has to start again.
    pub async fn list_pages(&self, scope: &Scope, mut take: impl FnMut(bool, Vec<Object>)) -> ApiResult<u64> {
        let mut after: Option<String> = None;
        loop {
            let what = format!("list {}", scope.kind.plural());
            match self.retrying(what, async || self.cluster.list(scope, after.as_deref()).await).await {
                Ok(page) => {
                    take(after.is_none(), page.objects);
                    after = page.next;
                    if after.is_none() {
                        return Ok(page.version);
                    }
                }
                Err(error) if error.fault == Fault::Expired && after.is_some() => after = None,
                Err(error) if error.fault == Fault::NotFound && scope.kind.is_mcms() => {
                    return Err(ApiError { fault: Fault::NoSuchKind, ..error });
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn list(&self, scope: &Scope) -> ApiResult<Vec<Object>> {
        let mut all = Vec::new();
        let take = |first: bool, objects| {
            if first {
                all.clear();
            }
            all.extend(objects);
        };
        self.list_pages(scope, take).await?;
        Ok(all)
    }
}

/// One series of failures.
pub struct Backoff<'a> {
    connection: &'a Connection,
    since: Option<Instant>,
    /// How long the series had lasted when a failure was last reported.
    reported_after: Duration,
    attempt: u32,
    conflicts: u32,
}

impl Backoff<'_> {
    /// Reports the failure and waits; or gives the error back if it will not pass or has lasted too long.
    pub async fn after(&mut self, error: ApiError) -> ApiResult<()> {
        if !error.may_pass() {
            return Err(error);
        }
        let connection = self.connection;
        connection.last_failure.set(Some(Instant::now()));
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        if !connection.answered.get() && lasted >= FIRST_CONTACT_LIMIT {
            return Err(error);
        }
        if lasted >= connection.limit.get() {
            let message = format!("{}; gave up after {}", error.message, duration::age(lasted));
            return Err(ApiError { message, ..error });
        }
        let delay = self.next_delay() + error.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
        // Only a guard gets past the limit. A hibernated shoot keeps it retrying for weeks.
        let is_news = lasted < OUTAGE_LIMIT || lasted >= self.reported_after + OUTAGE_LIMIT;
        if connection.answered.get() && is_news {
            self.reported_after = lasted;
            let delay_seconds = delay.as_millis() as f64 / 1000.0;
            (connection.report)(Event::Retry { message: error.message, attempt: self.attempt, delay_seconds });
        }
        tokio::time::sleep(delay).await;
        Ok(())
    }

    /// Like [`Self::after`], for what has to be kept up for as long as the command runs.
    pub async fn after_lapse(&mut self, error: ApiError) -> ApiResult<()> {
        let may_pass = self.connection.outlasts_refusals.get();
        self.after(if may_pass { ApiError { fault: Fault::Unavailable, ..error } } else { error }).await
    }

    /// Doubles each time, with jitter so that many clients do not return together.
    pub fn next_delay(&mut self) -> Duration {
        let full = (FIRST_DELAY * 2u32.pow(self.attempt.min(10))).min(LONGEST_DELAY);
        self.attempt += 1;
        full.mul_f64(0.5 + self.connection.jitter.borrow_mut().f64() / 2.0)
    }

    /// Like [`Self::after`], for a caller that reads again and so can also retry a conflict, unless there have been
    /// more than a race explains.
    pub async fn after_write(&mut self, error: ApiError) -> ApiResult<()> {
        self.conflicts += u32::from(error.is_stale());
        if error.is_stale() && self.conflicts <= MOST_CONFLICTS { Ok(()) } else { self.after(error).await }
    }

    /// How long the series has lasted.
    pub fn lasted(&self) -> Duration {
        self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Ends the series.
    pub fn reset(&mut self) {
        (self.since, self.attempt, self.conflicts) = (None, 0, 0);
    }
}
