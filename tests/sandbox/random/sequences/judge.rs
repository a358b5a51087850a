//! Judges a sequence by what an operator would see: the stream of changes in the cluster, and what the commands print.
//!
//! It knows which classes are bad, and nothing of how the planner finds that out. The referee of single writes runs
//! beside it, and learns of resizes and failures from it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::server::store::Entry;
use serde_json::Value;
use tokio::time::Instant;

use super::script::{LARGEST_CANARY, bounds_as_flags};
use crate::world::referee::{class, is_running, name, replicas};
use crate::world::{Run, World, annotation, secs};

const BAD_CLASSES: [&str; 3] = ["v3", "never-ready", "flaps"];

pub struct Judge {
    world: Weak<World>,
    /// Null for a bare pool.
    deployment: RefCell<Value>,
    bare_sets: RefCell<BTreeMap<String, Value>>,
    /// The class of each Running machine, by name.
    running: RefCell<BTreeMap<String, String>>,
    size: Cell<i64>,
    /// The sizes that the pool began with, or that someone has asked for.
    asked_sizes: RefCell<BTreeSet<i64>>,
    /// The class that the latest rollout was going to.
    goal: RefCell<String>,
    /// The bad classes that an operator put in charge knowingly: with `release --finish`, or on an empty pool.
    excused: RefCell<BTreeSet<String>>,
    /// Until when the controller is following a resize by itself, which it does without looking at any machine's health.
    controller_cuts_until: Cell<Instant>,

    wrongs: RefCell<Vec<String>>,
}

fn record(object: &Value) -> Option<Value> {
    annotation(object, "mcmctl/rollout").map(|text| serde_json::from_str(text).unwrap())
}

fn is_held(deployment: &Value) -> bool {
    deployment["spec"]["strategy"]["type"] == "External"
}

fn is_paused(deployment: &Value) -> bool {
    !is_held(deployment) && deployment["spec"]["paused"] == true
}

impl Judge {
    pub fn watch(world: &Rc<World>) -> Rc<Self> {
        world.blind_for.set(secs(5));
        // An abort, and a stop that makes up a shortfall, do not wait for terminating machines.
        world.terms.borrow_mut().as_mut().unwrap().forward_class = "none".to_owned();
        let deployment = world.find(Kind::Deployment, "pool").unwrap_or_default();
        let size = replicas(&world.all(Kind::Set)[0]);
        let bare_set = world.find(Kind::Set, "pool").map(|set| (name(&set), set));
        let judge = Rc::new(Self {
            world: Rc::downgrade(world),
            deployment: RefCell::new(deployment),
            bare_sets: RefCell::new(bare_set.into_iter().collect()),
            running: RefCell::new(world.names(Kind::Machine).into_iter().map(|name| (name, "v1".to_owned())).collect()),
            size: Cell::new(size),
            asked_sizes: RefCell::new([size].into()),
            goal: RefCell::new("v1".to_owned()),
            excused: RefCell::default(),
            controller_cuts_until: Cell::new(Instant::now()),

            wrongs: RefCell::default(),
        });
        let observer = judge.clone();
        world.sandbox.observe(move |entry| match entry.kind {
            Kind::Deployment => observer.see_deployment(&entry.after),
            Kind::Set => observer.see_set(entry),
            Kind::Machine => observer.see_machine(entry),
            _ => {}
        });
        judge
    }

    fn world(&self) -> Rc<World> {
        self.world.upgrade().unwrap()
    }

    pub fn size(&self) -> i64 {
        self.size.get()
    }

    pub fn is_released(&self) -> bool {
        let deployment = self.deployment.borrow();
        !deployment.is_null() && !is_held(&deployment) && !is_paused(&deployment)
    }

    pub fn has_excused_a_class(&self) -> bool {
        !self.excused.borrow().is_empty()
    }

    pub fn bare_flags(&self) -> String {
        let terms = self.world().terms.borrow().clone().unwrap();
        if self.deployment.borrow().is_null() {
            bounds_as_flags(&terms.surge, &terms.unavailable)
        } else {
            String::new()
        }
    }

    pub fn note_autoscaler(&self) {
        if !is_held(&self.deployment.borrow()) {
            self.controller_cuts_until.set(Instant::now() + secs(2));
        }
    }

    /// A run that is overruled gives the pool to the controller, which may be in the middle of anything.
    pub fn note_new_template(&self) {
        self.controller_cuts_until.set(Instant::now() + secs(10));
    }

    pub fn note_command(&self, line: &str) {
        if line.contains("--finish") {
            self.excused.borrow_mut().extend(BAD_CLASSES.map(str::to_owned));
        }
        if let Some(size) = line.strip_prefix("scale pool --replicas ") {
            self.asked_sizes.borrow_mut().insert(size.parse().unwrap());
        }
    }

    #[track_caller]
    pub fn assert_nothing_was_wrong(&self) {
        assert_eq!(*self.wrongs.borrow(), [""; 0]);
    }

    fn wrong(&self, what: String) {
        self.wrongs.borrow_mut().push(what);
    }

    fn is_unproven(&self, class: &str) -> bool {
        BAD_CLASSES.contains(&class) && !self.excused.borrow().contains(class)
    }

    fn see_size(&self, size: i64) {
        if self.size.replace(size) != size {
            self.world().expect_size(size as u32);
        }
    }

    fn see_goal(&self, class: &str) {
        let is_new = self.goal.replace(class.to_owned()) != class;
        if is_new && self.size() == 0 && BAD_CLASSES.contains(&class) {
            self.excused.borrow_mut().insert(class.to_owned());
        }
    }

    fn see_deployment(&self, deployment: &Value) {
        let before = self.deployment.replace(deployment.clone());
        self.see_size(replicas(deployment));
        if is_held(deployment) {
            self.see_goal(class(deployment));
        } else if !is_paused(deployment) && self.is_unproven(class(deployment)) {
            self.wrong(format!("the pool was released on the unproven class {}", class(deployment)));
        }
        if self.is_released() || is_held(deployment) && !is_held(&before) && !is_paused(&before) {
            // The controller's own rollouts and resizes are not mcmctl's to answer for.
            self.controller_cuts_until.set(Instant::now() + secs(2));
        }
    }

    fn see_set(&self, Entry { before, after: set, removed, .. }: &Entry) {
        let deployment = self.deployment.borrow();
        if deployment.is_null() {
            self.see_bare_set(set, *removed);
        }
        let has_grown = replicas(set) > before.as_deref().map_or(0, replicas);
        if !has_grown || !self.is_unproven(class(set)) {
            return;
        }
        if is_paused(&deployment) {
            self.wrong(format!("the paused controller grew the unproven class {}", class(set)));
        } else if replicas(set) > LARGEST_CANARY {
            self.wrong(format!("the unproven class {} grew to {} machines", class(set), replicas(set)));
        }
    }

    /// A bare pool's size is in its newest record while it has one.
    fn see_bare_set(&self, set: &Value, removed: bool) {
        let mut sets = self.bare_sets.borrow_mut();
        sets.insert(name(set), set.clone());
        if removed {
            sets.remove(&name(set));
        }
        let newest = sets.values().filter_map(record).max_by_key(|record| record["bare"]["sequence"].as_u64());
        match newest {
            Some(record) => {
                self.see_size(record["bare"]["target"]["size"].as_i64().unwrap());
                self.see_goal(record["target"]["template"]["spec"]["class"]["name"].as_str().unwrap());
            }
            None => {
                self.see_size(sets.values().map(replicas).sum());
                if let Some(set) = sets.get("pool").filter(|set| self.is_unproven(class(set))) {
                    self.wrong(format!("the pool was left on the unproven class {}", class(set)));
                }
            }
        }
        if !self.asked_sizes.borrow().contains(&self.size()) {
            self.wrong(format!("nobody asked for the size {}", self.size()));
        }
    }

    fn see_machine(&self, Entry { after: machine, removed, .. }: &Entry) {
        let mut running = self.running.borrow_mut();
        if is_running(machine) && !removed {
            running.insert(name(machine), class(machine).to_owned());
            return;
        }
        if running.remove(&name(machine)).is_none() {
            return;
        }
        if machine["metadata"]["deletionTimestamp"].is_null() {
            return self.world().expect_failure();
        }
        let floor = self.world().terms_as_the_client_knows_them().unwrap().floor();
        let is_the_controllers_doing = self.is_released() || Instant::now() < self.controller_cuts_until.get();
        if (running.len() as i64) < floor && !is_the_controllers_doing {
            self.wrong(format!(
                "deleting {} left {} Running, below the floor of {floor}",
                name(machine),
                running.len()
            ));
        }
    }

    /// A command that was told to stop after its canary never grows its target past that.
    pub fn judge_output(&self, line: &str, run: &Run) {
        if !line.contains("--stop-after-canary") || run.out.contains("going back has no gates") {
            return;
        }
        let events = run.events();
        let mut after_start = events.split_inclusive(|event| event["event"] == "start");
        let Some(start) = after_start.next().and_then(<[Value]>::last) else { return };
        for event in after_start.next().unwrap_or_default() {
            let grows_target = event["event"] == "scale"
                && event["machineSet"] == start["machineSet"]
                && event["to"].as_i64() > event["from"].as_i64();
            let replaces_machines = start["created"] == true || start["fromClass"] != start["toClass"];
            if grows_target && replaces_machines && event["to"].as_i64() > Some(LARGEST_CANARY) {
                self.wrong(format!("`{line}` went past its canary: {event}"));
            }
        }
    }

    /// A run that has driven the pool, and has ended in good order, leaves no cordon of its own or of an earlier run.
    pub fn judge_cordons(&self, line: &str, run: &Run) {
        let has_driven = run.events().iter().any(|event| event["event"] == "start");
        if has_driven && matches!(run.code, Some(0 | 3 | 4 | 130)) && !self.world().our_cordons().is_empty() {
            self.wrong(format!("`{line}` left a cordon on {:?}", self.world().our_cordons()));
        }
        let says_so = run.out.contains("outside their ReplicaSets") || run.out.contains("still held");
        if has_driven && matches!(run.code, Some(0 | 3 | 4 | 130)) && !says_so && !self.world().pods_out().is_empty() {
            self.wrong(format!("`{line}` left {:?} outside a ReplicaSet", self.world().pods_out()));
        }
    }

    /// A command that says that the pool is rolled out or back has left it so.
    pub fn judge_success(&self, run: &Run) {
        let result = run.events().into_iter().rfind(|event| event["event"] == "result").unwrap_or_default();
        let message = result["message"].as_str().unwrap_or_default();
        let Some((_, rest)) = message.split_once(" of class ").filter(|_| result["result"] == "succeeded") else {
            return;
        };
        let claimed = rest.split(',').next().unwrap();
        let running = self.running.borrow();
        let may_have_fallen_ill = claimed == "flaps";
        if running.values().any(|class| class != claimed) || running.len() as i64 != self.size() && !may_have_fallen_ill
        {
            self.wrong(format!("{message:?} is not true: the Running machines are {running:?}"));
        }
    }
}
