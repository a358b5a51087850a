//! A bad network between one client and the sandbox.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use mcmctl::testkit::cluster::error::{ApiError, ApiResult, Fault};
use mcmctl::testkit::cluster::task::Task;
use mcmctl::testkit::cluster::{Changes, Cluster, Page, Scope};
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::sandbox::Sandbox;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

/// The real client's limits on a request and on a watch.
const REQUEST_LIMIT: Duration = Duration::from_secs(20);
const WATCH_LENGTH: Duration = Duration::from_secs(20);
const WATCH_LIMIT: Duration = Duration::from_secs(25);
/// Pages are this small so that the pools of the tests need several.
const PAGE_SIZE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Throttle,
    Status(u16),
    Conflict,
    LostReply,
    Reset,
    Hang,
    Expired,
}

impl Trouble {
    pub const ALL: [Self; 10] = [
        Self::Throttle,
        Self::Status(500),
        Self::Status(502),
        Self::Status(503),
        Self::Status(504),
        Self::Conflict,
        Self::LostReply,
        Self::Reset,
        Self::Hang,
        Self::Expired,
    ];
}

#[derive(Clone, Debug, Default)]
pub struct Weather {
    pub seed: u64,
    pub troubles: Vec<Trouble>,
    /// The share of calls that meet one of them.
    pub rate: f64,
    /// How late a watch may be.
    pub lag: Duration,
    /// How far ahead the client's idea of the cluster's time is.
    pub skew: Duration,
    /// The client dies at its n-th write, which has been applied or has not.
    pub crash: Option<(u32, bool)>,
}

/// Carries out a write, or refuses it.
type Gate = Box<dyn Fn(&Request) -> ApiResult<Value>>;

pub struct Faulty {
    sandbox: Sandbox,
    gate: Gate,
    weather: Weather,
    dice: RefCell<fastrand::Rng>,
    /// Until when calls fail, and until when they stand still.
    pub down_until: Rc<Cell<Instant>>,
    pub frozen_until: Rc<Cell<Instant>>,
    /// Until when the watch of the Pods brings nothing, with no sign of trouble.
    pub pods_silent_until: Rc<Cell<Instant>>,
    pub writes: Cell<u32>,
    /// The status that every call gets, and until when.
    pub refuses_until: Cell<Option<(u16, Instant)>>,
    pub troubles: Cell<u32>,
    pub crashed: Notify,
    /// If not, it leads to a cluster with no Node, Pod or budget.
    pub has_nodes: Cell<bool>,
    pub probes_fail: Rc<Cell<bool>>,
    /// The server's name for the client. With none, it is a server that cannot say.
    pub user: Cell<Option<&'static str>>,
    /// The lists and watches that have been asked for, by their verb, and those that the client has no right to.
    pub reads: RefCell<Vec<(&'static str, Kind)>>,
    pub forbidden: RefCell<Vec<(&'static str, Kind)>>,
}

fn unreachable<T>(cause: &str) -> ApiResult<T> {
    Err(ApiError::new(Fault::Unreachable, cause))
}

impl Faulty {
    pub fn new(sandbox: &Sandbox, weather: Weather, gate: impl Fn(&Request) -> ApiResult<Value> + 'static) -> Self {
        Self {
            sandbox: sandbox.clone(),
            gate: Box::new(gate),
            dice: RefCell::new(fastrand::Rng::with_seed(weather.seed)),
            weather,
            down_until: Rc::new(Cell::new(Instant::now())),
            frozen_until: Rc::new(Cell::new(Instant::now())),
            pods_silent_until: Rc::new(Cell::new(Instant::now())),
            writes: Cell::new(0),
            refuses_until: Cell::new(None),
            troubles: Cell::new(0),
            crashed: Notify::new(),
            has_nodes: Cell::new(true),
            probes_fail: Rc::default(),
            user: Cell::new(Some("operator")),
            reads: RefCell::default(),
            forbidden: RefCell::default(),
        }
    }

    /// Fails the call, or returns a trouble that only some kinds of call can meet.
    async fn meet(&self) -> ApiResult<Option<Trouble>> {
        if self.is_dead() {
            std::future::pending::<()>().await;
        }
        if Instant::now() < self.frozen_until.get() {
            sleep_until(self.frozen_until.get()).await;
        }
        if Instant::now() < self.down_until.get() {
            return unreachable("connection refused");
        }
        if let Some((code, _)) = self.refuses_until.get().filter(|(_, until)| Instant::now() < *until) {
            return Err(ApiError::from_status(code, &Value::Null));
        }
        let trouble = {
            let mut dice = self.dice.borrow_mut();
            (dice.f64() < self.weather.rate).then(|| dice.choice(&self.weather.troubles).copied()).flatten()
        };
        self.troubles.set(self.troubles.get() + u32::from(trouble.is_some()));
        match trouble {
            Some(Trouble::Throttle) => {
                Err(ApiError { retry_after: Some(Duration::from_secs(1)), ..ApiError::from_status(429, &Value::Null) })
            }
            Some(Trouble::Status(code)) => Err(ApiError::from_status(code, &Value::Null)),
            Some(Trouble::Reset) => unreachable("connection reset"),
            other => Ok(other),
        }
    }

    async fn meet_as_request(&self) -> ApiResult<Option<Trouble>> {
        let trouble = self.meet().await?;
        if trouble == Some(Trouble::Hang) {
            sleep(REQUEST_LIMIT).await;
            return unreachable("no answer");
        }
        Ok(trouble)
    }

    fn authorise(&self, verb: &'static str, scope: &Scope) -> ApiResult<()> {
        self.reads.borrow_mut().push((verb, scope.kind));
        let is_forbidden = self.forbidden.borrow().contains(&(verb, scope.kind));
        if is_forbidden { Err(ApiError::from_status(403, &Value::Null)) } else { Ok(()) }
    }

    fn within_sight(&self, scope: &Scope) -> Scope {
        let is_hidden = !self.has_nodes.get() && [Kind::Node, Kind::Pod, Kind::Budget].contains(&scope.kind);
        if is_hidden { scope.clone().matching("no-such-label".parse().unwrap()) } else { scope.clone() }
    }

    fn is_dead(&self) -> bool {
        self.weather.crash.is_some_and(|(at, _)| self.writes.get() >= at)
    }
}

#[async_trait(?Send)]
impl Cluster for Faulty {
    fn now(&self) -> Time {
        self.sandbox.now() + self.weather.skew
    }

    async fn send(&self, request: &Request) -> ApiResult<Value> {
        let trouble = self.meet_as_request().await?;
        if request.kind == Kind::UserReview {
            let review = self.user.get().map(|name| json!({"status": {"userInfo": {"username": name}}}));
            return review.ok_or_else(|| ApiError::from_status(404, &Value::Null));
        }
        if matches!(request.verb, Verb::Probe(_)) && self.probes_fail.get() {
            return Err(ApiError::from_status(400, &json!({"message": "a webhook does not support dry run"})));
        }
        if matches!(request.verb, Verb::Get | Verb::Probe(_)) || request.kind == Kind::AccessReview {
            return self.sandbox.send(request).await;
        }
        if trouble == Some(Trouble::Conflict) && !matches!(request.verb, Verb::Create(_)) {
            return Err(ApiError::from_status(409, &Value::Null));
        }
        self.writes.set(self.writes.get() + 1);
        if let Some((_, applied)) = self.weather.crash.filter(|_| self.is_dead()) {
            if applied {
                (self.gate)(request).ok();
            }
            self.crashed.notify_one();
            return std::future::pending().await;
        }
        let reply = (self.gate)(request);
        tokio::task::yield_now().await;
        if trouble == Some(Trouble::LostReply) { unreachable("the reply was lost") } else { reply }
    }

    async fn list(&self, scope: &Scope, after: Option<&str>) -> ApiResult<Page> {
        self.authorise("list", scope)?;
        let trouble = self.meet_as_request().await?;
        if after.is_some() {
            if trouble == Some(Trouble::Expired) {
                return Err(ApiError::from_status(410, &Value::Null));
            }
            // Other clients write, and watches deliver, between two pages.
            tokio::task::yield_now().await;
        }
        self.sandbox.list_page(&self.within_sight(scope), after, PAGE_SIZE)
    }

    async fn watch(&self, scope: &Scope, version: u64) -> ApiResult<Changes> {
        self.authorise("watch", scope)?;
        match self.meet().await? {
            Some(Trouble::Expired) => return Err(ApiError::from_status(410, &Value::Null)),
            Some(Trouble::Hang) => {
                sleep(WATCH_LIMIT).await;
                return unreachable("the watch has gone silent");
            }
            _ => {}
        }
        let mut changes = self.sandbox.watch(&self.within_sight(scope), version).await?;
        let (end, lag) = (Instant::now() + WATCH_LENGTH, self.weather.lag.mul_f64(self.dice.borrow_mut().f64()));
        let (sender, receiver) = mpsc::unbounded_channel();
        let silent_until = (scope.kind == Kind::Pod).then(|| self.pods_silent_until.clone());
        let reader = Task::spawn(async move {
            while let Ok(Some(change)) = timeout_at(end, changes.next()).await {
                let due = Instant::now() + lag;
                sender.send((silent_until.as_ref().map_or(due, |until| due.max(until.get())), change)).ok();
            }
        });
        let state = (receiver, reader, self.down_until.clone(), self.frozen_until.clone());
        let late = stream::unfold(state, |mut state| async move {
            let (due, change) = state.0.recv().await?;
            if due.max(state.3.get()) > Instant::now() {
                sleep_until(due.max(state.3.get())).await;
            }
            Some((if Instant::now() < state.2.get() { unreachable("connection reset") } else { change }, state))
        });
        Ok(late.boxed_local())
    }

    async fn document(&self, path: &str) -> ApiResult<Value> {
        self.sandbox.document(path).await
    }
}
