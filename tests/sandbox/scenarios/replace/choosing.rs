//! Which machines `replace` takes, and what it refuses.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::replacing::Watched;
use crate::world::{World, secs, simulate};

async fn pool_of_4() -> Watched {
    Watched::of(&World::deployment(4, 1, 0).await).await
}

#[test]
fn a_machine_is_replaced_by_any_of_its_names_and_a_rerun_changes_nothing() {
    for (kind, is_node) in [("", false), ("mc/", false), ("", true), ("node/", true)] {
        simulate(async {
            let pool = pool_of_4().await;
            pool.patch(Kind::Machine, &pool.first[2], json!({"metadata": {"labels": {"node": "ip-10-0-0-7"}}}));
            let name = if is_node { "ip-10-0-0-7" } else { &pool.first[2] };
            let command = format!("replace {kind}{name} --no-drain");
            pool.run(&command).await.exits(0).says("replaced 1 machine of mcd/pool");
            pool.assert_replaced(&[2]).await;
            assert_eq!((pool.peak_and_fewest(), pool.created()), ((5, 4), 1));
            pool.run_idle(&command).await.exits(0).says("have been replaced");
        });
    }
}

#[test]
fn unhealthy_takes_the_ill_machines_and_builds_their_replacements_first() {
    simulate(async {
        let pool = pool_of_4().await;
        [1, 3].into_iter().for_each(|index| pool.set_phase(&pool.first[index], "Unknown"));
        let client = pool.start("replace pool --unhealthy");
        pool.until(|| !pool.lost().is_empty()).await;
        assert_eq!(pool.running("v1"), 3);
        client.end().await.exits(0);
        pool.assert_replaced(&[1, 3]).await;
        pool.run_idle("replace --all --unhealthy").await.exits(0).says("no machine to replace");
    });
}

#[test]
fn an_ill_machine_that_was_not_chosen_stays_and_holds_up_no_other_ill_one() {
    simulate(async {
        let pool = pool_of_4().await;
        [0, 3].into_iter().for_each(|index| pool.set_phase(&pool.first[index], "Unknown"));
        pool.run(&pool.command(&[3], "--check passes --timeout 20s")).await.exits(0);
        pool.assert_replaced(&[3]).await;
    });
}

#[test]
fn the_choice_by_age_is_fixed_when_the_run_starts() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let old = world.names(Kind::Machine);
        world.resize(4);
        sleep(secs(20)).await;
        let pool = Watched::of(&world).await;
        let client = pool.start("replace pool --older-than 1m");
        pool.until(|| pool.created() == 1).await;
        client.kill();
        sleep(secs(120)).await;
        pool.run("replace pool --older-than 1m").await.exits(0);
        let chosen: Vec<usize> = (0..4).filter(|index| old.contains(&pool.first[*index])).collect();
        pool.assert_replaced(&chosen).await;
    });
}

#[test]
fn bad_input_is_refused_before_any_write() {
    simulate(async {
        let pool = pool_of_4().await;
        pool.run_idle(&pool.command(&[0], "nobody")).await.exits(1).says("no Machine or Node nobody");
        pool.patch(Kind::Machine, &pool.first[0], json!({"metadata": {"labels": {"node": "ip-10-0-0-7"}}}));
        pool.run_idle(&format!("replace node/{}", pool.first[0])).await.exits(1).says("no Node");
        pool.run_idle("replace pool").await.exits(2).says("--older-than");
        let preserved = json!({"phase": "Failed", "preserveExpiryTime": "2027-01-01T00:00:00Z"});
        pool.patch(Kind::Machine, &pool.first[1], json!({"status": {"currentStatus": preserved}}));
        pool.run_idle(&pool.command(&[1], "")).await.exits(1).says("preserves");
        pool.patch_class("never-ready");
        sleep(secs(5)).await;
        pool.run_idle(&pool.command(&[0], "")).await.exits(1).says("unfinished rollout");

        let bare = World::bare(2).await;
        bare.run_idle("replace pool --older-than 1s").await.exits(1).says("bare set");
    });
}

#[test]
fn other_machines_cannot_be_added_to_an_unfinished_choice() {
    simulate(async {
        let pool = pool_of_4().await;
        pool.run(&pool.command(&[0, 1], "--stop-after-canary")).await.exits(0);
        pool.run_idle(&pool.command(&[2], "")).await.exits(1).says("unfinished replacement of 2 machines");
        pool.run_idle("release pool --finish").await.exits(1).says("mcmctl resume");
        pool.run_idle("rolling-update pool --restart").await.exits(1).says("unfinished replacement");
    });
}

#[test]
fn a_dry_run_names_the_machines_and_writes_nothing() {
    simulate(async {
        let pool = pool_of_4().await;
        pool.run_idle(&pool.command(&[3], "--dry-run")).await.exits(0).says("building a replacement");
        let result = pool.run_idle(&pool.command(&[3], "--dry-run -o json")).await.exits(0).result();
        assert_eq!([&result["peakMachines"], &result["minAvailable"]], [5, 4]);
        assert_eq!(result["firstToGo"], json!([pool.first[3]]));
    });
}

#[test]
fn a_restart_does_not_copy_the_class_of_the_controllers_failing_update() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.patch_class("never-ready");
        sleep(secs(10)).await;
        world.run_idle("rolling-update pool --restart=cve").await.exits(1).says("to class never-ready");
    });
}
