//! What is known of one namespace. Lists, watch events and replies may arrive in any order; it never goes back in time.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use super::departures::Departures;
use super::id::Place;
use super::members::Members;
use super::split::{Split, Whole};
use crate::model::objects::{Deployment, Kind, Machine, Meta, Node, Object, Set};
use crate::model::pods::Pods;
use crate::model::values::{Selector, Time};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub place: Place,
    pub deployments: BTreeMap<String, Rc<Deployment>>,
    pub sets: BTreeMap<String, Rc<Set>>,
    pub machines: BTreeMap<String, Rc<Machine>>,
    pub nodes: BTreeMap<String, Rc<Node>>,
    pub pods: Pods,
    /// The Nodes whose marks the server has refused to change.
    pub unmarkable_nodes: BTreeSet<String>,
    /// Machines by the UID of their controller; ownerless ones under the empty string.
    members: HashMap<String, Members>,
    nobody: Members,
    /// The same for sets, so that the work on one pool does not grow with the namespace.
    owned_sets: SetIndex,
    /// The sets that carry the record of a bare rollout, under the names of its source and of its target.
    recording_sets: SetIndex,
    /// By the name of each deployment with a `replace`. One is worked out when it is needed, and dropped at any change.
    splits: HashMap<String, OnceCell<Option<Split>>>,
    pub departures: Departures,
}

/// Groups of sets, each in the order of their names. A group goes with its last set.
#[derive(Clone, Debug, Default)]
struct SetIndex(HashMap<String, BTreeMap<String, Rc<Set>>>);

impl SetIndex {
    fn get<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Set> + use<'a> {
        self.0.get(key).into_iter().flat_map(BTreeMap::values).map(Rc::as_ref)
    }

    fn insert(&mut self, key: &str, set: &Rc<Set>) {
        self.0.entry(key.to_owned()).or_default().insert(set.meta.name.clone(), set.clone());
    }

    fn remove(&mut self, key: &str, set: &Set) {
        let Some(group) = self.0.get_mut(key) else { return };
        group.remove(set.name());
        if group.is_empty() {
            self.0.remove(key);
        }
    }
}

/// The source and the target of the bare rollout whose record the set carries.
fn names_in_record(set: &Set) -> impl Iterator<Item = &String> {
    let bare = set.readable_record().and_then(|record| record.bare.as_ref());
    bare.into_iter().flat_map(|bare| [&bare.source.name, &bare.target.name])
}

fn owner_of(meta: &Meta) -> &str {
    meta.controller().map_or("", |owner| &owner.uid)
}

impl Snapshot {
    pub fn at(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

    pub fn members(&self, set: &Set) -> &Members {
        self.members.get(&set.meta.uid).unwrap_or(&self.nobody)
    }

    pub fn ownerless_machines(&self) -> &Members {
        self.members.get("").unwrap_or(&self.nobody)
    }

    pub fn sets_of<'a>(&'a self, deployment: &'a Deployment) -> impl Iterator<Item = &'a Set> {
        self.owned_sets
            .get(&deployment.meta.uid)
            .filter(|set| set.meta.is_controlled_by(Kind::Deployment, &deployment.meta))
    }

    /// The machines that `replace` has taken out of the set.
    pub fn detached_from<'a>(&'a self, set: &'a Set) -> impl Iterator<Item = &'a Rc<Machine>> {
        self.ownerless_machines().shared().filter(|machine| machine.detached_from() == Some(set.name()))
    }

    /// The two parts of the set whose machines the deployment's `replace` is about.
    pub fn split_of(&self, deployment: &Deployment) -> Option<&Split> {
        let work_out = || {
            let record = deployment.readable_record()?;
            let replacing = record.replacing.as_ref()?;
            let set = self.sets.get(&replacing.set)?;
            let whole = Whole { set, members: self.members(set), detached: self.detached_from(set).collect() };
            Some(if record.is_abort() { whole.backwards(replacing) } else { whole.forwards(replacing) })
        };
        self.splits.get(deployment.name())?.get_or_init(work_out).as_ref()
    }

    fn forget_splits(&mut self) {
        self.splits.values_mut().for_each(|split| drop(split.take()));
    }

    pub fn ownerless_sets(&self) -> impl Iterator<Item = &Set> {
        self.owned_sets.get("").filter(|set| set.owner().is_none())
    }

    pub fn sets_aside_from<'a>(&'a self, deployment: &'a Deployment) -> impl Iterator<Item = &'a Set> {
        self.owned_sets.get("").filter(|set| set.aside_from().is_some_and(|owner| owner.uid == deployment.meta.uid))
    }

    /// The sets that carry the record of a bare rollout from or to this name. A deployment may have adopted one since.
    pub fn sets_with_record_naming<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Set> + use<'a> {
        self.recording_sets.get(name)
    }

    /// A Machine's Node. Two clusters can have Nodes of one name, so it has to be the same VM too.
    pub fn node_of(&self, machine: &Machine) -> Option<&Node> {
        let node = self.nodes.get(machine.node()?)?;
        node.belongs_to(machine).then_some(node)
    }

    pub fn meta(&self, kind: Kind, name: &str) -> Option<&Meta> {
        match kind {
            Kind::Deployment => self.deployments.get(name).map(|found| &found.meta),
            Kind::Set => self.sets.get(name).map(|found| &found.meta),
            Kind::Machine => self.machines.get(name).map(|found| &found.meta),
            Kind::Node => self.nodes.get(name).map(|found| &found.meta),
            Kind::Pod => self.pods.get(name).map(|found| &found.meta),
            Kind::Budget => self.pods.budgets.get(name).map(|found| &found.meta),
            Kind::Claim => self.pods.storage.claims.get(name).map(|found| &found.meta),
            Kind::Volume => self.pods.storage.volumes.get(name).map(|found| &found.meta),
            _ => None,
        }
    }

    /// Takes in an object unless something newer is known. Returns whether anything changed.
    pub fn update(&mut self, kind: Kind, object: Object, now: Time) -> bool {
        let meta = object.meta();
        let is_known = self.meta(kind, &meta.name).is_some_and(|known| meta.version <= known.version);
        if is_known || self.departures.outdates(kind, meta) {
            return false;
        }
        let name = meta.name.clone();
        match object {
            Object::Deployment(deployment) => self.put_deployment(deployment),
            Object::Set(set) => self.put_set(set),
            Object::Node(node) => drop(self.nodes.insert(name, node)),
            Object::Machine(machine) => self.update_machine(machine, now),
            Object::Pod(pod) => self.pods.insert(pod, now),
            Object::Claim(claim) => self.pods.storage.put_claim(claim),
            Object::Volume(volume) => self.pods.storage.put_volume(volume),
            Object::Budget(budget) => drop(self.pods.budgets.insert(name, budget)),
            Object::Other(_) => return false,
        }
        true
    }

    fn put_deployment(&mut self, deployment: Rc<Deployment>) {
        let name = deployment.meta.name.clone();
        self.discard(Kind::Deployment, &name);
        if deployment.readable_record().is_some_and(|record| record.replacing.is_some()) {
            self.splits.insert(name.clone(), OnceCell::new());
        }
        self.deployments.insert(name, deployment);
    }

    /// Takes in a set whatever is known of it. `sets` is changed only through this, or the index would fall behind.
    pub fn put_set(&mut self, set: Rc<Set>) {
        self.discard_set(set.name());
        self.owned_sets.insert(owner_of(&set.meta), &set);
        for name in names_in_record(&set) {
            self.recording_sets.insert(name, &set);
        }
        self.sets.insert(set.meta.name.clone(), set);
    }

    fn discard_set(&mut self, name: &str) {
        self.forget_splits();
        let Some(set) = self.sets.remove(name) else { return };
        self.owned_sets.remove(owner_of(&set.meta), &set);
        for name in names_in_record(&set) {
            self.recording_sets.remove(name, &set);
        }
    }

    fn update_machine(&mut self, mut machine: Rc<Machine>, now: Time) {
        let before = self.take_machine(machine.name());
        if machine.is_healthy() {
            Rc::make_mut(&mut machine).healthy_since = match before.filter(|old| old.meta.uid == machine.meta.uid) {
                Some(before) if before.is_healthy() => before.healthy_since,
                Some(_) => now,
                // The API rounds times down to the second.
                None => (machine.phase_since + Duration::from_secs(1)).min(now),
            };
        }
        self.members.entry(owner_of(&machine.meta).to_owned()).or_default().insert(&machine);
        self.machines.insert(machine.meta.name.clone(), machine);
    }

    fn take_machine(&mut self, name: &str) -> Option<Rc<Machine>> {
        self.forget_splits();
        let machine = self.machines.remove(name)?;
        let owner = owner_of(&machine.meta);
        if let Some(members) = self.members.get_mut(owner) {
            members.remove(&machine);
            if members.is_empty() {
                self.members.remove(owner);
            }
        }
        Some(machine)
    }

    /// Notes that an object was deleted, or left a watch's selector, at the version in `meta`.
    pub fn remove(&mut self, kind: Kind, meta: &Meta) {
        self.departures.note_left(kind, &meta.uid, meta.version);
        if self.meta(kind, &meta.name).is_some_and(|known| known.version <= meta.version) {
            self.discard(kind, &meta.name);
        }
    }

    /// Notes that the server no longer has the object with this UID.
    pub fn remove_for_good(&mut self, kind: Kind, name: &str, uid: &str) {
        self.departures.note_not_found(kind, uid);
        if self.meta(kind, name).is_some_and(|known| known.uid == uid) {
            self.discard(kind, name);
        }
    }

    /// Ends a list taken at `version`: what it did not name, and has not appeared since, is gone. Returns whether
    /// there was any such object.
    pub fn complete_list(&mut self, kind: Kind, selector: &Selector, version: u64, named: &HashSet<String>) -> bool {
        let known: Vec<&Meta> = match kind {
            Kind::Deployment => self.deployments.values().map(|known| &known.meta).collect(),
            Kind::Set => self.sets.values().map(|known| &known.meta).collect(),
            Kind::Machine => self.machines.values().map(|known| &known.meta).collect(),
            Kind::Node => self.nodes.values().map(|known| &known.meta).collect(),
            Kind::Pod => self.pods.all().map(|known| &known.meta).collect(),
            Kind::Budget => self.pods.budgets.values().map(|known| &known.meta).collect(),
            Kind::Claim => self.pods.storage.claims.values().map(|known| &known.meta).collect(),
            Kind::Volume => self.pods.storage.volumes.values().map(|known| &known.meta).collect(),
            _ => Vec::new(),
        };
        let is_missing =
            |meta: &&Meta| meta.version <= version && selector.matches(&meta.labels) && !named.contains(&meta.name);
        let missing: Vec<String> = known.into_iter().filter(is_missing).map(|meta| meta.name.clone()).collect();
        missing.iter().for_each(|name| self.discard(kind, name));
        self.departures.note_list(kind, selector, version);
        self.pods.knows_budgets |= kind == Kind::Budget;
        self.pods.storage.is_known |= kind == Kind::Volume;
        !missing.is_empty()
    }

    fn discard(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Deployment => drop((self.deployments.remove(name), self.splits.remove(name))),
            Kind::Set => self.discard_set(name),
            Kind::Machine => drop(self.take_machine(name)),
            Kind::Node => drop(self.nodes.remove(name)),
            Kind::Pod => self.pods.remove(name),
            Kind::Claim => self.pods.storage.remove_claim(name),
            Kind::Volume => self.pods.storage.remove_volume(name),
            Kind::Budget => drop(self.pods.budgets.remove(name)),
            _ => {}
        }
    }
}
