//! What mcmctl says is so, and what it suggests works.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::world::apps::{Layout, web};
use crate::world::gardener::{Setting, Z1};
use crate::world::replacing::Watched;
use crate::world::seed::{Outage, Seed};
use crate::world::{World, annotation, secs, simulate};

#[test]
fn a_dry_run_beside_a_live_run_answers_as_the_real_command_does() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let _run = world.midway("--min-ready 1h", 1).await;
        let stale = world.run("pause --stale --dry-run -o json").await.exits(0).says("is being driven by");
        assert_eq!(stale.result()["result"], "unchanged");
        world.run("rolling-update pool --class v2 --dry-run").await.exits(6);
        world.run("pause pool --dry-run").await.exits(0).says("would stop");
    });
}

#[test]
fn a_dry_run_previews_the_namespaces_behind_one_that_is_refused() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.patch_spec("a1", json!({"paused": true}));
        let run = seed.run_idle("rolling-update -A --all --restart=a --dry-run -o json").await.exits(5);
        let summary = run.events().pop().unwrap();
        assert_eq!((&summary["namespaces"]["done"], &summary["namespaces"]["notStarted"]), (&json!(2), &json!(0)));
        run.says("a real run would start no further namespace");
    });
}

#[test]
fn a_pool_that_a_stop_has_left_held_is_not_called_abandoned() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.run("rolling-update pool --class v2 --stop-after-canary --park=held").await.exits(0);
        let status =
            world.run("status pool").await.says("held (on purpose)").says("a run of operator left it held on purpose");
        assert!(!status.out.contains("abandoned"));
        assert_eq!(world.run("get -o json").await.document()["items"][0]["abandoned"], false);

        let shoot = Setting::WITH_POLICY.shoot().await;
        let _guard = shoot.guard("--stop-after-canary").await;
        shoot.update("v2");
        sleep(secs(60)).await;
        shoot.run(&format!("status {Z1}")).await.says("its guard left it held on purpose");
    });
}

#[test]
fn the_time_for_which_machines_were_kept_counts_after_a_stop() {
    simulate(async {
        let world = Layout { surge: 3, ..Layout::USUAL }.running(&[web(6)], &[]).await;
        let run = world.start("rolling-update pool --class v2 --keep-drained 40s");
        let is_kept = |machine: &Value| annotation(machine, "mcmctl/drain").is_some_and(|state| state != "draining");
        world.until(|| world.all(Kind::Machine).iter().filter(|machine| is_kept(machine)).count() == 3).await;
        sleep(secs(25)).await;
        let status = world.run("status pool -o json").await.document();
        assert!(status["keptMachines"][0]["goesAt"].is_string(), "{status}");
        run.interrupt().await.exits(130);
        let resumed = Instant::now();
        world.run("resume pool").await.exits(0);
        assert!((10..30).contains(&resumed.elapsed().as_secs()), "{:?}", resumed.elapsed());
    });
}

#[test]
fn take_over_is_suggested_only_where_it_would_work() {
    simulate(async {
        let pool = Watched::of(&World::deployment(3, 1, 0).await).await;
        let _run = pool.start(&pool.command(&[0], "--min-ready 1h"));
        sleep(secs(20)).await;
        let other = pool.run(&pool.command(&[1], "")).await.exits(6).says("mcmctl pause mcd/pool");
        assert!(!other.err.contains("--take-over"), "{}", other.err);
        pool.run(&pool.command(&[0], "")).await.exits(6).says("--take-over");
    });
}

#[test]
fn the_history_has_a_command_as_it_was_typed_and_as_it_can_be_pasted() {
    simulate(async {
        let pool = Watched::of(&World::deployment(3, 1, 0).await).await;
        let run = pool.start(&pool.command(&[0, 1], "--update-period 1m"));
        pool.until(|| {
            pool.all(Kind::Machine).iter().all(|machine| machine["metadata"]["name"] != pool.first[0])
                || pool.lost() == [1]
        })
        .await;
        sleep(secs(10)).await;
        run.interrupt().await.exits(130);
        pool.run(&pool.command(&[0, 1], "")).await.exits(0);
        pool.run("rolling-update pool --restart=patch_$(date)_night").await.exits(0);
        let runs = pool.run("history pool --runs -o json").await.document()["runs"].take();
        assert_eq!(runs[1]["command"], pool.command(&[0, 1], ""));
        assert_eq!(runs[2]["command"], "rolling-update --restart='patch $(date) night'");
    });
}

#[test]
fn a_command_with_nothing_to_do_names_the_unfinished_rollout_beside_it() {
    simulate(async {
        let pool = Watched::of(&World::deployment(3, 1, 0).await).await;
        pool.run(&pool.command(&[0], "--stop-after-canary")).await.exits(0);
        pool.run_idle("replace pool --unhealthy").await.exits(0).says("an unfinished replacement of 1 machine");

        pool.patch_pool(json!({"spec": {"paused": null}}));
        sleep(secs(5)).await;
        pool.run("status pool").await.says("the controller drives it").says("someone has cleared spec.paused");
        assert_eq!(pool.run("get -o json").await.document()["items"][0]["state"], "released");
    });
}

#[test]
fn a_replacement_that_was_to_go_and_stays_is_named() {
    let mut times_that_it_stayed = 0;
    for (size, millis) in [4, 5].into_iter().flat_map(|size| (0..12).map(move |step| (size, step * 700))) {
        simulate(async {
            let pool = Watched::of(&World::deployment(3, 1, 0).await).await;
            pool.leave_unjudged("the pool is resized at any moment");
            let run = pool.start(&pool.command(&[0], "--check fails --on-failure=rollback -o json"));
            sleep(std::time::Duration::from_millis(millis)).await;
            pool.resize(size);
            let run = run.end().await.exits(4);
            sleep(secs(20)).await;
            let to_go = run.all("start").pop().unwrap()["replacing"].take();
            for name in to_go
                .as_array()
                .unwrap()
                .iter()
                .map(|name| name.as_str().unwrap())
                .filter(|name| pool.find(Kind::Machine, name).is_some())
            {
                assert!(run.result()["hints"].to_string().contains(&format!("needs {name}")), "{}", run.out);
                times_that_it_stayed += 1;
            }
        });
    }
    assert!(times_that_it_stayed > 0);
}

#[test]
fn a_simulation_says_that_it_has_not_run_the_check() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world
            .run("rolling-update pool --class v2 --check false --dry-run")
            .await
            .exits(0)
            .says("its check was not run");
    });
}

#[test]
fn a_namespace_that_is_refused_has_failed_even_if_its_shoot_is_down_too() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.patch_spec("a1", json!({"paused": true}));
        seed.cut_off("a", Outage::NoKubeconfig);
        let summary =
            seed.run_idle("rolling-update -A --all --restart=a -o json").await.exits(5).events().pop().unwrap();
        assert_eq!((&summary["namespaces"]["failed"], &summary["namespaces"]["notStarted"]), (&json!(1), &json!(2)));
        let reason = summary["pools"][0]["reason"].as_str().unwrap();
        assert!(reason.contains("paused") && reason.contains("no such kubeconfig"), "{reason}");
    });
}

#[test]
fn namespaces_that_a_signal_has_stopped_have_not_failed() {
    simulate(async {
        let seed = Seed::healthy().await;
        let run = seed.start("rolling-update -A --all --restart=a --parallel 2");
        sleep(secs(2)).await;
        run.terminate().await.exits(143).says("3 namespaces: 2 interrupted, 1 not started");
    });
}

#[test]
fn a_later_command_lifts_the_marks_that_a_blind_abort_has_left() {
    for later in ["release pool", "rolling-update pool --class v1"] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(3)], &[]).await;
            world.only_drains_move_pods.set(false);
            world.move_nodes_to_shoot();
            world
                .run("rolling-update pool --class v2 --no-drain --stop-after-canary --target-context shoot")
                .await
                .exits(0);
            world.run("rolling-update pool --rollback --no-drain").await.exits(0);
            assert!(json!(world.all(Kind::Node)).to_string().contains("PreferNoSchedule"));
            world.run(&format!("{later} --target-context shoot")).await.exits(0).says("lifted the marks");
            world.assert_settled("v1", 3).await;
            world.run_idle(&format!("{later} --target-context shoot")).await.exits(0);
        });
    }
}

#[test]
fn status_shows_what_is_amiss_with_a_running_machines_node() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let nodes = world.names(Kind::Node);
        world.patch(Kind::Node, &nodes[0], json!({"spec": {"unschedulable": true}}));
        world.patch(
            Kind::Node,
            &nodes[1],
            json!({"status": {"conditions": [{"type": "MemoryPressure", "status": "True"}]}}),
        );
        world.run("status pool").await.says("Running, SchedulingDisabled").says("Running, MemoryPressure");
    });
}
