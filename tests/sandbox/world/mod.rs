//! A sandbox with one pool, `pool`, and clients that run whole command lines against it.

mod capture;
mod checks;
pub mod network;
pub mod referee;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use clap::Parser;
use mcmctl::testkit::cli::Cli;
use mcmctl::testkit::cli::connect::session_on;
use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::cluster::error::{ApiError, ApiResult};
use mcmctl::testkit::cluster::task::Task;
use mcmctl::testkit::driver::session::Session;
use mcmctl::testkit::driver::signals::Signals;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::report::Console;
use mcmctl::testkit::sandbox::cloud::{self, Climate, phase_patch};
use mcmctl::testkit::sandbox::fleet::{Builder, NAMESPACE, Stage, rolling};
use mcmctl::testkit::sandbox::server::store::{Entry, Store};
use mcmctl::testkit::sandbox::{CONTROLLER_DELAY, Sandbox, controllers};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::world::capture::Capture;
use crate::world::checks::TestChecker;
use crate::world::network::{Faulty, Weather};
use crate::world::referee::objects;
use crate::world::referee::{Terms, class, is_running, name, replicas};

pub fn simulate<T>(test: impl Future<Output = T>) -> T {
    mcmctl::testkit::sandbox::simulate(test).unwrap()
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn epoch() -> Time {
    Time::parse("2026-01-01T00:00:00Z").unwrap()
}

pub fn stage(class: &str, replicas: u32, days_old: u64) -> Stage<'_> {
    Stage { class, replicas, cause: None, age: secs(days_old * 86_400) }
}

/// What the stream of Machine changes has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    pub peak: i64,
    pub floor: i64,
    pub created: i64,
    pub deleted: i64,
}

pub fn seen(peak: i64, floor: i64, created: i64, deleted: i64) -> Seen {
    Seen { peak, floor, created, deleted }
}

type Refusal = Box<dyn Fn(&Request) -> Option<ApiError>>;

pub struct World {
    pub sandbox: Sandbox,
    /// `None` turns the referee off.
    pub terms: RefCell<Option<Terms>>,
    /// How long a resize or a failure may stay unseen by the client.
    pub blind_for: Cell<Duration>,
    /// How long a machine of `v2` has to run before the referee counts it as available.
    pub min_ready: Cell<Duration>,
    /// When each machine of `v2` began to run.
    joined: Rc<RefCell<BTreeMap<String, Instant>>>,
    disturbances: RefCell<Vec<(Instant, Option<i64>)>>,
    seen: Rc<Cell<Seen>>,
    pub writes: RefCell<Vec<Request>>,
    pub refuse: RefCell<Option<Refusal>>,
    pub controllers: RefCell<Option<Task>>,
    connection: Rc<Connection>,
    clients: Cell<u64>,
    /// Taking it stops the machine controller.
    pub cloud: RefCell<Option<Task>>,
}

pub struct Run {
    /// `None` for a client that was killed.
    pub code: Option<u8>,
    pub out: String,
    pub err: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: u8) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "{text:?} is not in:\n{}{}", self.out, self.err);
        self
    }

    pub fn events(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn result(&self) -> Value {
        self.events().into_iter().rfind(|event| event["event"] == "result").unwrap()
    }

    pub fn document(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

pub struct Client {
    pub network: Rc<Faulty>,
    pub signals: Signals,
    work: Task<Run>,
}

impl Client {
    pub async fn end(mut self) -> Run {
        self.work.join().await
    }

    /// Waits for the end, but no longer than this.
    pub async fn end_within(&mut self, limit: Duration) -> Option<Run> {
        timeout(limit, self.work.join()).await.ok()
    }

    pub async fn interrupt(self) -> Run {
        self.signals.raise(2);
        self.end().await
    }

    /// `kill -9`.
    pub fn kill(self) {}
}

impl World {
    pub async fn of(store: Store, seed: u64) -> Rc<Self> {
        let sandbox = Sandbox::new(store, epoch());
        let count = |store: &Store| {
            (
                objects(store, Kind::Machine).count() as i64,
                objects(store, Kind::Machine).filter(|m| is_running(m)).count() as i64,
            )
        };
        let (mut total, mut running) = count(&sandbox.store());
        let figures = Rc::new(Cell::new(seen(total, running, 0, 0)));
        let noted = figures.clone();
        sandbox.observe(move |entry| {
            if entry.kind == Kind::Machine {
                let (created, deleted) = (i64::from(entry.before.is_none()), i64::from(entry.removed));
                total += created - deleted;
                running +=
                    i64::from(is_running(&entry.after)) - i64::from(entry.before.as_deref().is_some_and(is_running));
                let old = noted.get();
                noted.set(seen(
                    old.peak.max(total),
                    old.floor.min(running),
                    old.created + created,
                    old.deleted + deleted,
                ));
            }
        });
        let joined = Rc::<RefCell<BTreeMap<_, _>>>::default();
        let noted = joined.clone();
        sandbox.observe(move |Entry { before, after, .. }| {
            if class(after) == "v2" && is_running(after) && !before.as_deref().is_some_and(is_running) {
                noted.borrow_mut().insert(name(after), Instant::now());
            }
        });
        let connection = Connection::new(Rc::new(sandbox.clone()), 0, drop);
        let climate = Climate {
            seed,
            boot: (secs(3), secs(6)),
            teardown: (secs(1), secs(3)),
            flaps_after: Some(secs(8)),
            ..Climate::realistic()
        };
        let world = Rc::new(Self {
            cloud: RefCell::new(Some(cloud::start(&connection, &connection, NAMESPACE, climate).await.unwrap())),
            controllers: RefCell::default(),
            connection,
            sandbox,
            terms: RefCell::default(),
            blind_for: Cell::new(Duration::from_millis(1)),
            min_ready: Cell::default(),
            joined,
            disturbances: RefCell::default(),
            seen: figures,
            writes: RefCell::default(),
            refuse: RefCell::default(),
            clients: Cell::new(0),
        });
        world.start_controllers().await;
        world
    }

    pub async fn start_controllers(&self) {
        let task = controllers::start(&self.connection, NAMESPACE, CONTROLLER_DELAY).await.unwrap();
        self.controllers.replace(Some(task));
    }

    pub async fn built(build: impl FnOnce(&mut Builder)) -> Rc<Self> {
        let mut builder = Builder::new(epoch());
        build(&mut builder);
        Self::of(builder.store, 1).await
    }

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

    pub async fn deployment(size: u32, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Rc<Self> {
        Self::deployment_on("v1", size, surge, unavailable).await
    }

    pub async fn deployment_on(
        class: &str,
        size: u32,
        surge: impl Into<Value>,
        unavailable: impl Into<Value>,
    ) -> Rc<Self> {
        let (surge, unavailable) = (surge.into(), unavailable.into());
        let spec = rolling(surge.clone(), unavailable.clone());
        Self::built(|builder| builder.deployment("pool", size, &spec, &[stage(class, size, 1)])).await.judged(
            size,
            surge,
            unavailable,
        )
    }

    pub async fn recreate(class: &str, size: u32) -> Rc<Self> {
        let spec = json!({"strategy": {"type": "Recreate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}});
        Self::built(|builder| builder.deployment("pool", size, &spec, &[stage(class, size, 1)]))
            .await
            .judged(size, 0, "100%")
    }

    pub async fn bare(size: u32) -> Rc<Self> {
        Self::built(|builder| builder.bare_set("pool", size, "v1")).await.judged(size, 1, 0)
    }

    /// Applies a client's write, under the referee's eye.
    fn write(&self, request: &Request) -> ApiResult<Value> {
        if let Some(error) = self.refuse.borrow().as_ref().and_then(|refuse| refuse(request)) {
            return Err(error);
        }
        self.writes.borrow_mut().push(request.clone());
        let can_cost_machines = matches!(request.kind, Kind::Set | Kind::Machine);
        if !can_cost_machines || self.terms.borrow().is_none() {
            return self.sandbox.apply(request);
        }
        let warming: BTreeSet<String> = (self.joined.borrow().iter())
            .filter(|(_, since)| since.elapsed() < self.min_ready.get())
            .map(|(name, _)| name.clone())
            .collect();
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
        for (_, earlier_size) in disturbances.iter().filter(|(at, _)| at.elapsed() <= self.blind_for.get()) {
            terms.desired.extend(earlier_size);
            terms.unseen_failures += i64::from(earlier_size.is_none());
        }
        Some(terms)
    }

    /// Words are split at spaces; `_` within one stands for a space.
    pub fn start_in(self: &Rc<Self>, weather: Weather, command: &str) -> Client {
        let world = self.clone();
        let network = Rc::new(Faulty::new(&self.sandbox, weather, move |request| world.write(request)));
        let words =
            command.split(' ').map(|word| if word.contains('/') { word.to_owned() } else { word.replace('_', " ") });
        let cli = Cli::try_parse_from(["mcmctl".to_owned()].into_iter().chain(words)).unwrap();
        let (out, err) = (Capture::default(), Capture::default());
        let ui = Rc::new(cli.ui(Console::direct(out.clone(), err.clone())));
        self.clients.set(self.clients.get() + 1);
        let session = Session {
            simulated: false,
            checker: Some(Rc::new(TestChecker(self.sandbox.clone()))),
            ..session_on(network.clone(), NAMESPACE, &ui, self.clients.get())
        };
        let (signals, crash) = (session.signals.clone(), network.clone());
        let work = Task::spawn(async move {
            let code = tokio::select! {
                biased;
                () = crash.crashed.notified() => None,
                result = cli.run(&session, &ui) => Some(cli.conclude(&ui, result).code()),
                signal = session.signals.fatal() => Some(128 + signal),
                () = sleep(secs(30 * 86_400)) => panic!("the command did not end"),
            };
            Run { code, out: out.text(), err: err.text() }
        });
        Client { network, signals, work }
    }

    pub fn start(self: &Rc<Self>, command: &str) -> Client {
        self.start_in(Weather::default(), command)
    }

    pub async fn run(self: &Rc<Self>, command: &str) -> Run {
        self.start(command).end().await
    }

    /// Runs a command that must not write.
    pub async fn run_idle(self: &Rc<Self>, command: &str) -> Run {
        let before = self.writes.borrow().len();
        let run = self.run(command).await;
        assert_eq!(self.writes.borrow()[before..], [], "`{command}` wrote");
        run
    }

    /// Starts a rollout to `v2`, and returns when that many of its machines are running.
    pub async fn midway(self: &Rc<Self>, flags: &str, updated: usize) -> Client {
        let client = self.start(format!("rolling-update pool --class v2 {flags}").trim_end());
        self.until(|| self.running("v2") >= updated).await;
        client
    }

    pub async fn until(&self, condition: impl Fn() -> bool) {
        let poll = async {
            while !condition() {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(secs(3600), poll).await.expect("the condition never held");
    }

    pub fn seen(&self) -> Seen {
        self.seen.get()
    }

    pub fn all(&self, kind: Kind) -> Vec<Value> {
        objects(&self.sandbox.store(), kind).cloned().collect()
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<Value> {
        self.sandbox.apply(&Request::get(kind, NAMESPACE, name)).ok()
    }

    pub fn pool(&self) -> Value {
        self.find(Kind::Deployment, "pool").unwrap()
    }

    pub fn set_of(&self, wanted: &str) -> Value {
        self.all(Kind::Set).into_iter().find(|set| class(set) == wanted).unwrap()
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        objects(&self.sandbox.store(), kind).map(name).collect()
    }

    pub fn running(&self, wanted: &str) -> usize {
        objects(&self.sandbox.store(), Kind::Machine)
            .filter(|machine| is_running(machine) && class(machine) == wanted)
            .count()
    }

    pub fn patch(&self, kind: Kind, name: &str, patch: Value) {
        let request = Request::new(kind, NAMESPACE, name, Verb::MergePatch(patch.clone()));
        self.sandbox.apply(&if patch["status"].is_null() { request } else { request.to("status") }).unwrap();
    }

    pub fn patch_pool(&self, patch: Value) {
        self.patch(Kind::Deployment, "pool", patch);
    }

    pub fn patch_class(&self, class: &str) {
        self.patch_pool(json!({"spec": {"template": {"spec": {"class": {"name": class}}}}}));
    }

    pub fn delete(&self, kind: Kind, name: &str) {
        self.sandbox.apply(&Request::new(kind, NAMESPACE, name, Verb::Delete(json!({})))).ok();
    }

    /// Tells the referee of a new size.
    pub fn expect_size(&self, size: u32) {
        if let Some(terms) = self.terms.borrow_mut().as_mut() {
            let earlier = std::mem::replace(&mut terms.desired, [size.into()].into());
            self.disturbances.borrow_mut().extend(earlier.into_iter().map(|size| (Instant::now(), Some(size))));
        }
    }

    /// As the autoscaler does.
    pub fn resize(&self, size: u32) {
        self.expect_size(size);
        self.patch_pool(json!({"spec": {"replicas": size}}));
    }

    /// Tells the referee that a machine has just failed or vanished.
    pub fn expect_failure(&self) {
        self.disturbances.borrow_mut().push((Instant::now(), None));
    }

    pub fn set_phase(&self, machine: &str, phase: &str) {
        self.expect_failure();
        self.patch(Kind::Machine, machine, phase_patch(phase, "HealthCheck", "Processing", "ill", self.sandbox.now()));
    }

    /// The pool runs exactly this, nothing of a rollout is left, and the controller finds nothing to do.
    pub async fn assert_settled(&self, wanted: &str, size: usize) {
        let specs = || {
            self.all(Kind::Set)
                .iter()
                .map(|set| (name(set), replicas(set)))
                .filter(|(_, size)| *size > 0)
                .collect::<Vec<_>>()
        };
        let before = specs();
        sleep(secs(15)).await;
        assert_eq!(specs(), before, "the controller moved the sets");
        assert_eq!(
            (self.running(wanted), self.all(Kind::Machine).len()),
            (size, size),
            "machines of {wanted}, and in all"
        );
        assert_eq!(self.names(Kind::Lease), [""; 0]);
        for object in
            [Kind::Deployment, Kind::Set, Kind::Machine, Kind::Node].into_iter().flat_map(|kind| self.all(kind))
        {
            let text = object.to_string();
            let marks = [
                "mcmctl/rollout",
                "mcmctl/fence",
                "mcmctl/priority",
                "External",
                "\"paused\"",
                "scale-down-disabled-by",
                "PreferNoSchedule",
            ];
            assert!(marks.iter().all(|mark| !text.contains(mark)), "a mark is left on {text}");
        }
    }
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// A file that holds the text, for `-f`.
pub fn file(text: impl ToString) -> tempfile::TempPath {
    let path = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap().into_temp_path();
    std::fs::write(&path, text.to_string()).unwrap();
    path
}
