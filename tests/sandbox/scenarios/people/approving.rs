//! A second person approves a canary from what `status` says.

use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::gardener::{CPU, Setting, Z1, Z2, Z3};
use crate::world::{secs, simulate};

#[test]
fn status_has_all_that_it_takes_to_approve() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let flags = "--check passes --soak 10s --stop-after-canary --change-cause new_kernel -o json";
        let run = world.run(&format!("rolling-update pool --class v2 {flags}")).await.exits(0);
        let text = world
            .run("status pool")
            .await
            .says("Begun:    by operator")
            .says("Cause:    new kernel")
            .says("2 of its 2 Pods ready now");
        assert!(text.out.starts_with("Pool:"), "{}", text.out);
        let status = world.run("status pool -o json").await.document();
        let gates = status["gates"]
            .as_array()
            .unwrap()
            .iter()
            .map(|gate| (gate["gate"].as_str().unwrap(), gate["result"] == "passed" && gate["at"].is_string()));
        assert_eq!(
            Vec::from_iter(gates),
            [("check", true), ("pods", true), ("soak", true), ("canary", true), ("approval", false)]
        );
        assert_eq!(status["approval"], run.result()["approval"]);

        let command = status["command"].as_str().unwrap();
        assert!(run.result()["hints"].to_string().contains(command) && text.out.contains(command), "{command}");
        world.run(&command.replace("mcmctl ", "").replace("CMD", "passes")).await.exits(0);
        let last_run = world.run("status pool -o json").await.document()["lastRun"].take();
        assert_eq!((&last_run["result"], &last_run["approval"]), (&json!("succeeded"), &status["approval"]));
    });
}

#[test]
fn pods_that_are_down_on_the_canary_come_first() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
        world.break_pods_on("v2");
        sleep(secs(10)).await;
        let status = world.run("status pool").await;
        assert!(status.out.starts_with("Trouble:  2 of the 2 Pods on the canary are not ready"), "{}", status.out);
        assert_eq!(world.run("status pool -o json").await.document()["canaryPods"][0]["ready"], false);
    });
}

#[test]
fn status_names_the_gate_that_has_failed() {
    for (flags, gate) in [
        ("v2 --check fails", "check failed"),
        ("flaps --soak 1m --no-drain", "soak failed"),
        ("pods-never-ready --timeout 30s", "pods failed"),
    ] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            world.leave_unjudged("a machine falls ill, and MCM drains it");
            world.run(&format!("rolling-update pool --class {flags}")).await.exits(3);
            world.run("status pool").await.says(gate);
        });
    }
}

#[test]
fn one_approval_covers_the_zones_of_a_worker_pool_and_each_runs_its_own_gates() {
    for (pools, is_guard_replaced) in [(Z1, false), (CPU, false), (Z1, true)] {
        simulate(async {
            let shoot = Setting::WITH_POLICY.shoot().await;
            let mut guard = shoot.guard("--stop-after-canary --check passes").await;
            shoot.update("v2");
            sleep(secs(60)).await;
            let approval = shoot.run(&format!("status {Z1} -o json")).await.document()["approval"].take();
            shoot.run(&format!("resume {pools}")).await.exits(0).says(&format!("covers mcd/{Z2} too"));
            if is_guard_replaced {
                guard.kill();
                guard = shoot.guard("--stop-after-canary --check passes").await;
            }
            sleep(secs(120)).await;
            assert_eq!(shoot.running_on("v2"), [2, 2, 2]);
            assert_eq!(
                shoot.run(&format!("get {Z3} -o json")).await.document()["items"][0]["lastRun"]["approval"],
                approval
            );

            shoot.update("v3");
            sleep(secs(120)).await;
            assert_eq!(shoot.running_on("v3"), [1, 0, 0], "another target needs another approval");
            guard.interrupt().await.says(&format!("{Z3}: the check passed"));
        });
    }
}

#[test]
fn a_stop_that_was_asked_for_is_no_error_of_the_resume_that_led_to_it() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let _guard = shoot.guard("--stop-after-canary --soak 30s").await;
        shoot.update("v2");
        sleep(secs(15)).await;
        shoot
            .run(&format!("resume {CPU}"))
            .await
            .exits(0)
            .says("stopped after its canary")
            .says("whose canary awaits approval");
        sleep(secs(5)).await;
        let runs = shoot.run("history --all --runs -o json").await.document()["runs"].take();
        assert!(runs.as_array().unwrap().iter().all(|run| run["result"] != "succeeded"), "{runs}");
    });
}
