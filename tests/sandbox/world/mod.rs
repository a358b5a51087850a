//! A sandbox with one pool, `pool`, and clients that run whole command lines against it.

pub mod apps;
mod census;
mod checks;
mod client;
pub mod gardener;
pub mod honesty;
pub mod kinds;
pub mod mishaps;
pub mod network;
mod objects;
mod output;
pub mod pod_referee;
mod pools;
pub mod referee;
pub mod replacing;
pub mod seed;
mod shoot_access;
mod supervision;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::cluster::task::Task;
use mcmctl::testkit::driver::session::Targets;
use mcmctl::testkit::model::request::Request;
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::sandbox::cloud::{self, Climate};
use mcmctl::testkit::sandbox::fleet::NAMESPACE;
use mcmctl::testkit::sandbox::server::store::Store;
use mcmctl::testkit::sandbox::{CONTROLLER_DELAY, Sandbox, controllers, pods};
use tokio::time::{Instant, sleep, timeout};

use self::apps::PodHistory;
use self::census::Census;
use self::referee::Terms;
use self::supervision::Disturbance;

pub use self::census::Seen;
pub use self::client::Client;
pub use self::objects::annotation;
pub use self::output::Run;
pub use self::pools::stage;

pub fn simulate<T>(test: impl Future<Output = T>) -> T {
    mcmctl::testkit::sandbox::simulate(test).unwrap()
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn epoch() -> Time {
    Time::parse("2026-01-01T00:00:00Z").unwrap()
}

type Refusal = Box<dyn Fn(&Request) -> Option<ApiError>>;

pub struct World {
    pub sandbox: Sandbox,
    /// The bounds, if the test names them.
    pub terms: RefCell<Option<Terms>>,
    /// How long a resize or a failure may stay unseen by the client.
    pub blind_for: Cell<Duration>,
    unjudged_because: Cell<Option<&'static str>>,
    /// How long a machine of `v2` has to run before the referee counts it as available.
    pub min_ready: Cell<Duration>,
    /// Whether every Pod that moves is moved by a drain of mcmctl's. A resize, for one, leaves the Pods to MCM.
    pub only_drains_move_pods: Cell<bool>,
    pod_history: Rc<RefCell<PodHistory>>,
    /// The scheduler, the kubelets and the Pods' controllers.
    _kubernetes: Option<Task>,
    census: Rc<RefCell<Census>>,
    disturbances: RefCell<Vec<(Instant, Disturbance)>>,
    /// Every write of a client that was not refused.
    pub writes: RefCell<Vec<Request>>,
    /// Whether the server gives a write in a dry run an error that says nothing of the fence policy.
    pub probes_fail: Rc<Cell<bool>>,
    /// Answers the writes of its choice with an error.
    pub refuse: RefCell<Option<Refusal>>,
    pub controllers: RefCell<Option<Task>>,
    connection: Rc<Connection>,
    clients: Cell<u64>,
    /// What `--target-kubeconfig` would lead to.
    targets: RefCell<Option<Rc<dyn Targets>>>,
    nodes_are_elsewhere: Cell<bool>,
    /// Whether commands run as under `--sandbox`.
    pub is_simulated: Cell<bool>,
    shoot_is_down_until: Rc<Cell<Instant>>,
    /// Taking it stops the machine controller.
    pub cloud: RefCell<Option<Task>>,
}

impl World {
    /// Any Pods and budgets in the store stay as they were written.
    pub async fn of(store: Store, seed: u64) -> Rc<Self> {
        Self::in_climate(store, seed, Climate::realistic()).await
    }

    /// The Pods are scheduled, started, replaced and drained.
    pub async fn with_pods(store: Store, seed: u64) -> Rc<Self> {
        let climate = Climate::realistic().for_pods_in(&store);
        Self::in_climate(store, seed, climate).await
    }

    async fn in_climate(store: Store, seed: u64, climate: Climate) -> Rc<Self> {
        let sandbox = Sandbox::new(store, epoch());
        let census = Census::follow(&sandbox);
        let connection = Connection::new(Rc::new(sandbox.clone()), 0, drop);
        let climate = Climate {
            seed,
            boot: (secs(3), secs(6)),
            teardown: (secs(1), secs(3)),
            flaps_after: Some(secs(8)),
            pod_start: secs(2),
            pod_stop: secs(1),
            ..climate
        };
        let pod_history = Rc::default();
        PodHistory::follow(&pod_history, &sandbox);
        let world = Rc::new(Self {
            only_drains_move_pods: Cell::new(climate.drains_pods),
            pod_history,
            _kubernetes: climate.drains_pods.then(|| pods::start(&sandbox, NAMESPACE, &climate)).flatten(),
            cloud: RefCell::new(Some(cloud::start(&connection, &connection, NAMESPACE, climate).await.unwrap())),
            controllers: RefCell::default(),
            connection,
            sandbox,
            terms: RefCell::default(),
            unjudged_because: Cell::new(None),
            blind_for: Cell::new(Duration::from_millis(1)),
            min_ready: Cell::default(),
            census,
            disturbances: RefCell::default(),
            writes: RefCell::default(),
            probes_fail: Rc::default(),
            refuse: RefCell::default(),
            clients: Cell::new(0),
            targets: RefCell::default(),
            nodes_are_elsewhere: Cell::new(false),
            is_simulated: Cell::new(false),
            shoot_is_down_until: Rc::new(Cell::new(Instant::now())),
        });
        world.start_controllers().await;
        world
    }

    pub async fn start_controllers(&self) {
        let task = controllers::start(&self.connection, NAMESPACE, CONTROLLER_DELAY).await.unwrap();
        self.controllers.replace(Some(task));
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
        self.census.borrow().seen
    }
}

/// A file that holds the text, for `-f`.
pub fn file(text: impl ToString) -> tempfile::TempPath {
    let path = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap().into_temp_path();
    std::fs::write(&path, text.to_string()).unwrap();
    path
}
