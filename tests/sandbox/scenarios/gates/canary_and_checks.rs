//! The canary, its soak, the check, and the pace flags.

use std::time::Duration;

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::network::Weather;
use crate::world::referee::{class, name, replicas};
use crate::world::{Seen, World, annotation, file, secs, simulate};

/// The virtual clock races ahead while a real process runs, so these tests give the check no time limit.
fn checked(script: &tempfile::TempPath) -> String {
    std::fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    format!("rolling-update pool --class v2 --check-timeout 0 --check {}", script.display())
}

#[test]
fn a_failed_canary_is_rolled_back_and_costs_one_machine() {
    simulate(async {
        for flags in ["--class v2 --check false --check-timeout 0", "--class flaps --soak 30s"] {
            for world in [World::deployment(10, 2, 0).await, World::bare(10).await] {
                let result = world
                    .run(&format!("rolling-update pool {flags} --on-failure=rollback -o json"))
                    .await
                    .exits(4)
                    .result();
                assert_eq!((&result["result"], &result["state"]), (&json!("rolled-back"), &json!("released")));
                world.assert_settled("v1", 10).await;
                assert_eq!(world.seen(), Seen { peak: 11, floor: 10, created: 1, deleted: 1 });
            }
        }
    });
}

#[test]
fn each_new_machine_is_checked_once_even_across_a_crash() {
    simulate(async {
        let world = World::deployment(5, 2, 0).await;
        let log = file("");
        let script = file(format!(
            "#!/bin/sh\ntest \"$MCMCTL_NAMESPACE $MCMCTL_POOL $MCMCTL_NODES\" = \"default mcd/pool $MCMCTL_MACHINES\" && echo $MCMCTL_MACHINES >> {}",
            log.display()
        ));
        let client = world.start(&format!("{} --soak 1000h", checked(&script)));
        let limit = std::time::Instant::now() + secs(60);
        while !annotation(&world.pool(), keys::RECORD).is_some_and(|record| record.contains("checked")) {
            assert!(std::time::Instant::now() < limit, "the check never passed");
            sleep(secs(1)).await;
        }
        client.kill();
        sleep(secs(1)).await;
        assert!(!world.pool().to_string().contains(&*script.to_string_lossy()));
        world.run_idle("resume pool").await.exits(1).says("--skip-check");
        world.run(&format!("{} --soak 1s", checked(&script))).await.exits(0);
        let mut names: Vec<String> =
            std::fs::read_to_string(&log).unwrap().split_whitespace().map(str::to_owned).collect();
        names.sort();
        assert_eq!(names, world.names(Kind::Machine));
    });
}

#[test]
fn a_failing_check_shows_its_output_as_text_and_keeps_the_machines_that_passed() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        let flag = file("");
        let script = file(format!(
            "#!/bin/sh\nrm {} 2>/dev/null && exit\nprintf '::error::\\033[2Jboom\\n' >&2; exit 7",
            flag.display()
        ));
        let run =
            world.run(&checked(&script)).await.exits(3).says(r"  | ::error::\u{1b}[2Jboom").says("exit status: 7");
        let passed = run.out.lines().find_map(|line| line.strip_prefix("mcd/pool: the check passed for ")).unwrap();
        sleep(secs(30)).await;
        assert!(world.find(Kind::Machine, passed).is_some());
        assert_eq!((world.running("v1"), world.running("v2")), (3, 1));
        world.run("resume pool --skip-check").await.exits(0);
        world.assert_settled("v2", 4).await;
    });
}

#[test]
fn only_resume_passes_a_stop_after_the_canary() {
    simulate(async {
        let world = World::deployment(5, 2, 0).await;
        world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
        sleep(secs(600)).await;
        world.run_idle("rolling-update pool --class v2").await.exits(0).says("stays at its canary");
        world.run_idle("status pool --watch").await.exits(5);
        assert_eq!((world.running("v1"), world.running("v2")), (5, 1));
        world.run_idle("resume pool --revision 3").await.exits(1).says("going to revision 2");
        world.run("resume pool --revision 2 --canary 60% --stop-after-canary").await.exits(0);
        assert_eq!(world.running("v2"), 3);
        world.run("resume pool").await.exits(0);
        assert_eq!(world.seen(), Seen { peak: 7, floor: 5, created: 5, deleted: 5 });
    });
}

#[test]
fn the_old_machine_survives_a_stop_at_a_full_canary() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let result = world.run("rolling-update pool --class v2 --stop-after-canary -o json").await.exits(0).result();
        sleep(secs(600)).await;
        world.run("pause --stale").await.exits(0).says("no pool needed anything");
        assert_eq!((&result["state"], world.running("v1")), (&json!("paused"), 1));
    });
}

#[test]
fn on_failure_hold_keeps_the_failed_machines_until_a_pause() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world
            .run("rolling-update pool --class quota --timeout 10s --on-failure=hold")
            .await
            .exits(3)
            .says("stays held");
        sleep(secs(60)).await;
        assert_eq!(world.all(Kind::Machine).len(), 4);
        world.run("pause pool").await.exits(0);
        sleep(secs(60)).await;
        assert_eq!(world.all(Kind::Machine).len(), 3);
    });
}

#[test]
fn before_the_canary_passes_growth_goes_to_the_source_and_old_machines_only_make_room() {
    simulate(async {
        let world = World::deployment(4, 0, 3).await;
        let client = world.midway("--soak 5m", 1).await;
        world.resize(6);
        sleep(secs(60)).await;
        assert_eq!((world.running("v1"), world.running("v2"), world.seen().floor), (5, 1, 3));
        client.end().await.exits(0);
    });
}

#[test]
fn waiting_by_choice_takes_its_time_and_stops_the_clock() {
    simulate(async {
        for (flag, least) in [("--min-ready", 3 * 120), ("--update-period", 2 * 120), ("--soak", 120)] {
            let world = World::deployment(3, 1, 0).await;
            let began = Instant::now();
            world.run(&format!("rolling-update pool --class v2 --timeout 20s {flag} 2m")).await.exits(0);
            assert!((least..least + 60).contains(&began.elapsed().as_secs()), "{flag} took {:?}", began.elapsed());
        }
    });
}

#[test]
fn min_ready_keeps_the_old_machine_until_the_new_one_has_proved_itself() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.patch_pool(json!({"spec": {"minReadySeconds": 20}}));
        world.run("rolling-update pool --class flaps --timeout 1m").await.exits(3).says("turned unhealthy");
        assert_eq!(world.running("v1"), 3);
    });
}

#[test]
fn flags_are_remembered_for_resume() {
    simulate(async {
        let world = World::deployment(8, 1, 0).await.judged(8, 3, 0);
        world.midway("--max-surge 3", 1).await.interrupt().await.exits(130);
        world.run("resume pool").await.exits(0).says("ceiling 11");
    });
}

#[test]
fn a_stop_cuts_a_full_target_that_has_not_passed_min_ready_as_far_as_the_floor_allows() {
    simulate(async {
        for (ill, new_ones_left) in [(0, 0), (1, 1)] {
            let world = World::deployment(2, 2, 0).await;
            world.min_ready.set(secs(60));
            let old = world.names(Kind::Machine);
            let client = world.midway("--min-ready 1m", 2).await;
            old.iter().take(ill).for_each(|machine| world.set_phase(machine, "Unknown"));
            sleep(secs(1)).await;
            client.interrupt().await.exits(130);
            sleep(secs(120)).await;
            assert!(old.iter().all(|machine| world.find(Kind::Machine, machine).is_some()));
            assert_eq!((world.running("v2"), world.seen().floor), (new_ones_left, 2));
        }
    });
}

#[test]
fn a_cut_spares_the_proven_machines_though_its_victims_turn_running_unseen() {
    for delay in (0..12_000).step_by(500) {
        simulate(async {
            let world = World::deployment(4, 2, 0).await;
            world.min_ready.set(secs(60));
            let weather = Weather { seed: delay, lag: secs(8), ..Weather::default() };
            let client = world.start_in(weather, "rolling-update pool --class v2 --min-ready 1m");
            world.until(|| world.running("v2") == 2).await;
            let machines = world.all(Kind::Machine);
            let proven: Vec<String> = machines.iter().filter(|machine| class(machine) == "v2").map(name).collect();
            world.until(|| replicas(&world.set_of("v2")) == 4).await;
            sleep(Duration::from_millis(delay)).await;
            client.interrupt().await.exits(130);
            sleep(secs(30)).await;
            let left = world.names(Kind::Machine);
            assert!(proven.iter().all(|machine| left.contains(machine)), "after {delay} ms: {proven:?}, {left:?}");
        });
    }
}

#[test]
fn a_shrink_spares_the_machine_that_is_about_to_be_proven() {
    simulate(async {
        let world = World::deployment(7, "10%", "25%").await;
        world.min_ready.set(secs(60));
        let client = world.midway("--no-drain --min-ready 1m", 2).await;
        let mut new: Vec<_> = world.all(Kind::Machine).into_iter().filter(|machine| class(machine) == "v2").collect();
        new.sort_by_key(|machine| machine["metadata"]["creationTimestamp"].to_string());
        let (first, second) = (name(&new[0]), name(&new[1]));
        world.set_phase(&second, "Pending");
        world.controllers.take();
        world.resize(3);
        world.until(|| replicas(&world.set_of("v2")) == 1).await;
        world.set_phase(&second, "Running");
        world.start_controllers().await;
        client.end().await.exits(0);
        assert!(world.names(Kind::Machine).contains(&first));
    });
}

#[test]
#[should_panic(expected = "below the floor")]
fn the_referee_objects_to_a_run_that_ignores_min_ready() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        world.min_ready.set(secs(60));
        world.run("rolling-update pool --class v2").await;
    });
}

#[test]
fn the_reason_for_rolling_back_is_given_before_the_way_back_begins() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let run =
            world.run("rolling-update pool --class never-ready --timeout 1m --on-failure=rollback").await.exits(4);
        let text = run.err + &run.out;
        let warning = text.find("rolling back: no progress for 1m").expect(&text);
        assert!(warning < text.find("error:").unwrap(), "{text}");
    });
}
