//! A restart is named as one, and a dry run says what would happen.

use mcmctl::testkit::sandbox::fleet::built_in;

use crate::world::gardener::Setting;
use crate::world::{World, epoch, secs, simulate};

#[test]
fn a_restart_is_named_wherever_the_classes_would_say_nothing() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let stopped = world.run("rolling-update pool --restart=cve-1 --stop-after-canary").await.exits(0);
        stopped.says("restart cve-1 on class v1, revision 2");
        let refused = world.run("rolling-update pool --class v2").await.exits(1);
        refused.says("has an unfinished rollout (restart cve-1 on class v1)");
        world.run("rolling-update pool --rollback").await.exits(0).says("undoing the restart cve-1 on class v1");
        let run = world.run("rolling-update pool --restart=cve-2 -o json").await.exits(0);
        assert_eq!(run.all("start")[0]["change"], "restart cve-2 on class v1");
    });
}

#[test]
fn a_guard_that_tidies_up_after_a_revert_says_that_the_pool_stays_on_its_class() {
    simulate(async {
        let shoot = Setting { zones: &[2], ..Setting::WITH_POLICY }.shoot().await;
        let guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        tokio::time::sleep(secs(30)).await;
        shoot.update("v1");
        shoot.assert_all_well("v1", &[2]).await;
        guard.interrupt().await.says("the pool stays on class");
    });
}

#[test]
fn a_dry_run_says_what_would_happen() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let dry_run = async |command: &str| world.run_idle(&format!("{command} --dry-run")).await.exits(0);
        dry_run("rolling-update pool --class v2").await.says("mcd/pool would be rolled out: 2 machines");
        dry_run("scale pool --replicas 3").await.says("mcd/pool would be scaled from 2 to 3");
        dry_run("replace pool --older-than 1h").await.says("would replace 2 machines");
        let to_the_canary = "rolling-update pool --class v2 --stop-after-canary";
        dry_run(to_the_canary).await.says("would stop after its canary").says("the pool would be paused");
        world.run(to_the_canary).await.exits(0);
        dry_run("rolling-update pool --rollback").await.says("mcd/pool would be rolled back");
        dry_run("release pool --finish").await.says("would be released; the controller would finish the rollout");
    });
}

#[test]
fn a_failing_rollout_says_its_wait_once_and_leads_with_the_cause() {
    simulate(async {
        let world = World::with_pods(built_in(epoch()), 1).await;
        let run = world.run("rolling-update workers --class pods-never-ready --on-failure=rollback").await.exits(4);
        let lines: Vec<&str> = run.out.lines().chain(run.err.lines()).collect();
        for line in &lines {
            assert!(line.chars().count() <= 240, "{line}");
            assert!(lines.iter().filter(|other| *other == line).count() <= 3, "{line}");
        }
        assert!(run.out.contains("still waiting after 9m"), "{}", run.out);
        let error: Vec<&str> = run.err.lines().skip_while(|line| !line.starts_with("error:")).collect();
        assert!(error[0].contains("no progress for 30m") && error[1].starts_with("  "), "{error:?}");
    });
}
