//! Holds a whole seed in little memory, and hands it out one pool at a time.
//!
//! An object takes several times as much memory once it is decoded, so it is kept as text until its turn.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_json::Value;

use crate::cluster::{ApiResult, Scope};
use crate::driver::locate;
use crate::driver::session::Session;
use crate::model::objects::{Kind, Machine, Object, PoolObject};
use crate::model::pool::{Place, PoolId, PoolKind, Snapshot};
use crate::model::values::{Selector, Time};

/// In place of an owner's UID, this files what has no owner, and the sets of a bare rollout even if they have one.
const NO_OWNER: &str = "";

#[derive(Default)]
struct Namespace {
    deployments: Vec<Packed>,
    /// Both by the UID of their owner.
    sets: HashMap<String, Vec<Packed>>,
    machines: HashMap<String, Vec<PackedMachine>>,
}

struct Packed {
    uid: String,
    json: Box<str>,
}

enum PackedMachine {
    Healthy(Box<str>),
    /// Its text would lack what the diagnosis needs.
    Other(Rc<Machine>),
}

impl PackedMachine {
    fn of(machine: Rc<Machine>) -> Self {
        if machine.is_healthy() { Self::Healthy(pack(&machine.to_json())) } else { Self::Other(machine) }
    }

    fn unpack(self) -> Object {
        match self {
            Self::Healthy(json) => unpack(Kind::Machine, &json),
            Self::Other(machine) => Object::Machine(machine),
        }
    }
}

impl Packed {
    fn of(object: &PoolObject) -> Self {
        Self { uid: object.meta.uid.clone(), json: pack(&object.json) }
    }

    fn unpack_into(&self, snapshot: &mut Snapshot, kind: Kind, now: Time) {
        snapshot.update(kind, unpack(kind, &self.json), now);
    }
}

/// The copy has no spare room, which the string that it was written to has.
fn pack(json: &Value) -> Box<str> {
    json.to_string().as_str().into()
}

fn unpack(kind: Kind, json: &str) -> Object {
    Object::decode(kind, &mut serde_json::Deserializer::from_str(json)).expect("it was decoded before it was packed")
}

/// Lists one namespace, or all for the empty string. Each pool comes with a snapshot that has all of its objects.
pub async fn pools<'a>(
    session: &'a Session,
    namespace: &str,
    selector: &'a Selector,
) -> ApiResult<impl Iterator<Item = (Rc<Snapshot>, PoolId)> + use<'a>> {
    let mut namespaces: BTreeMap<String, Namespace> = BTreeMap::new();
    for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
        let take = |is_first_page: bool, objects: Vec<Object>| {
            if is_first_page {
                namespaces.values_mut().for_each(|namespace| namespace.clear(kind));
            }
            for object in objects {
                namespaces.entry(object.meta().namespace.clone()).or_default().add(object, selector);
            }
        };
        session.control.list_pages(&Scope::all(kind, namespace), take).await?;
    }
    let now = session.control.now();
    let unpack = move |(name, namespace): (String, Namespace)| {
        namespace.into_pools(Place::new(&session.server, &name), selector, now)
    };
    Ok(namespaces.into_iter().flat_map(unpack))
}

impl Namespace {
    fn clear(&mut self, kind: Kind) {
        match kind {
            Kind::Deployment => self.deployments.clear(),
            Kind::Set => self.sets.clear(),
            _ => self.machines.clear(),
        }
    }

    fn add(&mut self, object: Object, selector: &Selector) {
        let owner = object.meta().controller().map_or(NO_OWNER, |owner| &owner.uid).to_owned();
        match object {
            Object::Deployment(deployment) if selector.matches(&deployment.meta.labels) => {
                self.deployments.push(Packed::of(&deployment));
            }
            Object::Set(set) => {
                let is_in_bare_rollout = set.readable_record().is_some_and(|record| record.bare.is_some());
                let owner = if is_in_bare_rollout { NO_OWNER.to_owned() } else { owner };
                self.sets.entry(owner).or_default().push(Packed::of(&set));
            }
            Object::Machine(machine) => self.machines.entry(owner).or_default().push(PackedMachine::of(machine)),
            _ => {}
        }
    }

    fn into_pools(
        mut self,
        place: Place,
        selector: &Selector,
        now: Time,
    ) -> impl Iterator<Item = (Rc<Snapshot>, PoolId)> + use<> {
        // Any pool may be about to adopt what has no owner, so every snapshot has that.
        let mut shared = Snapshot::at(place);
        self.unpack_sets_of(NO_OWNER, &mut shared, now);
        self.move_machines_of(NO_OWNER, &mut shared, now);
        let shared = Rc::new(shared);
        let bare: Vec<_> = locate::select(&shared, selector).into_iter().map(|id| (shared.clone(), id)).collect();

        let deployments = std::mem::take(&mut self.deployments).into_iter().filter_map(move |deployment| {
            let mut snapshot = Snapshot::clone(&shared);
            deployment.unpack_into(&mut snapshot, Kind::Deployment, now);
            self.unpack_sets_of(&deployment.uid, &mut snapshot, now);
            let id = snapshot.place.pool(PoolKind::Deployment, snapshot.deployments.keys().next()?);
            Some((Rc::new(snapshot), id))
        });
        bare.into_iter().chain(deployments)
    }

    fn unpack_sets_of(&mut self, owner: &str, snapshot: &mut Snapshot, now: Time) {
        for set in self.sets.remove(owner).unwrap_or_default() {
            set.unpack_into(snapshot, Kind::Set, now);
            self.move_machines_of(&set.uid, snapshot, now);
        }
    }

    fn move_machines_of(&mut self, owner: &str, snapshot: &mut Snapshot, now: Time) {
        for machine in self.machines.remove(owner).unwrap_or_default() {
            snapshot.update(Kind::Machine, machine.unpack(), now);
        }
    }
}
