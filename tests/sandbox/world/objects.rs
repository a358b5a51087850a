//! Reads and changes the objects of a world directly, as an operator or the autoscaler would.

use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::cloud::phase_patch;
use mcmctl::testkit::sandbox::fleet::NAMESPACE;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::referee::{class, is_running, name, objects, replicas};
use super::{World, secs};

/// Text that appears in an object only while a rollout has left something on it.
const MARKS_OF_A_ROLLOUT: [&str; 14] = [
    "mcmctl/surge",
    "mcmctl/cost-before",
    "mcmctl/rollout",
    "mcmctl/fence",
    "mcmctl/held",
    "mcmctl/detached",
    "mcmctl/aside",
    "mcmctl/priority",
    "mcmctl/drain",
    "mcmctl/cordon",
    "External",
    "\"paused\"",
    "scale-down-disabled-by",
    "PreferNoSchedule",
];

impl World {
    pub fn all(&self, kind: Kind) -> Vec<Value> {
        objects(&self.sandbox.store(), kind).cloned().collect()
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<Value> {
        self.sandbox.apply(&Request::get(kind, NAMESPACE, name)).ok()
    }

    pub fn pool(&self) -> Value {
        self.find(Kind::Deployment, "pool").unwrap()
    }

    pub fn set_of(&self, wanted: &str) -> Value {
        self.all(Kind::Set).into_iter().find(|set| class(set) == wanted).unwrap()
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        objects(&self.sandbox.store(), kind).map(name).collect()
    }

    /// The Leases that have a holder, unlike those that keep a pool's runs.
    pub fn held_leases(&self) -> Vec<String> {
        self.all(Kind::Lease).iter().filter(|lease| !lease["spec"]["holderIdentity"].is_null()).map(name).collect()
    }

    pub fn running(&self, wanted: &str) -> usize {
        objects(&self.sandbox.store(), Kind::Machine)
            .filter(|machine| is_running(machine) && class(machine) == wanted)
            .count()
    }

    pub fn patch(&self, kind: Kind, name: &str, patch: Value) {
        let request = Request::new(kind, NAMESPACE, name, Verb::MergePatch(patch.clone()));
        self.sandbox.apply(&if patch["status"].is_null() { request } else { request.to("status") }).unwrap();
    }

    pub fn patch_pool(&self, patch: Value) {
        self.patch(Kind::Deployment, "pool", patch);
    }

    pub fn patch_class(&self, class: &str) {
        self.patch_pool(json!({"spec": {"template": {"spec": {"class": {"name": class}}}}}));
    }

    pub fn create(&self, kind: Kind, object: Value) {
        self.sandbox.apply(&Request::create(kind, NAMESPACE, object)).unwrap();
    }

    pub fn delete(&self, kind: Kind, name: &str) {
        self.sandbox.apply(&Request::new(kind, NAMESPACE, name, Verb::Delete(json!({})))).ok();
    }

    /// As the autoscaler does.
    pub fn resize(&self, size: u32) {
        self.expect_size(size);
        self.patch_pool(json!({"spec": {"replicas": size}}));
    }

    pub fn set_phase(&self, machine: &str, phase: &str) {
        self.expect_failure();
        self.patch(Kind::Machine, machine, phase_patch(phase, "HealthCheck", "Processing", "ill", self.sandbox.now()));
    }

    /// The pool runs exactly this, nothing of a rollout is left, and the controller finds nothing to do.
    pub async fn assert_settled(&self, wanted: &str, size: usize) {
        let sizes_before = self.sizes_of_sets_in_use();
        sleep(secs(15)).await;
        assert_eq!(self.sizes_of_sets_in_use(), sizes_before, "the controller moved the sets");
        assert_eq!(self.running(wanted), size, "Running machines of {wanted}");
        assert_eq!(self.all(Kind::Machine).len(), size, "machines in all");
        assert_eq!(self.held_leases(), [""; 0]);
        self.assert_no_mark_of_a_rollout();
    }

    pub fn assert_no_mark_of_a_rollout(&self) {
        for kind in [Kind::Deployment, Kind::Set, Kind::Machine, Kind::Node, Kind::Pod] {
            for object in self.all(kind) {
                let text = object.to_string();
                assert!(MARKS_OF_A_ROLLOUT.iter().all(|mark| !text.contains(mark)), "a mark is left on {text}");
            }
        }
    }

    fn sizes_of_sets_in_use(&self) -> Vec<(String, i64)> {
        let sets = self.all(Kind::Set);
        sets.iter().filter(|set| replicas(set) > 0).map(|set| (name(set), replicas(set))).collect()
    }
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}
