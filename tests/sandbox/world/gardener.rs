//! A world with one worker pool of Gardener's, and a watcher that counts each zone's machines from raw objects.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use mcmctl::testkit::cluster::task::Task;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::{Builder, WorkerPool};
use mcmctl::testkit::sandbox::gardener::{Gardener, Release};
use mcmctl::testkit::sandbox::images::{gardener_class, image_of};
use mcmctl::testkit::sandbox::server::store::Entry;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::apps::web;
use super::referee::{class, is_running, name, replicas};
use super::{Client, World, annotation, epoch, secs};

/// Selects all the zones.
pub const CPU: &str = "-l worker.gardener.cloud/pool=cpu";
pub const Z1: &str = "default-cpu-z1";
pub const Z2: &str = "default-cpu-z2";
pub const Z3: &str = "default-cpu-z3";

/// What [`Shoot::holds`] says of a zone.
pub const RELEASED: (bool, bool) = (false, false);
pub const PAUSED: (bool, bool) = (false, true);
pub const HELD: (bool, bool) = (true, false);
pub const HELD_AND_PAUSED: (bool, bool) = (true, true);

/// The last release that clears `paused`, and the last that also drops a template's annotations.
pub const CLEARS_PAUSED: Release = Release(137);
pub const DROPS_ANNOTATIONS: Release = Release(131);

/// Machines boot in 3 s or more, so every one of them sees a reconcile.
pub const RECONCILE_PERIOD: Duration = secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub zones: &'static [u32],
    /// The bounds of the whole worker pool.
    pub surge: u32,
    pub unavailable: u32,
    pub release: Release,
    pub has_policy: bool,
    /// How many Pods the application `web` has.
    pub pods: usize,
}

impl Setting {
    /// Gardener's default bounds, which leave the second and the third zone no surge.
    pub const DEFAULT: Self =
        Self { zones: &[2, 2, 2], surge: 1, unavailable: 0, release: Release::RECENT, has_policy: false, pods: 0 };
    pub const WITH_POLICY: Self = Self { has_policy: true, ..Self::DEFAULT };
    pub const ONE_ZONE: Self = Self { zones: &[3], ..Self::DEFAULT };

    pub fn worker_pool(self) -> WorkerPool<'static> {
        WorkerPool { name: "cpu", zones: self.zones, surge: self.surge, unavailable: self.unavailable }
    }

    pub fn sizes(self) -> Vec<usize> {
        self.zones.iter().map(|size| *size as usize).collect()
    }

    pub async fn shoot(self) -> Shoot {
        println!("{self:?}");
        let pool = self.worker_pool();
        let mut builder = Builder::new(epoch());
        builder.worker_pool(&pool);
        if self.pods > 0 {
            builder.apps("cpu", 8, &[web(self.pods)]);
        }
        let world = World::with_pods(builder.store, 1).await;
        if self.has_policy {
            world.sandbox.install_fence_policy();
        }
        let gardener = Rc::new(Gardener::of(&world.sandbox, "default", self.release, |_| true));
        let sightings = Rc::new(RefCell::new(Sightings::of(&world.all(Kind::Machine))));
        let observer = sightings.clone();
        world.sandbox.observe(move |change| observer.borrow_mut().note(change));
        let first_machines = world.names(Kind::Machine);
        // The controller writes the first status.
        sleep(secs(1)).await;
        Shoot {
            has_policy: self.has_policy,
            world,
            gardener,
            sightings,
            first_machines,
            reconciles: RefCell::default(),
        }
    }
}

pub fn zone_of(object: &Value) -> &str {
    object["metadata"]["labels"]["name"].as_str().unwrap()
}

#[derive(Default)]
struct Sightings {
    /// By zone, the Machines that are Running, and the fewest that have been.
    running: BTreeMap<String, BTreeSet<String>>,
    fewest: BTreeMap<String, usize>,
    /// The zone of each Machine that has been created or given up, in order.
    created: Vec<String>,
    given_up: Vec<String>,
}

impl Sightings {
    fn of(machines: &[Value]) -> Self {
        let mut sightings = Self::default();
        for machine in machines {
            sightings.running.entry(zone_of(machine).to_owned()).or_default().insert(name(machine));
            *sightings.fewest.entry(zone_of(machine).to_owned()).or_default() += 1;
        }
        sightings
    }

    fn note(&mut self, Entry { kind, before, after: machine, .. }: &Entry) {
        if *kind != Kind::Machine {
            return;
        }
        let zone = zone_of(machine).to_owned();
        let running = self.running.entry(zone.clone()).or_default();
        if is_running(machine) {
            running.insert(name(machine));
        } else {
            running.remove(&name(machine));
        }
        let fewest = self.fewest.entry(zone.clone()).or_default();
        *fewest = running.len().min(*fewest);
        let is_deleted = |machine: &Value| machine["metadata"]["deletionTimestamp"].is_string();
        match before {
            None => self.created.push(zone),
            Some(before) if is_deleted(machine) && !is_deleted(before) => self.given_up.push(zone),
            Some(_) => {}
        }
    }
}

pub struct Shoot {
    world: Rc<World>,
    has_policy: bool,
    pub gardener: Rc<Gardener>,
    sightings: Rc<RefCell<Sightings>>,
    first_machines: Vec<String>,
    reconciles: RefCell<Option<Task>>,
}

impl Deref for Shoot {
    type Target = Rc<World>;

    fn deref(&self) -> &Rc<World> {
        &self.world
    }
}

impl Shoot {
    pub fn keep_reconciling(&self) {
        self.reconcile_every(RECONCILE_PERIOD);
    }

    /// Gardener reconciles from now on, content or not.
    pub fn reconcile_every(&self, period: Duration) {
        let gardener = self.gardener.clone();
        self.reconciles.replace(Some(Task::spawn(async move {
            loop {
                gardener.reconcile_until_content(period).await;
            }
        })));
    }

    pub fn stop_reconciling(&self) {
        self.reconciles.take();
    }

    /// Edits the Shoot. Gardener reconciles at once, and keeps doing so.
    pub fn update(&self, image: &str) {
        self.gardener.edit_shoot(image);
        self.gardener.reconcile();
        self.keep_reconciling();
    }

    /// The command, with the flag that its gates need if this cluster has no fence policy.
    pub fn gated(&self, command: &str) -> String {
        let allowance = if self.has_policy { "" } else { " --allow-unfenced" };
        format!("{}{allowance}", command.trim_end())
    }

    /// Starts a guard of all the zones, and returns when it has marked them.
    pub async fn guard(&self, flags: &str) -> Client {
        let mut client = self.start(&self.gated(&format!("guard {CPU} {flags}")));
        for _ in 0..30 {
            if let Some(run) = client.end_within(secs(1)).await {
                panic!("the guard has ended with {:?}:\n{}{}", run.code, run.out, run.err);
            }
            if self.is_guarded() {
                return client;
            }
        }
        panic!("the guard has not marked the zones");
    }

    /// Whether every zone has a guard's mark.
    pub fn is_guarded(&self) -> bool {
        self.all(Kind::Deployment).iter().all(|zone| annotation(zone, "mcmctl/guard").is_some())
    }

    pub fn assert_no_mark_of_a_guard(&self) {
        assert_eq!(self.held_leases(), [""; 0]);
        for zone in self.all(Kind::Deployment) {
            assert_eq!(annotation(&zone, "mcmctl/guard"), None, "on {}", name(&zone));
        }
    }

    /// The image of each zone's template.
    pub fn images(&self) -> Vec<String> {
        self.all(Kind::Deployment).iter().map(|zone| image_of(class(zone)).to_owned()).collect()
    }

    pub fn zone(&self, zone: &str) -> Value {
        self.find(Kind::Deployment, zone).unwrap()
    }

    pub fn scale(&self, zone: &str, size: u32) {
        self.only_drains_move_pods.set(false);
        self.patch(Kind::Deployment, zone, json!({"spec": {"replicas": size}}));
    }

    /// Whether each zone is held, and whether it is paused.
    pub fn holds(&self) -> Vec<(bool, bool)> {
        let hold = |zone: &Value| (zone["spec"]["strategy"]["type"] == "External", zone["spec"]["paused"] == true);
        self.all(Kind::Deployment).iter().map(hold).collect()
    }

    /// For each zone, the size of the set that has the deployment's class, if there is one.
    pub fn targets(&self) -> Vec<Option<i64>> {
        let sets = self.all(Kind::Set);
        let target = |zone: &Value| sets.iter().find(|set| class(set) == class(zone)).map(replicas);
        self.all(Kind::Deployment).iter().map(target).collect()
    }

    /// For each zone, how many Running machines have the image.
    pub fn running_on(&self, image: &str) -> Vec<usize> {
        self.names(Kind::Deployment).iter().map(|zone| self.running(&gardener_class(zone, image))).collect()
    }

    /// For each zone, the fewest machines that have been Running at once.
    pub fn fewest_running(&self) -> Vec<usize> {
        self.sightings.borrow().fewest.values().copied().collect()
    }

    /// The zone of each Machine that has been created, in order.
    pub fn created(&self) -> Vec<String> {
        self.sightings.borrow().created.clone()
    }

    pub fn given_up(&self) -> Vec<String> {
        self.sightings.borrow().given_up.clone()
    }

    /// How many of the machines that the world began with are no longer Running.
    pub fn old_machines_lost(&self) -> usize {
        let is_lost = |name: &&String| !self.find(Kind::Machine, name).is_some_and(|machine| is_running(&machine));
        self.first_machines.iter().filter(is_lost).count()
    }

    /// As [`Self::assert_content`], and Gardener has had no reason to restart MCM on the way.
    pub async fn assert_all_well(&self, image: &str, sizes: &[usize]) {
        self.assert_content(image, sizes).await;
        assert_eq!(self.gardener.mcm_restarts(), 0, "restarts of MCM");
    }

    /// The zones come to run exactly this, and are released.
    pub async fn assert_content(&self, image: &str, sizes: &[usize]) {
        let is_done =
            || self.running_on(image) == sizes && self.all(Kind::Machine).len() == sizes.iter().sum::<usize>();
        for _ in 0..300 {
            sleep(secs(1)).await;
            if is_done() && self.gardener.is_content() {
                break;
            }
        }
        sleep(secs(15)).await;
        assert!(is_done(), "{:?} machines run {image}, of {:?}", self.running_on(image), self.names(Kind::Machine));
        assert!(self.gardener.is_content(), "Gardener is not content with {:#}", json!(self.all(Kind::Deployment)));
        self.assert_no_mark_of_a_rollout();
    }
}
