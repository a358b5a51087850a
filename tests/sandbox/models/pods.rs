//! The Eviction API, the budget controller, the scheduler, the workloads' controllers and MCM's own drain.

use mcmctl::testkit::cluster::error::{ApiResult, Fault};
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::sandbox::fleet::{App, NAMESPACE};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{World, secs, simulate};

fn evict(world: &World, pod: &str, options: Value) -> ApiResult<Value> {
    let eviction = Verb::Create(json!({"deleteOptions": options}));
    world.sandbox.apply(&Request::new(Kind::Pod, NAMESPACE, pod, eviction).to("eviction"))
}

fn db() -> App<'static> {
    App::new("StatefulSet", "db", 3)
}

#[test]
fn an_eviction_spends_the_budget_until_the_pod_is_ready_again() {
    simulate(async {
        let world = Layout::USUAL.running(&[db()], &[("db", 1)]).await;
        evict(&world, "db-0", json!({})).unwrap();
        assert!(world.find(Kind::Pod, "db-0").unwrap()["metadata"]["deletionTimestamp"].is_string());
        assert!(evict(&world, "db-1", json!({})).unwrap_err().message.ends_with("(429)"));
        sleep(secs(2)).await;
        assert!(evict(&world, "db-1", json!({})).is_err());
        sleep(secs(2)).await;
        assert_eq!((world.names(Kind::Pod).join(" "), world.ready("db")), ("db-0 db-1 db-2".to_owned(), 3));
        evict(&world, "db-1", json!({})).unwrap();
    });
}

#[test]
fn an_eviction_with_another_uid_is_a_conflict() {
    simulate(async {
        let world = Layout::USUAL.running(&[db()], &[]).await;
        let error = evict(&world, "db-0", json!({"preconditions": {"uid": "earlier"}})).unwrap_err();
        assert_eq!((error.fault, world.ready("db")), (Fault::Conflict, 3));
    });
}

#[test]
fn an_unready_pod_may_go_while_its_budget_is_met_or_always_allows_it() {
    for (most_away, policy, may_go) in [(1, None, true), (0, None, false), (0, Some("AlwaysAllow"), true)] {
        simulate(async {
            let world = Layout::USUAL.running(&[db()], &[("db", most_away)]).await;
            world.patch(Kind::Budget, "db", json!({"spec": {"unhealthyPodEvictionPolicy": policy}}));
            world.patch(Kind::Pod, "db-0", json!({"status": {"conditions": []}}));
            sleep(secs(1)).await;
            assert_eq!(evict(&world, "db-0", json!({})).is_ok(), may_go, "{most_away} {policy:?}");
        });
    }
}

#[test]
fn the_scheduler_heeds_cordons_taints_and_room() {
    simulate(async {
        let world = Layout { size: 4, processors: 1, ..Layout::USUAL }.running(&[web(1)], &[]).await;
        let nodes = world.names(Kind::Node);
        let taint = |effect: &str| json!({"spec": {"taints": [{"key": "a", "effect": effect}]}});
        world.patch(Kind::Node, &nodes[1], json!({"spec": {"unschedulable": true}}));
        world.patch(Kind::Node, &nodes[2], taint("NoSchedule"));
        world.patch(Kind::Node, &nodes[3], taint("PreferNoSchedule"));
        let mut spreads = Vec::new();
        for replicas in [2, 5] {
            world.patch(Kind::AppDeployment, "web", json!({"spec": {"replicas": replicas}}));
            sleep(secs(5)).await;
            let pods_on = |node: &String| world.nodes_of("web").iter().filter(|other| *other == node).count();
            spreads.push(nodes.iter().map(pods_on).collect::<Vec<_>>());
        }
        assert_eq!(spreads, [[2, 0, 0, 0], [2, 0, 0, 2]]);
        let waiting = world.all(Kind::Pod).into_iter().find(|pod| pod["spec"]["nodeName"] == "").unwrap();
        assert_eq!(waiting["status"]["conditions"][0]["reason"], "Unschedulable");

        world.patch(Kind::Node, &nodes[1], json!({"spec": {"unschedulable": null}}));
        sleep(secs(5)).await;
        assert_eq!(world.ready("web"), 5);
    });
}

#[test]
fn mcm_forces_a_drain_that_a_budget_has_blocked_for_two_hours() {
    simulate(async {
        let world = Layout::USUAL.running(&[db()], &[("db", 0)]).await;
        let machine = world.nodes_of("db").remove(0);
        world.delete(Kind::Machine, &machine);
        sleep(secs(119 * 60)).await;
        assert!(world.departures("db").is_empty());
        sleep(secs(2 * 60)).await;
        assert_eq!((world.departures("db").len(), world.find(Kind::Machine, &machine)), (1, None));
    });
}
