//! How pools are named and recognised, and what a snapshot keeps of them.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::object::Object;
use mcmctl::testkit::model::pool::id::{Place, PoolKind};
use mcmctl::testkit::model::pool::snapshot::Snapshot;
use mcmctl::testkit::model::pool::view::managers::worker_pool_by_names;
use mcmctl::testkit::model::values::time::Time;
use serde_json::json;

#[test]
fn the_indexes_keep_no_entry_for_an_owner_whose_objects_have_gone() {
    let mut snapshot = Snapshot::default();
    for (kind, number) in [(Kind::Set, 1), (Kind::Machine, 2)] {
        let owner = json!({"apiVersion": "v1", "kind": "Any", "name": "owner", "uid": "owner", "controller": true});
        let name = format!("object-{number}");
        let meta = json!({"name": name, "uid": name, "resourceVersion": "1", "ownerReferences": [owner]});
        let object = Object::decode(kind, &json!({"metadata": meta})).unwrap();
        snapshot.update(kind, object.clone(), Time::default());
        assert!(format!("{snapshot:?}").contains("\"owner\""));
        snapshot.remove(kind, object.meta());
        assert!(!format!("{snapshot:?}").contains("\"owner\""), "{snapshot:?}");
    }
}

#[test]
fn pools_of_one_name_differ_by_cluster_and_by_namespace_and_print_alike() {
    let pool = |cluster, namespace| Place::new(cluster, namespace).pool(PoolKind::Deployment, "workers");
    for other in [pool("west", "dev"), pool("east", "live")] {
        assert_ne!(other, pool("east", "dev"));
        assert_eq!(other.to_string(), "mcd/workers");
    }
}

#[test]
fn gardeners_names_give_the_worker_pool_and_no_others_do() {
    let cases = [
        ("shoot--a--b-cpu-z1", "shoot--a--b-cpu-z1-0a1b2", Some("cpu")),
        ("shoot--a--b-big-zfs-z12", "shoot--a--b-big-zfs-0a1b2-z12", Some("big-zfs")),
        ("shoot--a--b-cpu", "shoot--a--b-cpu-0a1b2", Some("cpu")),
        ("shoot--a--b-cpu-z1", "shoot--a--b-cpu-z1-large", None),
        ("shoot--a--b-cpu-z1", "shoot--a--b-cpu-z2-0a1b2", None),
        ("cpu-z1", "cpu-z1-0a1b2", None),
    ];
    for (name, class, worker_pool) in cases {
        assert_eq!(worker_pool_by_names("shoot--a--b", name, class), worker_pool, "{name} with {class}");
    }
}
