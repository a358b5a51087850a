//! `--verify`.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::Value;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{secs, simulate};

#[test]
fn a_verification_that_fails_with_pods_on_the_new_nodes_takes_the_rollout_back() {
    for layout in Layout::USUAL.both_kinds() {
        for flags in
            ["sees-no-pod --check sees-no-pod", "fails-after-soak --soak 1m", "fails-before-deletion --keep-drained 1m"]
        {
            simulate(async {
                let world = layout.running(&[web(6)], &[]).await;
                let machines = world.names(Kind::Machine);
                let run = world.run(&layout.roll("v2", &format!("--on-failure=rollback --verify {flags}"))).await;
                run.exits(4).says("the verification failed");
                world.assert_settled("v1", 3).await;
                assert_eq!((world.names(Kind::Machine), world.ready("web")), (machines, 6));
            });
        }
    }
}

#[test]
fn it_runs_on_the_canary_after_the_soak_and_before_each_kept_machine_goes() {
    for (flags, wanted) in [("", "canary"), ("--soak 1m --keep-drained 1m", "canary soak kept kept kept")] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            let run = world.run(&Layout::USUAL.roll("v2", &format!("-o json --verify passes {flags}"))).await.exits(0);
            let stages: Vec<Value> = run.all("check").iter().map(|check| check["stage"].clone()).collect();
            assert_eq!(stages, Vec::from_iter(wanted.split(' ')));
        });
    }
}

#[test]
fn a_stop_removes_the_canary_that_has_failed_it() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        world.run("rolling-update pool --class v2 --verify fails").await.exits(3).says("--verify CMD");
        sleep(secs(60)).await;
        assert_eq!((world.running("v1"), world.running("v2"), world.ready("web")), (3, 0, 6));
        world.run_idle("resume pool").await.exits(1).says("pass it again with --verify");
        world.run("resume pool --skip-check").await.exits(0);
    });
}

#[test]
fn after_an_approval_it_runs_again_before_the_first_machine_goes() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(12)], &[]).await;
        world.run("rolling-update pool --class v2 --verify passes --stop-after-canary").await.exits(0);
        world.run("resume pool --verify fails").await.exits(3);
        assert_eq!(world.running("v1"), 3);
    });
}

#[test]
fn both_commands_get_the_class_and_the_stage() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(3)], &[]).await;
        let script = crate::world::file("echo \"$MCMCTL_CLASS at $MCMCTL_STAGE\"; false");
        for flag in ["--check", "--verify"] {
            std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
            let flags = format!("--check-timeout 0 --on-failure=rollback {flag} {}", script.display());
            world.run(&format!("rolling-update pool --class v2 {flags}")).await.exits(4).says("v2 at canary");
        }
    });
}
