//! What happened last night: Events, `history --runs`, and who has paused a pool.

use std::rc::Rc;

use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::gardener::{CLEARS_PAUSED, Setting, Z1};
use crate::world::{Client, World, annotation, secs, simulate};

const LEASE: &str = "mcmctl-runs-mcd-pool";

fn start_as(world: &Rc<World>, user: &'static str, command: &str) -> Client {
    let client = world.start(command);
    client.network.user.set(Some(user));
    client
}

async fn runs_of(world: &Rc<World>, pool: &str) -> Vec<Value> {
    let listed = world.run(&format!("history {pool} --runs -o json")).await.exits(0).document();
    listed["runs"].as_array().unwrap().clone()
}

/// One field of each run.
async fn column(world: &Rc<World>, pool: &str, field: &str) -> Vec<Value> {
    runs_of(world, pool).await.iter().map(|run| run[field].clone()).collect()
}

/// The type and the reason of each Event that is about neither scaling nor a Node, in the order of their creation.
fn milestones(world: &World) -> Vec<String> {
    let mut events = world.all(Kind::Event);
    events.retain(|event| event["reason"] != "ScalingMachineSet" && event["involvedObject"]["kind"] != "Node");
    events.sort_by_key(|event| event["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap());
    events
        .iter()
        .map(|event| format!("{} {}", event["type"].as_str().unwrap(), event["reason"].as_str().unwrap()))
        .collect()
}

fn store_list(world: &World, list: &str) {
    world.delete(Kind::Lease, LEASE);
    world.create(Kind::Lease, json!({"metadata": {"name": LEASE, "annotations": {"mcmctl/runs": list}}}));
}

fn stored_list(world: &World) -> String {
    annotation(&world.find(Kind::Lease, LEASE).unwrap(), "mcmctl/runs").unwrap().to_owned()
}

#[test]
fn a_failed_check_is_remembered_after_its_events_have_gone() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.run_idle("history pool --runs").await.exits(0).says("no run of mcmctl is recorded");
        let command =
            "rolling-update pool --class v3 --check refuses-v3 --on-failure rollback --change-cause new_kernel";
        start_as(&world, "alice", command).end().await.exits(4);
        assert_eq!(
            milestones(&world),
            ["Normal RolloutStarted", "Warning CheckFailed", "Normal DeploymentRollback", "Warning RolloutRolledBack"]
        );
        assert!(world.writes.borrow().iter().all(|write| !format!("{write:?}").contains("refuses-v3")));

        world.names(Kind::Event).iter().for_each(|event| world.delete(Kind::Event, event));
        let listed = world.run_idle("history pool --runs").await.exits(0);
        insta::assert_snapshot!(listed.out);
        world.run_idle("history pool --runs -o yaml").await.exits(0).says("exitCode: 4").says("user: alice");
        let owner = &world.find(Kind::Lease, LEASE).unwrap()["metadata"]["ownerReferences"][0];
        assert_eq!(owner["uid"], world.pool()["metadata"]["uid"]);
    });
}

#[test]
fn each_gate_has_one_event_however_many_machines_pass_it() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        world.run("rolling-update pool --class v2 --min-ready 2s --check passes --soak 5s").await.exits(0);
        let reasons = ["RolloutStarted", "CheckPassed", "MinReadyPassed", "CanaryPassed", "RolloutCompleted"];
        assert_eq!(milestones(&world), reasons.map(|reason| format!("Normal {reason}")));
        world.run("rolling-update pool --class flaps --soak 1m").await.exits(3);
        assert_eq!(milestones(&world)[6..], ["Warning GateFailed", "Warning RolloutFailed"]);
    });
}

#[test]
fn status_says_who_paused_the_pool_until_it_is_resumed() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let rollout = world.midway("", 1).await;
        start_as(&world, "bob", "pause pool").end().await.exits(0);
        rollout.end().await.exits(5);
        assert_eq!(column(&world, "pool", "message").await, ["bob has paused mcd/pool"]);
        assert_eq!(milestones(&world), ["Normal RolloutStarted", "Normal RolloutPaused"]);

        let stop = async || world.run("status pool -o json").await.document()["stopped"].take();
        let paused = stop().await;
        sleep(secs(600)).await;
        world.expect_size(5);
        world.run("scale pool --replicas 5").await.exits(0);
        assert_eq!(stop().await, paused);
        world.run("status pool").await.says("Paused:   by bob at 2026-01-01T00:00:").says("(10m");

        let resumed = start_as(&world, "carol", "resume pool");
        sleep(secs(1)).await;
        assert_eq!(stop().await, Value::Null);
        resumed.interrupt().await.exits(130);
        world.run("status pool").await.says("Stopped:  at 2026-01-01T00:10:").says("in a run of carol");
        assert_eq!(column(&world, "pool", "result").await, ["paused", "interrupted"]);
    });
}

#[test]
fn a_pause_of_the_controllers_rollout_has_a_name_and_one_by_hand_has_none() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        world.patch_class("v2");
        world.until(|| world.running("v2") == 1).await;
        start_as(&world, "bob", "pause pool").end().await.exits(0);
        world.run("status pool").await.says("Paused:   by bob at");
        assert_eq!(milestones(&world), ["Normal RolloutTakenOver", "Normal RolloutPaused"]);

        let resumed = world.start("resume pool");
        sleep(secs(1)).await;
        world.patch_pool(json!({"spec": {"paused": true}}));
        resumed.end().await.exits(5);
        world.run("status pool").await.says("Paused:   with spec.paused at");
    });
}

#[test]
fn runs_that_were_killed_or_taken_over_say_so() {
    simulate(async {
        let world = World::deployment(8, 1, 0).await;
        let killed = world.midway("", 1).await;
        assert_eq!(column(&world, "pool", "result").await, ["running"]);
        killed.kill();
        sleep(secs(60)).await;
        let dead = runs_of(&world, "pool").await.remove(0);
        assert!(dead["result"] == "abandoned" && dead["ended"].as_str().unwrap() < "2026-01-01T00:00:10Z", "{dead}");

        let overtaken = start_as(&world, "alice", "resume pool");
        world.until(|| world.running("v2") >= 3).await;
        start_as(&world, "bob", "resume pool --take-over").end().await.exits(0);
        overtaken.end().await.exits(6);
        let runs = runs_of(&world, "pool").await;
        assert_eq!(runs[0], dead);
        assert_eq!(
            [&runs[1]["user"], &runs[1]["result"], &runs[1]["message"]],
            ["alice", "superseded", "bob took the pool over"]
        );
        assert_eq!([&runs[2]["command"], &runs[2]["result"]], ["resume --take-over", "succeeded"]);
        let take_overs: Vec<String> =
            milestones(&world).into_iter().filter(|event| event.ends_with("TakenOver")).collect();
        assert_eq!(take_overs, ["Warning RolloutTakenOver", "Normal RolloutTakenOver"]);
    });
}

#[test]
fn a_server_that_names_nobody_leaves_the_local_account_marked_as_unverified() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let client = world.start("rolling-update pool --class v2");
        client.network.user.set(None);
        client.end().await.exits(0);
        assert_eq!(column(&world, "pool", "user").await, [Value::Null]);
        world.run("history pool --runs").await.says(" (unverified)");
    });
}

#[test]
fn ten_runs_are_kept() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let earlier: Vec<Value> = (0..10).map(|id| json!({"id": id.to_string(), "result": "succeeded"})).collect();
        store_list(&world, &json!({"version": 1, "runs": earlier}).to_string());
        world.run("rolling-update pool --restart=cve-1").await.exits(0);
        let list: Value = serde_json::from_str(&stored_list(&world)).unwrap();
        assert_eq!(list["runs"].as_array().unwrap().len(), 10);
        assert_eq!((&list["runs"][0]["id"], &list["runs"][9]["restart"]), (&json!("1"), &json!("cve-1")));
    });
}

#[test]
fn a_list_that_cannot_be_read_is_left_alone_and_stops_no_rollout() {
    for (list, cause) in
        [("{\"version\": 1, \"ru", "is damaged"), ("{\"version\": 3, \"runs\": []}", "from a later mcmctl")]
    {
        simulate(async {
            let world = World::deployment(1, 1, 0).await;
            store_list(&world, list);
            world.run("rolling-update pool --class v2").await.exits(0).says(cause);
            world.run_idle("history pool --runs").await.exits(1).says(cause).says("delete lease mcmctl-runs-mcd-pool");
            assert_eq!(stored_list(&world), list);
        });
    }
}

#[test]
fn a_replace_is_a_run_and_does_not_borrow_the_cause_of_its_revision() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.run("rolling-update pool --class v2 --change-cause upgrade").await.exits(0);
        // This referee counts by sets, which a replace takes machines out of. Its own tests have one that can follow.
        world.terms.take();
        let machine = world.names(Kind::Machine).remove(0);
        world.run(&format!("replace {machine}")).await.exits(0);
        let run = runs_of(&world, "pool").await.remove(1);
        assert_eq!(
            [&run["command"], &run["change"]],
            [&format!("replace {machine}"), "replacement of 1 machine on class v2"]
        );
        assert_eq!(run["changeCause"], Value::Null);
    });
}

#[test]
fn the_runs_follow_a_bare_set_to_its_new_name() {
    simulate(async {
        let world = World::bare(2).await;
        world.run("rolling-update mcs/pool --class v2").await.exits(0);
        world.run("rolling-update mcs/pool next --class v3 --stop-after-canary").await.exits(0);
        assert_eq!(column(&world, "mcs/next", "result").await, ["succeeded", "paused"]);
        // Either set may yet be deleted, and would take the list with it.
        assert_eq!(world.all(Kind::Lease)[0]["metadata"]["ownerReferences"], Value::Null);
        world.run("resume mcs/next").await.exits(0);
        assert_eq!(column(&world, "mcs/next", "result").await, ["succeeded", "paused", "succeeded"]);
        assert_eq!(world.names(Kind::Lease), ["mcmctl-runs-mcs-next"]);
        assert_eq!(world.all(Kind::Lease)[0]["metadata"]["ownerReferences"][0]["name"], "next");
    });
}

#[test]
fn a_guard_that_stands_by_adds_nothing_to_the_failure() {
    simulate(async {
        let shoot = Setting { zones: &[2], release: CLEARS_PAUSED, ..Setting::WITH_POLICY }.shoot().await;
        let guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        sleep(secs(30)).await;
        guard.interrupt().await;
        let _next = shoot.guard("--check refuses-v3").await;
        sleep(secs(30)).await;
        assert_eq!(column(&shoot, Z1, "result").await, ["failed"]);

        start_as(&shoot, "alice", &format!("resume {Z1}")).end().await;
        sleep(secs(30)).await;
        assert_eq!(column(&shoot, Z1, "user").await, ["operator", "alice", "operator"]);
    });
}

#[test]
fn a_guard_that_puts_a_pause_back_keeps_who_asked_for_it() {
    simulate(async {
        let shoot = Setting { release: CLEARS_PAUSED, ..Setting::ONE_ZONE }.shoot().await;
        let _guard = shoot.guard("--soak 10m").await;
        shoot.update("v2");
        sleep(secs(1)).await;
        start_as(&shoot, "bob", &format!("pause {Z1}")).end().await.exits(0);
        sleep(secs(30)).await;
        shoot.stop_reconciling();
        sleep(secs(10)).await;
        assert_eq!(column(&shoot, Z1, "result").await, ["paused"]);
        shoot.run(&format!("status {Z1}")).await.says("Paused:   by bob at");
    });
}

#[test]
fn a_guard_that_meets_the_same_error_every_minute_takes_one_entry() {
    simulate(async {
        let shoot = Setting { zones: &[2], ..Setting::WITH_POLICY }.shoot().await;
        shoot.reconcile_every(secs(300));
        let _guard = shoot.guard("").await;
        let is_new_set = |kind, verb: &str| kind == Kind::Set && verb.starts_with("create");
        shoot.refuse.replace(Some(Box::new(move |request| {
            is_new_set(request.kind, &request.to_string()).then(|| ApiError::from_status(403, &Value::Null))
        })));
        shoot.update("v2");
        sleep(secs(200)).await;
        let runs = runs_of(&shoot, Z1).await;
        assert!(runs.len() == 1 && runs[0]["repeats"].as_u64() >= Some(2), "{runs:#?}");
    });
}
