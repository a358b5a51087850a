//! A world with the namespaces `a`, `b` and `c`, each with two pools and a way of its own to its Nodes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;

use async_trait::async_trait;
use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::cluster::task::Task;
use mcmctl::testkit::driver::session::Targets;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::problem::Problem;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::cloud::{self, Climate};
use mcmctl::testkit::sandbox::fleet::{Builder, rolling};
use mcmctl::testkit::sandbox::server::store::Store;
use mcmctl::testkit::sandbox::{CONTROLLER_DELAY, Sandbox, controllers};
use serde_json::{Value, json};

use super::network::{Faulty, Trouble, Weather};
use super::{World, epoch, secs, stage};

const NAMESPACES: [&str; 3] = ["a", "b", "c"];

/// What can be wrong with the way to a shoot.
#[derive(Clone, Copy, Debug)]
pub enum Outage {
    Resets,
    Silent,
    NoKubeconfig,
}

struct Shoots {
    sandbox: Sandbox,
    outages: RefCell<BTreeMap<String, Outage>>,
}

#[async_trait(?Send)]
impl Targets for Shoots {
    async fn of(&self, namespace: &str) -> Result<Rc<Connection>, Problem> {
        let always = |trouble| Weather { troubles: vec![trouble], rate: 1.0, ..Weather::default() };
        let weather = match self.outages.borrow().get(namespace) {
            Some(Outage::NoKubeconfig) => return Err(Problem::new("no such kubeconfig")),
            Some(Outage::Resets) => always(Trouble::Reset),
            Some(Outage::Silent) => always(Trouble::Hang),
            None => Weather::default(),
        };
        let sandbox = self.sandbox.clone();
        let network = Faulty::new(&self.sandbox, weather, move |request| sandbox.apply(request));
        Ok(Connection::new(Rc::new(network), 0, drop))
    }
}

pub struct Seed {
    world: Rc<World>,
    shoots: Rc<Shoots>,
    /// The pool of each Machine that has been created, in order.
    created: Rc<RefCell<Vec<String>>>,
    _models: Vec<Task>,
}

impl Deref for Seed {
    type Target = Rc<World>;

    fn deref(&self) -> &Rc<World> {
        &self.world
    }
}

impl Seed {
    /// The pools of `a` are `a1` and `a2`, and so on. Each has one machine, of its namespace's class.
    pub async fn on(classes: [&str; 3]) -> Self {
        let mut store = Store::default();
        for (namespace, class) in NAMESPACES.into_iter().zip(classes) {
            let mut builder = Builder::new(epoch());
            for pool in [format!("{namespace}1"), format!("{namespace}2")] {
                builder.deployment(&pool, 1, &rolling(json!(1), json!(0)), &[stage(class, 1, 1)]);
            }
            for kind in [Kind::Class, Kind::Deployment, Kind::Set, Kind::Machine, Kind::Node] {
                for object in builder.store.shared(kind) {
                    let mut object = Value::clone(object);
                    object["metadata"]["namespace"] = json!(namespace);
                    store.load(kind, object, epoch());
                }
            }
        }
        let world = World::of(store, 1).await;
        let climate = Climate { boot: (secs(3), secs(3)), teardown: (secs(1), secs(1)), ..Climate::realistic() };
        let mut models = Vec::new();
        for namespace in NAMESPACES {
            models.push(cloud::start(&world.connection, &world.connection, namespace, climate.clone()).await.unwrap());
            models.push(controllers::start(&world.connection, namespace, CONTROLLER_DELAY).await.unwrap());
        }
        let shoots = Rc::new(Shoots { sandbox: world.sandbox.clone(), outages: RefCell::default() });
        world.targets.replace(Some(shoots.clone()));
        let created = Rc::new(RefCell::new(Vec::new()));
        let log = created.clone();
        world.sandbox.observe(move |change| {
            if change.kind == Kind::Machine && change.before.is_none() {
                log.borrow_mut().push(change.after["metadata"]["labels"]["name"].as_str().unwrap().to_owned());
            }
        });
        Self { world, shoots, created, _models: models }
    }

    pub async fn healthy() -> Self {
        Self::on(["v1"; 3]).await
    }

    pub fn cut_off(&self, namespace: &str, outage: Outage) {
        self.shoots.outages.borrow_mut().insert(namespace.to_owned(), outage);
    }

    pub fn reconnect(&self) {
        self.shoots.outages.take();
    }

    pub fn created(&self) -> Vec<String> {
        self.created.borrow().clone()
    }

    pub fn has_written_to(&self, namespace: &str) -> bool {
        self.writes.borrow().iter().any(|write| write.namespace == namespace)
    }

    /// The first letter of a pool's name is its namespace.
    pub fn patch_spec(&self, pool: &str, spec: Value) {
        let patch = Verb::MergePatch(json!({"spec": spec}));
        self.sandbox.apply(&Request::new(Kind::Deployment, &pool[..1], pool, patch)).unwrap();
    }
}
