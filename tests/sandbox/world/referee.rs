//! Judges each write of a client as an operator would, from the server's raw JSON.
//!
//! It uses neither the planner nor `PoolView`, and knows nothing of gates: a machine counts if it is Running,
//! and mcmctl has not cordoned its Node.

use std::collections::BTreeSet;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::server::store::Store;
use serde_json::Value;

/// What the bounds are, and how much of the truth the client cannot have seen yet.
#[derive(Clone, Debug)]
pub struct Terms {
    /// A number, or a string such as `25%`.
    pub surge: Value,
    pub unavailable: Value,
    /// Every size that the client may take the pool to have.
    pub desired: BTreeSet<i64>,
    /// Machines that have failed too recently for a late watch to show.
    pub unseen_failures: i64,
    /// Terminating machines count against the ceiling when a set of this class grows.
    pub forward_class: String,
    pub has_ceiling: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Replicas or living machines, whichever is more, summed over the sets.
    committed: i64,
    terminating: i64,
    /// The Running machines that will be left when MCM has acted on the sets' sizes and the machines' priorities.
    running: i64,
    /// Those of them that have been Running for `--min-ready`.
    warm: i64,
    /// The living machines that MCM is about to delete.
    pub given_up: BTreeSet<String>,
}

pub fn objects(store: &Store, kind: Kind) -> impl Iterator<Item = &Value> {
    store.shared(kind).map(|object| &**object)
}

fn phase(machine: &Value) -> &str {
    machine["status"]["currentStatus"]["phase"].as_str().unwrap_or("")
}

fn is_preserved(machine: &Value) -> bool {
    machine["status"]["currentStatus"]["preserveExpiryTime"].is_string()
}

pub fn is_running(machine: &Value) -> bool {
    phase(machine) == "Running" && machine["metadata"]["deletionTimestamp"].is_null()
}

pub fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

pub fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(0)
}

pub fn class(object: &Value) -> &str {
    let spec = object["spec"].get("template").map_or(&object["spec"], |template| &template["spec"]);
    spec["class"]["name"].as_str().unwrap_or("")
}

/// Every object of a pool has its name as a label.
pub fn pool_of(object: &Value) -> &str {
    object["metadata"]["labels"]["name"].as_str().unwrap_or("")
}

pub fn has_our_cordon(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true && node["metadata"]["annotations"]["mcmctl/cordon"].is_string()
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// `warming` names the Running machines that have not been so for `--min-ready` yet.
pub fn tally(store: &Store, pool: Option<&str>, warming: &BTreeSet<String>) -> Tally {
    let mut tally = Tally::default();
    let cordoned: Vec<String> = objects(store, Kind::Node).filter(|node| has_our_cordon(node)).map(name).collect();
    let serves =
        |machine: &Value| is_running(machine) && !cordoned.iter().any(|node| machine["metadata"]["name"] == *node);
    for set in objects(store, Kind::Set).filter(|set| pool.is_none_or(|pool| pool_of(set) == pool)) {
        let made_by_it = objects(store, Kind::Machine)
            .filter(|machine| machine["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"]);
        let (owned, detached): (Vec<&Value>, Vec<&Value>) =
            made_by_it.partition(|machine| machine["metadata"]["ownerReferences"][0]["controller"] == true);
        let serving_outside = detached.into_iter().filter(|machine| serves(machine)).count() as i64;
        (tally.running, tally.warm) = (tally.running + serving_outside, tally.warm + serving_outside);
        let (going, mut living): (Vec<&Value>, Vec<&Value>) = owned
            .into_iter()
            .partition(|machine| is_deleted(machine) || phase(machine) == "Failed" && !is_preserved(machine));
        living.sort_by_key(|machine| {
            let priority = machine["metadata"]["annotations"]["machinepriority.machine.sapcloud.io"].as_str();
            let priority = priority.map_or(3, |number| number.parse::<i64>().unwrap());
            (is_preserved(machine), priority, is_running(machine), machine["metadata"]["creationTimestamp"].as_str())
        });
        // MCM leaves a set without a class as it is, and empties one that is deleted.
        let size = match class(set) {
            "" => living.len(),
            _ if is_deleted(set) => 0,
            _ => replicas(set) as usize,
        };
        tally.given_up.extend(living.iter().rev().skip(size).map(|machine| name(machine)));
        for machine in living.iter().rev().take(size).filter(|machine| serves(machine)) {
            tally.running += 1;
            tally.warm += i64::from(!warming.contains(&name(machine)));
        }
        tally.committed += size.max(living.len()) as i64;
        tally.terminating += going.len() as i64;
    }
    tally
}

impl Terms {
    /// The floor that a deployment's rollout has been given, for a test that names no bounds. It has no ceiling, since a
    /// zone may borrow a surge.
    pub fn of_rollout(store: &Store, pool: &str, record: &Value) -> Option<Self> {
        let deployment = objects(store, Kind::Deployment).find(|deployment| pool_of(deployment) == pool)?;
        let bound = |field: &str| {
            let given = [&record["options"][field], &record["strategy"]["rollingUpdate"][field]];
            given.into_iter().find(|amount| !amount.is_null()).cloned().unwrap_or(0.into())
        };
        let terms = Self {
            surge: bound("maxSurge"),
            unavailable: bound("maxUnavailable"),
            desired: [replicas(deployment)].into(),
            unseen_failures: 0,
            forward_class: String::new(),
            has_ceiling: false,
        };
        (record["strategy"]["type"] == "RollingUpdate").then_some(terms)
    }

    pub fn has_surge(&self) -> bool {
        self.desired.iter().all(|desired| self.bounds(*desired).1 > *desired)
    }

    /// The floor and the ceiling at one size.
    pub fn bounds(&self, desired: i64) -> (i64, i64) {
        let resolve = |amount: &Value, round: fn(f64) -> f64| match amount.as_str() {
            Some(percent) => {
                round(percent.trim_end_matches('%').parse::<f64>().unwrap() * desired as f64 / 100.0) as i64
            }
            None => amount.as_i64().unwrap(),
        };
        let (surge, unavailable) = (resolve(&self.surge, f64::ceil), resolve(&self.unavailable, f64::floor));
        let unavailable = if surge + unavailable == 0 { 1 } else { unavailable };
        ((desired - unavailable).max(0), desired + surge)
    }

    /// The lowest floor that the client may be going by.
    pub fn floor(&self) -> i64 {
        self.desired.iter().map(|desired| self.bounds(*desired).0).min().unwrap() - self.unseen_failures
    }

    /// Judges a write to any object of the given class.
    pub fn judge(&self, class: &str, before: &Tally, after: &Tally) -> Result<(), String> {
        let floor = self.floor();
        let ceiling = self.desired.iter().map(|desired| self.bounds(*desired).1).max().unwrap();
        let size = after.committed + if class == self.forward_class { after.terminating } else { 0 };
        if self.has_ceiling && after.committed > before.committed && size > ceiling + self.unseen_failures {
            return Err(format!("a write took the pool to {size} machines, above its ceiling of {ceiling}"));
        }
        if after.running < before.running && after.running < floor {
            return Err(format!("a write left {} machines Running, below the floor of {floor}", after.running));
        }
        if after.warm < before.warm && after.warm < floor {
            return Err(format!("a write left {} machines past --min-ready, below the floor of {floor}", after.warm));
        }
        Ok(())
    }
}
