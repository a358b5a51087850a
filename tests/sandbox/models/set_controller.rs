//! The sandbox's set controller: whom it deletes, and how much of a large set it has to look at.

use std::rc::Rc;

use mcmctl::testkit::cluster::Change;
use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::machine::Machine;
use mcmctl::testkit::model::objects::object::Object;
use mcmctl::testkit::model::objects::pool_object::Set;
use mcmctl::testkit::model::pool::snapshot::Snapshot;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::controllers::label_index::LabelIndex;
use mcmctl::testkit::sandbox::controllers::set_controller;
use mcmctl::testkit::sandbox::fleet::{Builder, NAMESPACE};
use mcmctl::testkit::sandbox::server::store::Store;
use serde_json::json;

use crate::world::epoch;
use crate::world::referee::objects;

/// One bare set, as the controller sees it.
struct Controller {
    store: Store,
    world: Snapshot,
    index: LabelIndex,
}

impl Controller {
    fn new(size: u32) -> Self {
        let mut builder = Builder::new(epoch());
        builder.bare_set("pool", size, "v1");
        let mut world = Snapshot::default();
        for kind in [Kind::Set, Kind::Machine] {
            for object in objects(&builder.store, kind) {
                world.update(kind, Object::decode(kind, object).unwrap(), epoch());
            }
        }
        Self { store: builder.store, world, index: LabelIndex::default() }
    }

    fn set(&self) -> Rc<Set> {
        self.world.sets["pool"].clone()
    }

    fn oldest_first(&self) -> Vec<String> {
        let mut machines: Vec<&Rc<Machine>> = self.world.machines.values().collect();
        machines.sort_by_key(|machine| machine.meta.created);
        machines.iter().map(|machine| machine.name().to_owned()).collect()
    }

    fn patch(&mut self, kind: Kind, name: &str, patch: serde_json::Value) {
        let is_status = !patch["status"].is_null();
        let request = Request::new(kind, NAMESPACE, name, Verb::MergePatch(patch));
        let reply = self.store.apply(&if is_status { request.to("status") } else { request }, epoch()).unwrap();
        let object = Object::decode(kind, &reply).unwrap();
        self.world.update(kind, object.clone(), epoch());
        self.index.note(&Change::Updated(object));
    }

    /// How many Machines a reconcile looks at, and the names of those that it writes to.
    fn reconcile(&mut self) -> (usize, Vec<String>) {
        let set = self.set();
        let suspects = self.index.suspects(&self.world, &set);
        let writes = set_controller::reconcile_suspecting(&self.world, &set, &suspects);
        let to_machines = writes.into_iter().filter(|write| write.kind == Kind::Machine);
        (suspects.len(), to_machines.map(|write| write.name).collect())
    }
}

#[test]
fn a_reconcile_for_each_machine_of_a_set_looks_at_each_only_twice_in_all() {
    let mut controller = Controller::new(500);
    let (mut looked_at, _) = controller.reconcile();
    for machine in controller.oldest_first() {
        controller.patch(Kind::Machine, &machine, json!({"metadata": {"labels": {"touched": "yes"}}}));
        looked_at += controller.reconcile().0;
    }
    assert_eq!(looked_at, 2 * 500);
}

#[test]
fn a_machine_that_stops_matching_is_released_whether_it_or_the_selector_changed() {
    let mut controller = Controller::new(3);
    let machines = controller.oldest_first();
    assert_eq!(controller.reconcile().1, [""; 0]);
    controller.patch(Kind::Machine, &machines[1], json!({"metadata": {"labels": {"name": "other"}}}));
    // The write is not applied here, as if it had failed, so the next reconcile has to make it again.
    for _ in 0..2 {
        assert_eq!(controller.reconcile().1, [machines[1].clone()]);
    }
    controller.patch(Kind::Set, "pool", json!({"spec": {"selector": {"matchLabels": {"zone": "a"}}}}));
    assert_eq!(controller.reconcile().1.len(), 3);
}

/// The controller takes its victims from the index that the planner reads too, so this states MCM's order apart from both.
#[test]
fn a_scale_down_deletes_by_preservation_priority_mark_phase_and_age() {
    let mut controller = Controller::new(11);
    let machines = controller.oldest_first();
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let in_phase = |phase: &str| json!({"status": {"currentStatus": {"phase": phase}}});
    // The youngest machine gets the first of these, so age alone would give the opposite order.
    let first_to_last = [
        annotated(keys::PRIORITY, "1"),
        annotated(keys::MARKED_FOR_DELETION, "2026-01-01T00:00:00Z"),
        in_phase("CrashLoopBackOff"),
        in_phase("Unknown"),
        in_phase("Pending"),
        in_phase("Available"),
    ];
    for (machine, patch) in machines.iter().rev().zip(first_to_last) {
        controller.patch(Kind::Machine, machine, patch);
    }
    let preserved = json!({"status": {"currentStatus": {"preserveExpiryTime": "2026-02-01T00:00:00Z"}}});
    controller.patch(Kind::Machine, &machines[0], preserved);
    controller.patch(Kind::Machine, &machines[1], annotated(keys::PRIORITY, "4"));
    controller.patch(Kind::Set, "pool", json!({"spec": {"replicas": 0}}));
    let expected = [10, 9, 8, 7, 6, 5, 2, 3, 4, 1, 0].map(|index| machines[index].clone());
    assert_eq!(controller.reconcile().1, expected);
}
