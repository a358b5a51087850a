//! What is known of one namespace. Lists, watch events and replies may arrive in any order; it never goes back in time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use super::members::Members;
use crate::model::objects::kind::Kind;
use crate::model::objects::machine::Machine;
use crate::model::objects::meta::Meta;
use crate::model::objects::node::Node;
use crate::model::objects::object::Object;
use crate::model::objects::workload::{Deployment, Set};
use crate::model::values::selector::Selector;
use crate::model::values::time::Time;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub deployments: BTreeMap<String, Rc<Deployment>>,
    pub sets: BTreeMap<String, Rc<Set>>,
    pub machines: BTreeMap<String, Rc<Machine>>,
    pub nodes: BTreeMap<String, Rc<Node>>,
    /// Machines by the UID of their controller; ownerless ones under the empty string.
    members: HashMap<String, Members>,
    nobody: Members,
    /// The same for sets, so that the work on one pool does not grow with the namespace.
    owned_sets: HashMap<String, BTreeMap<String, Rc<Set>>>,
    /// The versions at which complete lists were taken. Anything older that they cover is stale.
    lists: Vec<(Kind, Selector, u64)>,
    /// The versions at which objects went away, by UID.
    gone: HashMap<String, u64>,
}

fn owner_of(meta: &Meta) -> &str {
    meta.controller().map_or("", |owner| &owner.uid)
}

impl Snapshot {
    pub fn members(&self, set: &Set) -> &Members {
        self.members.get(&set.meta.uid).unwrap_or(&self.nobody)
    }

    pub fn ownerless_machines(&self) -> &Members {
        self.members.get("").unwrap_or(&self.nobody)
    }

    pub fn sets_of<'a>(&'a self, deployment: &'a Deployment) -> impl Iterator<Item = &'a Set> {
        self.sets_under(&deployment.meta.uid)
            .filter(|set| set.meta.is_controlled_by(Kind::Deployment, &deployment.meta))
    }

    pub fn ownerless_sets(&self) -> impl Iterator<Item = &Set> {
        self.sets_under("").filter(|set| set.meta.controller().is_none())
    }

    fn sets_under(&self, owner: &str) -> impl Iterator<Item = &Set> {
        self.owned_sets.get(owner).into_iter().flat_map(BTreeMap::values).map(Rc::as_ref)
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
            _ => None,
        }
    }

    /// Takes in an object unless something newer is known. Returns whether anything changed.
    pub fn update(&mut self, kind: Kind, object: Object, now: Time) -> bool {
        let meta = object.meta();
        let known = self.meta(kind, &meta.name).map(|known| known.version);
        let newest = known.max(self.gone.get(&meta.uid).copied());
        let covers = |(listed, selector, version): &(Kind, Selector, u64)| {
            meta.version <= *version && *listed == kind && selector.matches(&meta.labels)
        };
        if newest.is_some_and(|newest| meta.version <= newest) || self.lists.iter().any(covers) {
            return false;
        }
        let name = meta.name.clone();
        match object {
            Object::Deployment(deployment) => drop(self.deployments.insert(name, deployment)),
            Object::Set(set) => self.put_set(set),
            Object::Node(node) => drop(self.nodes.insert(name, node)),
            Object::Machine(machine) => self.update_machine(machine, now),
            Object::Other(_) => return false,
        }
        true
    }

    /// Takes in a set whatever is known of it. `sets` is changed only through this, or the index would fall behind.
    pub fn put_set(&mut self, set: Rc<Set>) {
        self.discard_set(set.name());
        let siblings = self.owned_sets.entry(owner_of(&set.meta).to_owned()).or_default();
        siblings.insert(set.meta.name.clone(), set.clone());
        self.sets.insert(set.meta.name.clone(), set);
    }

    fn discard_set(&mut self, name: &str) {
        if let Some(siblings) = self.sets.remove(name).and_then(|set| self.owned_sets.get_mut(owner_of(&set.meta))) {
            siblings.remove(name);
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
        let machine = self.machines.remove(name)?;
        if let Some(members) = self.members.get_mut(owner_of(&machine.meta)) {
            members.remove(&machine);
        }
        Some(machine)
    }

    /// Notes that an object was deleted, or left a watch's selector, at the version in `meta`.
    pub fn remove(&mut self, kind: Kind, meta: &Meta) {
        let gone = self.gone.entry(meta.uid.clone()).or_default();
        *gone = meta.version.max(*gone);
        if self.meta(kind, &meta.name).is_some_and(|known| known.version <= meta.version) {
            self.discard(kind, &meta.name);
        }
    }

    /// Notes that the server no longer has the object with this UID.
    pub fn remove_for_good(&mut self, kind: Kind, name: &str, uid: &str) {
        self.gone.insert(uid.to_owned(), u64::MAX);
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
            _ => Vec::new(),
        };
        let is_missing =
            |meta: &&Meta| meta.version <= version && selector.matches(&meta.labels) && !named.contains(&meta.name);
        let missing: Vec<String> = known.into_iter().filter(is_missing).map(|meta| meta.name.clone()).collect();
        missing.iter().for_each(|name| self.discard(kind, name));
        match self.lists.iter_mut().find(|list| list.0 == kind && list.1 == *selector) {
            Some(list) => list.2 = list.2.max(version),
            None => self.lists.push((kind, selector.clone(), version)),
        }
        !missing.is_empty()
    }

    fn discard(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Deployment => drop(self.deployments.remove(name)),
            Kind::Set => self.discard_set(name),
            Kind::Machine => drop(self.take_machine(name)),
            Kind::Node => drop(self.nodes.remove(name)),
            _ => {}
        }
    }
}
