//! Counts the machines as they come and go, from the server's own stream of changes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::Sandbox;
use mcmctl::testkit::sandbox::server::store::Entry;
use tokio::time::Instant;

use super::referee::{class, is_running, name, objects};

/// What has happened to the machines since the world began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    /// The most machines that existed at once, terminating ones included.
    pub peak: i64,
    /// The fewest machines that were Running at once.
    pub floor: i64,
    pub created: i64,
    pub deleted: i64,
}

pub struct Census {
    pub seen: Seen,
    existing: i64,
    running: i64,
    /// When each machine of `v2` began to run.
    joined: BTreeMap<String, Instant>,
}

impl Census {
    pub fn follow(sandbox: &Sandbox) -> Rc<RefCell<Self>> {
        let existing = objects(&sandbox.store(), Kind::Machine).count() as i64;
        let running = objects(&sandbox.store(), Kind::Machine).filter(|machine| is_running(machine)).count() as i64;
        let seen = Seen { peak: existing, floor: running, created: 0, deleted: 0 };
        let census = Rc::new(RefCell::new(Self { seen, existing, running, joined: BTreeMap::new() }));
        let follower = census.clone();
        sandbox.observe(move |change| follower.borrow_mut().note(change));
        census
    }

    fn note(&mut self, change: &Entry) {
        if change.kind != Kind::Machine {
            return;
        }
        if change.before.is_none() {
            self.seen.created += 1;
            self.existing += 1;
        }
        if change.removed {
            self.seen.deleted += 1;
            self.existing -= 1;
        }
        let ran_before = change.before.as_deref().is_some_and(is_running);
        let runs_now = is_running(&change.after);
        self.running += i64::from(runs_now) - i64::from(ran_before);
        if runs_now && !ran_before && class(&change.after) == "v2" {
            self.joined.insert(name(&change.after), Instant::now());
        }
        self.seen.peak = self.seen.peak.max(self.existing);
        self.seen.floor = self.seen.floor.min(self.running);
    }

    /// The machines of `v2` that began to run less than `age` ago.
    pub fn joined_within(&self, age: Duration) -> BTreeSet<String> {
        let recent = self.joined.iter().filter(|(_, since)| since.elapsed() < age);
        recent.map(|(name, _)| name.clone()).collect()
    }
}
