//! A pool of which some machines are to be replaced, and a watcher that counts raw Machines.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::Value;
use tokio::time::sleep;

use super::referee::{is_running, name, replicas};
use super::{World, annotation, secs};

#[derive(Default)]
struct Tally {
    is_running: BTreeMap<String, bool>,
    peak: usize,
    fewest: usize,
    created: usize,
}

impl Tally {
    fn running(&self) -> usize {
        self.is_running.values().filter(|is_running| **is_running).count()
    }
}

pub struct Watched {
    world: Rc<World>,
    /// The names of the Machines that the world began with.
    pub first: Vec<String>,
    revisions: Vec<(String, Option<String>)>,
    tally: Rc<RefCell<Tally>>,
}

impl Deref for Watched {
    type Target = Rc<World>;

    fn deref(&self) -> &Rc<World> {
        &self.world
    }
}

fn revisions(world: &World) -> Vec<(String, Option<String>)> {
    let revision =
        |object: &Value| (name(object), annotation(object, "deployment.kubernetes.io/revision").map(str::to_owned));
    [Kind::Deployment, Kind::Set].into_iter().flat_map(|kind| world.all(kind)).map(|object| revision(&object)).collect()
}

impl Watched {
    /// A `replace` may surge where a rollout may not, so the ceiling is judged here, by the Machines.
    pub async fn of(world: &Rc<World>) -> Self {
        world.terms.take();
        sleep(secs(1)).await;
        let machines = world.all(Kind::Machine);
        let mut tally = Tally::default();
        tally.is_running.extend(machines.iter().map(|machine| (name(machine), is_running(machine))));
        (tally.peak, tally.fewest) = (machines.len(), tally.running());
        let tally = Rc::new(RefCell::new(tally));
        let observer = tally.clone();
        world.sandbox.observe(move |change| {
            let mut tally = observer.borrow_mut();
            if change.kind != Kind::Machine {
                return;
            }
            if change.removed {
                tally.is_running.remove(&name(&change.after));
            } else {
                tally.is_running.insert(name(&change.after), is_running(&change.after));
            }
            tally.created += usize::from(change.before.is_none());
            (tally.peak, tally.fewest) = (tally.peak.max(tally.is_running.len()), tally.fewest.min(tally.running()));
        });
        Self { world: world.clone(), first: world.names(Kind::Machine), revisions: revisions(world), tally }
    }

    /// The most Machines that have existed at once, and the fewest that have been Running.
    pub fn peak_and_fewest(&self) -> (usize, usize) {
        (self.tally.borrow().peak, self.tally.borrow().fewest)
    }

    pub fn created(&self) -> usize {
        self.tally.borrow().created
    }

    /// The places in [`Self::first`] of the machines that have been deleted.
    pub fn lost(&self) -> Vec<usize> {
        let is_lost = |index: &usize| {
            self.find(Kind::Machine, &self.first[*index])
                .is_none_or(|machine| machine["metadata"]["deletionTimestamp"].is_string())
        };
        (0..self.first.len()).filter(is_lost).collect()
    }

    /// `replace` for the machines at these places.
    pub fn command(&self, chosen: &[usize], flags: &str) -> String {
        let names: Vec<&str> = chosen.iter().map(|index| self.first[*index].as_str()).collect();
        format!("replace {} {flags}", names.join(" ")).trim_end().to_owned()
    }

    /// Exactly these machines have gone, every pool is whole and released, and there is no new set or revision.
    pub async fn assert_replaced(&self, chosen: &[usize]) {
        sleep(secs(15)).await;
        assert_eq!(self.lost(), chosen);
        let machines = self.all(Kind::Machine);
        assert_eq!(machines.len() as i64, self.all(Kind::Deployment).iter().map(replicas).sum::<i64>());
        assert!(machines.iter().all(|machine| machine["metadata"]["ownerReferences"][0]["controller"] == true));
        assert_eq!((revisions(self), self.held_leases()), (self.revisions.clone(), Vec::new()));
        self.assert_no_mark_of_a_rollout();
    }
}
