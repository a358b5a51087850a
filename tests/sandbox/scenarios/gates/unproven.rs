//! Only a passed gate promotes a class: no retry, resize or empty pool does.

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::referee::class;
use crate::world::{World, secs, simulate};

#[test]
fn a_retried_command_that_stops_at_a_canary_stays_there() {
    simulate(async {
        for retried in ["resume pool --canary 25% --stop-after-canary", "resume pool --stop-after-canary"] {
            let world = World::deployment(8, 1, 0).await;
            world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
            world.run("resume pool --canary 25% --stop-after-canary").await.exits(0);
            world.run(retried).await.exits(0).says("canary");
            sleep(secs(60)).await;
            assert_eq!(world.running("v2"), 2);
        }
    });
}

#[test]
fn gates_that_are_added_after_the_canary_has_passed_still_apply() {
    simulate(async {
        let world = World::deployment(8, 1, 0).await;
        world.midway("--soak 1s", 2).await.interrupt().await.exits(130);
        world.run("resume pool --stop-after-canary").await.exits(0).says("stopped after its canary");
        assert!(world.running("v2") <= 3);

        let world = World::deployment(8, 1, 0).await;
        world.run("rolling-update pool --class flaps --stop-after-canary").await.exits(0);
        world.run("resume pool --soak 1m").await.exits(3).says("failed its soak");
        assert_eq!(world.running("v1"), 8);
    });
}

#[test]
fn a_pool_that_is_emptied_while_a_gate_is_open_stops_and_grows_on_the_source() {
    simulate(async {
        let gated = [
            "--class never-ready --check fails --soak 10m",
            "--class v2 --soak 10m --stop-after-canary",
            "--class v2 --min-ready 10m",
        ];
        for (flags, limit) in gated.into_iter().zip([json!(null), json!(0), json!(1)]) {
            let world = World::deployment(4, 1, 0).await;
            world.patch_pool(json!({"spec": {"revisionHistoryLimit": limit}}));
            let command = format!("rolling-update pool {flags}");
            let client = world.start(&command);
            sleep(secs(20)).await;
            world.resize(0);
            client.end().await.exits(3).says("is unproven");
            sleep(secs(30)).await;
            assert_eq!(world.names(Kind::Machine), [""; 0]);
            world.run(&command).await.exits(3).says("is unproven");
            world.resize(4);
            sleep(secs(30)).await;
            assert_eq!((world.running("v1"), world.all(Kind::Machine).len()), (4, 4));
        }
    });
}

#[test]
fn a_pool_that_is_empty_from_the_start_takes_the_template_and_says_that_no_gate_ran() {
    simulate(async {
        for world in [World::deployment(0, 1, 0).await, World::bare(0).await] {
            let run = world.run("rolling-update pool --class v2 --check fails").await;
            assert!(!run.exits(0).says("no gate ran").out.contains("passed"));
            world.expect_size(2);
            world.run("scale pool --replicas 2 --wait").await.exits(0);
            world.assert_settled("v2", 2).await;
        }
    });
}

#[test]
fn an_empty_pool_that_is_to_stop_after_its_canary_awaits_approval_and_wakes_on_the_old_class() {
    simulate(async {
        let world = World::deployment(0, 1, 0).await;
        world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0).says("awaits approval");
        world.resize(2);
        sleep(secs(30)).await;
        assert_eq!((world.running("v1"), world.running("v2")), (2, 0));

        world.run("resume pool").await.exits(0);
        world.assert_settled("v2", 2).await;
    });
}

#[test]
fn release_needs_finish_to_pass_over_an_open_gate_though_no_old_machine_is_left() {
    simulate(async {
        let world = World::deployment(1, 0, 1).await;
        world.midway("--soak 10m --check passes", 1).await.kill();
        sleep(secs(20)).await;
        world.run_idle("release pool").await.exits(1).says("--finish");
        let run = world.run("release pool --finish").await.exits(0);
        assert!(!run.out.contains("check"), "{}", run.out);
        world.assert_settled("v2", 1).await;
    });
}

/// The pool turns complete between the command's admission and its next plan.
#[test]
fn a_run_without_the_checks_command_never_passes_the_check() {
    simulate(async {
        let world = World::deployment(1, 0, 1).await;
        let client = world.start("rolling-update pool --class v2 --check passes");
        world.until(|| world.all(Kind::Machine).iter().any(|machine| class(machine) == "v2")).await;
        client.kill();
        let (machine, inner) = (world.names(Kind::Machine).remove(0), world.clone());
        world.refuse.replace(Some(Box::new(move |request| {
            if request.kind == Kind::Deployment {
                inner.set_phase(&machine, "Running");
            }
            None
        })));
        let run = world.run("release pool --finish --take-over").await.exits(0);
        assert!(!run.out.contains("would check") && !run.out.contains("passed"), "{}", run.out);
    });
}

#[test]
fn a_restored_strategy_leaves_the_template_when_every_machine_has_passed() {
    simulate(async {
        let world = World::deployment_on("stuck-drain", 1, 1, 0).await;
        let client = world.start("rolling-update pool --restart=a --check passes");
        world.until(|| world.all(Kind::Machine).iter().any(|m| m["metadata"]["deletionTimestamp"].is_string())).await;
        world.patch_pool(json!({"spec": {"strategy": {"type": "RollingUpdate"}}}));
        client.end().await.exits(5);
        sleep(secs(60)).await;
        assert_eq!(world.pool()["spec"]["template"]["metadata"]["annotations"][keys::RESTART], "a");
        assert_eq!(world.seen().created, 1);
    });
}
