//! A rollout that keeps to its windows.

use mcmctl::testkit::model::objects::kind::Kind;
use tokio::time::sleep;

use crate::world::apps::{Layout, web};
use crate::world::seed::Seed;
use crate::world::{World, secs, simulate};

const SIX: Layout = Layout { size: 6, ..Layout::USUAL };

#[test]
fn nothing_is_written_before_the_first_window_and_the_wait_counts_for_no_timeout() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(3)], &[]).await;
            let run = world.start(&layout.roll("v2", "--window 0:30-1:00_UTC --timeout 1m --notify notes -o json"));
            sleep(secs(1790)).await;
            assert_eq!(*world.writes.borrow(), []);
            assert_eq!(world.notices()[0]["opensAt"], "2026-01-01T00:30:00Z");
            let run = run.end().await.exits(0);
            assert_eq!(run.all("window")[0]["opensAt"], "2026-01-01T00:30:00Z");
            let first_wait = &run.all("waiting")[0];
            assert!(
                first_wait["message"].as_str().unwrap().contains("window") && first_wait["updated"] == 0,
                "{first_wait}"
            );
            assert_eq!(world.kinds_of_notices(), "awaiting-window started finished");
            world.assert_settled("v2", 3).await;
        });
    }
}

#[test]
fn between_two_windows_the_pool_scales_and_no_node_is_cordoned() {
    simulate(async {
        let world = SIX.running(&[web(6)], &[]).await;
        let run =
            world.start("rolling-update pool --class v2 --window 0:00-0:00:20_UTC --window 0:30-1:00_UTC --timeout 1m");
        sleep(secs(200)).await;
        let old_machines = world.running("v1");
        assert!((1..6).contains(&old_machines) && world.our_cordons().is_empty());
        world.run("status pool").await.says("opens at 2026-01-01T00:30:00Z");
        world.run("get --problems").await.exits(0);
        world.resize(8);
        sleep(secs(1500)).await;
        assert_eq!(world.running("v1"), old_machines);
        assert!(world.running("v1") + world.running("v2") >= 8);
        run.end().await.exits(0);
        world.assert_settled("v2", 8).await;
    });
}

#[test]
fn a_run_that_stops_for_its_window_exits_7_and_only_an_open_one_takes_it_further() {
    for layout in SIX.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(6)], &[]).await;
            let run =
                world.run(&layout.roll("v2", "--window 0:00-0:00:20_UTC --when-closed=stop -o json")).await.exits(7);
            assert_eq!(run.result()["opensAt"], "2026-01-02T00:00:00Z");
            assert!(world.running("v1") > 0 && world.running("v2") > 0 && world.our_cordons().is_empty());
            world.run_idle("resume pool").await.exits(7).says("2026-01-02T00:00:00Z");
            world.run_idle("status pool --watch").await.exits(7);
            world.try_suggestions(Some(&run), "").await;
            world.run("resume pool --window any").await.exits(0);
            world.assert_settled("v2", 6).await;
        });
    }
}

#[test]
fn a_stopped_rollout_is_a_problem_only_once_a_window_has_closed_unused() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        world
            .run("rolling-update pool --class v2 --window 0:00-0:00:15_UTC --window 0:30-0:40_UTC --when-closed=stop")
            .await
            .exits(7);
        world.run("get --problems").await.exits(0);
        sleep(secs(35 * 60)).await;
        world.run("get --problems").await.exits(0);
        sleep(secs(10 * 60)).await;
        world.run("get --problems -o json").await.exits(3).says("a window has closed unused");
    });
}

#[test]
fn a_run_that_is_killed_inside_a_window_and_resumed_outside_changes_no_machine_until_the_next() {
    for killed_after in [3, 8, 12, 17, 24] {
        simulate(async {
            let world = SIX.running(&[web(6)], &[]).await;
            let run = world.start("rolling-update pool --class v2 --window 0:00-0:01_UTC --window 0:30-1:00_UTC");
            sleep(secs(killed_after)).await;
            run.kill();
            sleep(secs(120)).await;
            let (machines, evictions) = (world.names(Kind::Machine), world.evictions_asked());
            let run = world.start("resume pool");
            sleep(secs(1500)).await;
            assert_eq!((world.names(Kind::Machine), world.evictions_asked()), (machines, evictions), "{killed_after}");
            assert_eq!(world.our_cordons(), Vec::<String>::new());
            run.end().await.exits(0);
            world.assert_settled("v2", 6).await;
        });
    }
}

#[test]
fn a_dry_run_counts_the_nights_that_the_real_run_takes() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        world.is_simulated.set(true);
        let command = "rolling-update pool --class v2 --update-period 35m --window 22:00-23:00_UTC -o json";
        let preview = world.run_idle(&format!("{command} --dry-run")).await.exits(0).result();
        assert_eq!(preview["windows"], 3, "{preview}");
        let run = world.run(command).await.exits(0);
        assert_eq!(run.all("window").iter().filter(|event| event["open"] == false).count(), 3);
        for ended in [&preview["endsAt"], &run.result()["time"]] {
            assert!(ended.as_str().unwrap().starts_with("2026-01-03T2"), "{ended}");
        }
    });
}

#[test]
fn a_blackout_takes_precedence_and_a_bare_date_includes_its_day() {
    simulate(async {
        let world = World::deployment(2, 1, 0).await;
        let command = "rolling-update pool --class v2 --window 0:00-5:00_UTC --blackout 2025-12-24..2026-01-02_UTC --when-closed=stop";
        world.run_idle(command).await.exits(7).says("after the blackout, which opens at 2026-01-03T00:00:00Z");
        world.run_idle(&format!("{command} --dry-run")).await.exits(7);
    });
}

#[test]
fn a_deadline_that_passes_while_closed_stops_the_run_and_judges_no_class() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        world.run_idle("rolling-update pool --class v2 --window 5:00-6:00_UTC --deadline 5s").await.exits(7);
        let command = "rolling-update pool --class v2 --window 0:00-0:00:20_UTC --deadline 5m --on-failure=rollback";
        world.run(command).await.exits(7).says("deadline");
        assert!(world.running("v2") > 0);
        world.run("resume pool --window any").await.exits(0);
    });
}

#[test]
fn an_abort_never_waits_and_a_rollback_keeps_only_to_its_own_window() {
    for back in ["rolling-update pool --rollback", "rollback pool --to-revision 1"] {
        simulate(async {
            let world = World::deployment(6, 1, 0).await;
            world.run("rolling-update pool --class v2 --window 0:00-0:00:15_UTC --when-closed=stop").await.exits(7);

            world.start(back).end_within(secs(600)).await.expect(back).exits(0);
            world.assert_settled("v1", 6).await;
            world.run_idle("rollback pool --to-revision 2 --window 5:00-6:00_UTC --when-closed=stop").await.exits(7);
        });
    }
}

#[test]
fn replace_keeps_to_a_window() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let before = world.names(Kind::Machine);
        let run = world.start("replace pool --older-than 1h --window 0:10-1:00_UTC");
        sleep(secs(590)).await;
        assert_eq!(*world.writes.borrow(), []);
        run.end().await.exits(0);
        assert!(world.names(Kind::Machine).iter().all(|machine| !before.contains(machine)));
    });
}

#[test]
fn a_whole_seed_waits_for_its_window_and_counts_who_does() {
    simulate(async {
        let seed = Seed::healthy().await;
        let command = "rolling-update -A --all --restart=night --window 0:10-2:00_UTC -o json";
        let stopped = seed.run_idle(&format!("{command} --when-closed=stop")).await.exits(7);
        assert_eq!(stopped.all("summary")[0]["namespaces"]["closed"], 3);
        let run = seed.start(command);
        sleep(secs(590)).await;
        assert_eq!(*seed.writes.borrow(), []);
        assert_eq!(run.end().await.exits(0).all("summary")[0]["namespaces"]["done"], 3);
    });
}
