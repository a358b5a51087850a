//! Typical rollouts on small pools, written down decision by decision. `README.md` says how to read them.

mod decisions;
mod page;
mod story;

use self::story::Story;
use crate::world::apps::{Layout, web};
use crate::world::{World, simulate};

/// Compares the story with `snapshots/NAME.snap`.
fn assert_transcript(name: &str, story: &Story) {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, story.transcript());
    });
}

#[test]
fn plain() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 1 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(3, 1, 0).await, opening);
        story.run("rolling-update pool --class v2", 0).await;
        story.world.assert_settled("v2", 3).await;
        assert_transcript("plain", &story);
    });
}

#[test]
fn no_surge() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 0 and maxUnavailable 1.";
        let story = Story::begin(World::deployment(3, 0, 1).await, opening);
        story.run("rolling-update pool --class v2", 0).await;
        story.world.assert_settled("v2", 3).await;
        assert_transcript("no_surge", &story);
    });
}

#[test]
fn canary_with_soak() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 2 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(3, 2, 0).await, opening);
        story.run("rolling-update pool --class v2 --canary 1 --soak 1m", 0).await;
        story.world.assert_settled("v2", 3).await;
        assert_transcript("canary_with_soak", &story);
    });
}

#[test]
fn failed_check() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 1 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(3, 1, 0).await, opening);
        story.run("rolling-update pool --class v2 --check fails", 3).await;
        assert_eq!(story.world.running("v1"), 3);
        assert_transcript("failed_check", &story);
    });
}

#[test]
fn rollback_on_failure() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 1 and maxUnavailable 1.";
        let story = Story::begin(World::deployment(3, 1, 1).await, opening);
        story.run("rolling-update pool --class never-ready --timeout 1m --on-failure=rollback", 4).await;
        story.world.assert_settled("v1", 3).await;
        assert_transcript("rollback_on_failure", &story);
    });
}

#[test]
fn ctrl_c_and_resume() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 1 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(3, 1, 0).await, opening);
        let client = story.start("rolling-update pool --class v2");
        story.world.until(|| story.world.running("v1") < 3).await;
        story.press_ctrl_c(client).await;
        story.run("resume pool", 0).await;
        story.world.assert_settled("v2", 3).await;
        assert_transcript("ctrl_c_and_resume", &story);
    });
}

#[test]
fn abort() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 1 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(3, 1, 0).await, opening);
        let client = story.start("rolling-update pool --class v2");
        story.world.until(|| story.world.running("v1") < 3).await;
        client.kill();
        story.remark("The process is killed. Its Lease has to expire before another run can start.");
        story.run("rolling-update pool --rollback", 0).await;
        story.world.assert_settled("v1", 3).await;
        assert_transcript("abort", &story);
    });
}

#[test]
fn resize() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 1 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(3, 1, 0).await, opening);
        let client = story.start("rolling-update pool --class v2");
        story.world.until(|| story.world.running("v1") < 3).await;
        story.remark("The autoscaler grows the pool to 5 machines.");
        story.world.resize(5);
        story.end(client, 0).await;
        story.world.assert_settled("v2", 5).await;
        assert_transcript("resize", &story);
    });
}

#[test]
fn scale_at_a_canary() {
    simulate(async {
        let opening = "A deployment of 2 machines on the class v1, with maxSurge 1 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(2, 1, 0).await, opening);
        story.run("rolling-update pool --class v2 --stop-after-canary", 0).await;
        story.world.expect_size(4);
        story.run("scale pool --replicas 4 --wait", 0).await;
        story.run("resume pool", 0).await;
        story.world.assert_settled("v2", 4).await;
        assert_transcript("scale_at_a_canary", &story);
    });
}

#[test]
fn recreate() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with the strategy Recreate.";
        let story = Story::begin(World::recreate("v1", 3).await, opening);
        story.run("rolling-update pool --class v2", 0).await;
        story.world.assert_settled("v2", 3).await;
        assert_transcript("recreate", &story);
    });
}

#[test]
fn bare_set_with_rename() {
    simulate(async {
        let opening = "A set of 2 machines on the class v1, which no deployment owns.";
        let story = Story::begin(World::bare(2).await, opening);
        story.run("rolling-update pool --class v2", 0).await;
        story.world.assert_settled("v2", 2).await;
        assert_transcript("bare_set_with_rename", &story);
    });
}

#[test]
fn taking_over_from_the_controller() {
    simulate(async {
        let opening = "A deployment of 3 machines on the class v1, with maxSurge 1 and maxUnavailable 0.";
        let story = Story::begin(World::deployment(3, 1, 0).await, opening);
        story.remark("Someone changes the class to v2, and the controller begins to roll the pool.");
        story.world.patch_class("v2");
        story.world.until(|| story.world.running("v1") < 3).await;
        story.run("rolling-update pool --class v2", 0).await;
        story.world.assert_settled("v2", 3).await;
        assert_transcript("taking_over_from_the_controller", &story);
    });
}

#[test]
fn drain() {
    simulate(async {
        let opening = "A deployment of 2 machines on the class v1, with maxSurge 1 and maxUnavailable 0. They run 6 \
            Pods of web, whose budget lets 2 be away.";
        let world = Layout { size: 2, ..Layout::USUAL }.running(&[web(6)], &[("web", 2)]).await;
        let story = Story::begin(world, opening);
        story.run("rolling-update pool --class v2", 0).await;
        story.world.assert_settled("v2", 2).await;
        assert_transcript("drain", &story);
    });
}

#[test]
fn bad_image() {
    simulate(async {
        let opening = "A deployment of 2 machines on the class v1, with maxSurge 1 and maxUnavailable 0. They run 6 \
            Pods of web, which has no budget.";
        let story = Story::begin(Layout { size: 2, ..Layout::USUAL }.running(&[web(6)], &[]).await, opening);
        story.run("rolling-update pool --class pods-never-ready --timeout 1m --on-failure=rollback", 4).await;
        story.world.assert_settled("v1", 2).await;
        assert_transcript("bad_image", &story);
    });
}
