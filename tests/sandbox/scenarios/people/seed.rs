//! Choosing and ordering the shoots of a seed, and reading what happened in them.

use serde_json::Value;
use tokio::time::sleep;

use crate::world::seed::Seed;
use crate::world::{secs, simulate};

#[test]
fn each_entry_of_namespaces_is_finished_before_the_next_begins() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.run("rolling-update --namespaces c,* --exclude-namespaces b --all --restart=a --parallel 5")
            .await
            .exits(0);
        assert_eq!(seed.created(), ["c1", "c2", "a1", "a2"]);
        assert!(!seed.has_written_to("b"));
        let listed = seed.run("get --namespaces c,a -o name").await.out;
        assert_eq!(Vec::from_iter(listed.lines().map(|line| &line[line.len() - 2..])), ["c1", "c2", "a1", "a2"]);
    });
}

#[test]
fn a_namespace_that_matches_nothing_is_named_before_any_write() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.run_idle("rolling-update --namespaces a,dev-* --all --restart=a").await.exits(1).says("matches dev-*");
        seed.run("status --exclude-namespaces x,b,c").await.exits(0).says("x matches no namespace");
    });
}

#[test]
fn skip_busy_leaves_out_the_rollouts_of_others_and_goes_on_with_its_own() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.run("rolling-update --namespaces a --all --restart=other --stop-after-canary").await.exits(0);
        let _rival = seed.start("rolling-update --namespaces b --all --restart=other --min-ready 1h");
        let first_attempt = seed.start("rolling-update --namespaces c --all --restart=a");
        sleep(secs(2)).await;
        first_attempt.kill();
        let summary =
            seed.run("rolling-update -A --all --restart=a --skip-busy -o json").await.exits(0).events().pop().unwrap();
        let results = summary["pools"].as_array().unwrap().iter().map(|pool| pool["result"].as_str().unwrap());
        assert_eq!(Vec::from_iter(results), ["skipped", "skipped", "skipped", "succeeded", "succeeded", "succeeded"]);
    });
}

#[test]
fn the_history_of_a_seed_has_the_runs_of_the_night_with_their_causes() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.run("rolling-update --namespaces c --all --restart=old").await.exits(0);
        sleep(secs(600)).await;
        seed.run("rolling-update --namespaces b --all --restart=a --check fails --on-failure=rollback").await.exits(4);
        seed.run("rolling-update --namespaces a --all --restart=a --change-cause patch_night").await.exits(0);
        let runs = seed.run("history -A --runs --since 5m -o json").await.exits(0).document()["runs"].take();
        let brief = |run: &Value| format!("{} {} {}", run["namespace"], run["pool"], run["result"]).replace('"', "");
        assert_eq!(
            Vec::from_iter(runs.as_array().unwrap().iter().map(brief)),
            ["b mcd/b1 rolled-back", "a mcd/a1 succeeded", "a mcd/a2 succeeded"]
        );
        seed.run("history -A --runs")
            .await
            .says("NAMESPACE   POOL")
            .says("the check of b1")
            .says("patch night")
            .says("mcd/c2");
        assert_eq!(seed.run("get -A -o json").await.document()["items"][2]["lastRun"]["result"], "rolled-back");
    });
}

#[test]
fn a_lock_across_the_seed_keeps_a_patch_night_off_one_shoot() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.run("lock --namespaces b --all --reason incident").await.exits(0);
        seed.run("rolling-update -A --all --restart=a").await.exits(0).says("mcd/b2 is left out");
        assert_eq!(seed.created(), ["a1", "a2", "c1", "c2"]);
    });
}
