//! Only evidence against a class fails it.

use std::rc::Rc;

use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use mcmctl::testkit::sandbox::pods::workloads::QUOTA_SAYS;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::world::apps::{Layout, web};
use crate::world::kinds::without_probe;
use crate::world::referee::name;
use crate::world::{World, secs, simulate};

const ROLL: &str = "rolling-update pool --class v2 --timeout 1m --on-failure=rollback";

fn refusal(code: u16, message: &str) -> ApiError {
    ApiError::from_status(code, &json!({"message": message}))
}

/// The rollout has stopped, has not gone back, and nothing says that its class has failed.
async fn assert_unjudged(world: &Rc<World>) {
    let status = world.run("status pool").await.says("it stopped with its class unjudged");
    assert!(!status.out.contains("it failed"), "{}", status.out);
    world.run("get --problems").await.says("blocked");
}

#[test]
fn a_failed_login_is_named_at_once() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world
            .refuse
            .replace(Some(Box::new(|request| (request.kind == Kind::Pod).then(|| refusal(401, "Unauthorized")))));
        let began = Instant::now();
        world.run(ROLL).await.exits(1).says("Unauthorized (401)").says("class v2, which stays unjudged");
        assert!(began.elapsed() < secs(20));
        assert_unjudged(&world).await;
    });
}

#[test]
fn a_quota_that_refuses_the_replacement_is_named() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let quota = |words: Option<&str>| json!({"metadata": {"annotations": {QUOTA_SAYS: words}}});
        world.patch(Kind::AppDeployment, "web", quota(Some("exceeded quota: compute")));
        world.run(ROLL).await.exits(3).says("Deployment default/web has 5 of its 6 Pods ready; its controller cannot create another: exceeded quota: compute");
        assert_unjudged(&world).await;
        world.patch(Kind::AppDeployment, "web", quota(None));
        world.run("resume pool").await.exits(0);
    });
}

#[test]
fn the_reason_of_a_kubelet_that_rejects_a_pod_is_shown() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let client = world.start("rolling-update pool --class pods-never-ready --timeout 1m");
        let is_placed = |pod: &Value| pod["status"].is_null() && pod["spec"]["nodeName"] != "";
        world.until(|| world.all(Kind::Pod).iter().any(is_placed)).await;
        let pod = name(&world.all(Kind::Pod).into_iter().find(is_placed).unwrap());
        world.patch(
            Kind::Pod,
            &pod,
            json!({"status": {"phase": "Failed", "reason": "OutOfcpu", "message": "Node didn't have enough resource"}}),
        );
        client
            .end()
            .await
            .exits(3)
            .says(&format!("has rejected default/{pod}: OutOfcpu: Node didn't have enough resource"));
    });
}

#[test]
fn a_blocked_budget_is_no_failure_of_the_class() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6), App::new("StatefulSet", "db", 1)], &[("db", 0)]).await;
        let client = world.start(&format!("{ROLL} --drain-timeout 5m"));
        world.until(|| world.evictions_asked().contains(&"db-0".to_owned())).await;
        world.run("get --problems").await.says("eviction-blocked");
        client.end().await.exits(3);
        assert_unjudged(&world).await;
    });
}

#[test]
fn an_outage_of_the_nodes_cluster_counts_against_no_clock() {
    for class in ["v2", "pods-crash"] {
        for seconds_in in [2, 7, 9, 20, 30] {
            simulate(async {
                let world = Layout::USUAL.running(&[without_probe(web(6))], &[]).await;
                world.move_nodes_to_shoot();
                let client = world.start(&format!(
                    "rolling-update pool --class {class} --timeout 1m --drain-timeout 30s --target-context shoot"
                ));
                sleep(secs(seconds_in)).await;
                world.cut_off_shoot(200);
                client.end().await.exits(if class == "v2" { 0 } else { 3 });
                assert_eq!(world.running("v1"), if class == "v2" { 0 } else { 3 });
            });
        }
    }
}

#[test]
fn a_deadline_that_passes_in_an_outage_rolls_nothing_back() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world.move_nodes_to_shoot();
        let client = world.start(&format!("{ROLL} --keep-drained 20s --deadline 2m --target-context shoot"));
        world.until(|| world.departures("web").len() == 2 && world.ready("web") == 6).await;
        sleep(secs(1)).await;
        world.cut_off_shoot(150);
        client.end().await.exits(3).says("stays unjudged");
    });
}

#[test]
fn a_controller_that_is_down_fails_no_class() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.controllers.take();
        world.run(ROLL).await.exits(3).says("seems not to be running").says("stays unjudged");
    });
}

#[test]
fn a_check_that_cannot_be_run_judges_nothing() {
    for command in ["./no/such/check", "/dev/null"] {
        simulate(async {
            let world = World::deployment(3, 1, 0).await;
            world
                .run(&format!(
                    "rolling-update pool --class v2 --on-failure=rollback --check-timeout 0 --check {command}"
                ))
                .await
                .exits(3)
                .says("could not be run");
            assert_unjudged(&world).await;
            world.run("resume pool --check passes").await.exits(0);
        });
    }
}

#[test]
fn a_deadline_that_the_waits_alone_would_pass_is_refused() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        for (flag, span) in
            [("--keep-drained", "15s"), ("--soak", "40s"), ("--min-ready", "40s"), ("--update-period", "20s")]
        {
            world
                .run_idle(&format!("{ROLL} {flag} {span} --deadline 30s"))
                .await
                .exits(1)
                .says(&format!("{flag} alone takes"));
        }
    });
}
