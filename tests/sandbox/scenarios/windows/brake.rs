//! `--while`.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::{World, secs, simulate};

#[test]
fn while_the_brake_fails_nothing_goes_the_pool_scales_and_the_class_does_not_fail() {
    for pulled_after in [1, 7, 9, 11, 16, 20] {
        simulate(async {
            let world = Layout { size: 4, ..Layout::USUAL }.running(&[web(8)], &[("web", 1)]).await;
            let run = world.start("rolling-update pool --class v2 --while no-alert --timeout 1m --on-failure=rollback");
            sleep(secs(pulled_after)).await;
            world.set_alert(true);
            sleep(secs(3)).await;
            let evictions = world.evictions_asked();
            sleep(secs(20)).await;
            let old_machines = world.running("v1");
            world.run("status pool").await.says("--while");
            world.resize(6);
            sleep(secs(600)).await;
            assert_eq!(
                (world.running("v1") >= old_machines, world.evictions_asked()),
                (true, evictions),
                "{pulled_after}"
            );
            assert!(world.running("v1") + world.running("v2") >= 6 && world.our_cordons().is_empty());
            world.set_alert(false);
            run.end().await.exits(0);
            world.assert_settled("v2", 6).await;
        });
    }
}

#[test]
fn the_brake_is_asked_before_the_first_write() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.set_alert(true);
        let run = world.start("rolling-update pool --class v2 --while no-alert");
        sleep(secs(300)).await;
        assert_eq!(*world.writes.borrow(), []);
        world.set_alert(false);
        run.end().await.exits(0);
    });
}

#[test]
fn resume_needs_the_brake_again_since_its_command_is_never_stored() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let run = world.midway("--while no-alert --when-closed=stop", 1).await;
        world.set_alert(true);
        let stopped = run.end().await.exits(7);
        assert!(!json!([world.all(Kind::Deployment), world.all(Kind::Lease)]).to_string().contains("no-alert"));
        world.run_idle("resume pool").await.exits(1).says("--skip-while");
        world.run_idle("resume pool --while no-alert").await.exits(7);
        stopped.says("--while CMD");
        world.run("resume pool --skip-while").await.exits(0);
    });
}
