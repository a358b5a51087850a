//! Kills the client at every one of its writes. Then runs it again, or aborts.

use std::rc::Rc;

use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::Value;

use crate::world::apps::{Layout, web};
use crate::world::network::Weather;
use crate::world::pod_referee::BAD_CLASS;
use crate::world::referee::{class, replicas};
use crate::world::{World, epoch, secs, simulate};

const SIZE: u32 = 3;
const FORWARDS: &str = "rolling-update pool --class v2";
const ABORT: &str = "rolling-update pool --rollback";

/// A write that is not applied leaves the cluster as the one before it did, so only a long run tries that too.
fn applied_or_not() -> &'static [bool] {
    if crate::is_long_run() { &[true, false] } else { &[true] }
}

/// Kills `command` at each of its writes, and then calls `after`.
///
/// Each case runs twice, so that `after` can try two ways to go on, which its flag tells apart. Returns the number
/// of writes.
fn at_every_write(setup: impl AsyncFn() -> Rc<World>, command: &str, after: impl AsyncFn(Rc<World>, bool)) -> u32 {
    let cases: Vec<(bool, bool)> =
        applied_or_not().iter().flat_map(|&applied| [(applied, false), (applied, true)]).collect();
    sweep(&cases, setup, command, after)
}

/// Like [`at_every_write`], for these cases only. Each says whether the write is applied, and gives `after` its flag.
fn sweep(
    cases: &[(bool, bool)],
    setup: impl AsyncFn() -> Rc<World>,
    command: &str,
    after: impl AsyncFn(Rc<World>, bool),
) -> u32 {
    for write in 1.. {
        for &(applied, abort) in cases {
            let survived = simulate(async {
                let world = setup().await;
                let run = world
                    .start_in(Weather { crash: Some((write, applied)), ..Weather::default() }, command)
                    .end()
                    .await;
                if run.code.is_some() {
                    run.exits(0);
                    return true;
                }
                println!("`{command}` died at write {write}, applied: {applied}; abort: {abort}");
                after(world, abort).await;
                false
            });
            if survived {
                return write - 1;
            }
        }
    }
    unreachable!()
}

/// Whether the killed run had made its last write to the pool, after which there is nothing to abort.
fn had_finished(world: &World) -> bool {
    let objects = [Kind::Deployment, Kind::Set].into_iter().flat_map(|kind| world.all(kind));
    world.running("v2") > 0
        && objects.into_iter().all(|object| object["metadata"]["annotations"][keys::RECORD].is_null())
}

struct SetsLeft {
    by_rollout: usize,
    at_most_by_abort: usize,
}

/// After each way that `command` can die, a rerun finishes the rollout and an abort undoes it.
fn rolls_or_aborts(setup: impl AsyncFn() -> Rc<World>, command: &str, sets: SetsLeft) {
    let writes = at_every_write(&setup, command, async |world, abort| {
        if abort && !had_finished(&world) {
            let built = world.seen().created;
            let old_ones_kept = replicas_of(&world, "v1");
            world.run(ABORT).await.exits(0);
            world.assert_settled("v1", SIZE as usize).await;
            assert!(world.names(Kind::Set).len() <= sets.at_most_by_abort, "{:?}", world.names(Kind::Set));
            let rebuilt = created_of(&world, "v1");
            assert!(
                rebuilt <= i64::from(SIZE) - old_ones_kept,
                "{rebuilt} old machines were built, after {built} new ones"
            );
        } else {
            world.run(command).await.exits(0);
            world.assert_settled("v2", SIZE as usize).await;
            assert_eq!((world.seen().created, world.names(Kind::Set).len()), (SIZE.into(), sets.by_rollout));
        }
    });
    assert!(writes > 10, "only {writes} writes were tried");
}

/// The replicas of all the sets of a class.
fn replicas_of(world: &World, wanted: &str) -> i64 {
    world.all(Kind::Set).iter().filter(|set| class(set) == wanted).map(replicas).sum()
}

/// How many machines of a class are younger than the world.
fn created_of(world: &World, wanted: &str) -> i64 {
    let start = epoch().to_string();
    let is_young = |machine: &Value| machine["metadata"]["creationTimestamp"].as_str().unwrap() >= start.as_str();
    let machines = world.all(Kind::Machine);
    machines.iter().filter(|machine| is_young(machine) && class(machine) == wanted).count() as i64
}

#[test]
fn a_deployment_survives() {
    let sets = SetsLeft { by_rollout: 2, at_most_by_abort: 2 };
    rolls_or_aborts(async || World::deployment(SIZE, 1, 1).await, FORWARDS, sets);
}

#[test]
fn a_deployment_that_keeps_no_history_survives() {
    let sets = SetsLeft { by_rollout: 1, at_most_by_abort: 1 };
    rolls_or_aborts(async || World::deployment(SIZE, 2, 0).await, &format!("{FORWARDS} --cleanup=delete"), sets);
}

#[test]
fn a_recreate_survives() {
    let sets = SetsLeft { by_rollout: 2, at_most_by_abort: 2 };
    rolls_or_aborts(async || World::recreate("v1", SIZE).await, FORWARDS, sets);
}

#[test]
fn a_renamed_bare_set_survives() {
    let sets = SetsLeft { by_rollout: 1, at_most_by_abort: 1 };
    rolls_or_aborts(async || World::bare(SIZE).await, FORWARDS, sets);
}

#[test]
fn a_deleted_bare_set_survives() {
    let sets = SetsLeft { by_rollout: 1, at_most_by_abort: 1 };
    rolls_or_aborts(async || World::bare(SIZE).await, "rolling-update pool next --class v2", sets);
}

#[test]
fn a_preserved_bare_set_survives() {
    let sets = SetsLeft { by_rollout: 2, at_most_by_abort: 1 };
    rolls_or_aborts(async || World::bare(SIZE).await, &format!("{FORWARDS} --cleanup=preserve"), sets);
}

async fn killed_midway(bare: bool) -> Rc<World> {
    let world = if bare { World::bare(SIZE).await } else { World::deployment(SIZE, 1, 0).await };
    world.midway("", 2).await.kill();
    world
}

/// Aborting an abort continues it, so that a retry can never swing the pool back to the bad template.
#[test]
fn an_abort_and_an_abort_of_it_survive() {
    for bare in [false, true] {
        at_every_write(
            async || killed_midway(bare).await,
            ABORT,
            async |world, by_other_command| {
                let unfinished = world
                    .all(Kind::Set)
                    .iter()
                    .chain(&world.all(Kind::Deployment))
                    .any(|object| object.to_string().contains(keys::RECORD));
                world.run(if by_other_command && unfinished { "rollback pool" } else { ABORT }).await.exits(0);
                world.assert_settled("v1", SIZE as usize).await;
                assert!(world.seen().created <= 4, "{:?}", world.seen());
            },
        );
    }
}

#[test]
fn a_pause_survives() {
    for bare in [false, true] {
        at_every_write(
            async || killed_midway(bare).await,
            "pause pool",
            async |world, abort| {
                world.run(if abort { ABORT } else { "pause pool" }).await.exits(0);
                if !abort {
                    tokio::time::sleep(secs(30)).await;
                    world.run_idle(FORWARDS).await.exits(5);
                    world.run("resume pool").await.exits(0);
                }
                world.assert_settled(if abort { "v1" } else { "v2" }, SIZE as usize).await;
                assert!(world.seen().created <= 3 + i64::from(abort), "{:?}", world.seen());
            },
        );
    }
}

#[test]
fn a_resume_survives() {
    for bare in [false, true] {
        let paused = async || {
            let world = killed_midway(bare).await;
            world.run("pause pool").await.exits(0);
            world
        };
        let sets = if bare { 1 } else { 2 };
        rolls_or_aborts(paused, "resume pool", SetsLeft { by_rollout: sets, at_most_by_abort: sets });
    }
}

#[test]
fn a_rollback_after_a_failure_survives() {
    let command = "rolling-update pool --class never-ready --timeout 10s --on-failure=rollback";
    for write in 1.. {
        let survived = simulate(async {
            let world = World::deployment(SIZE, 1, 1).await;
            let run = world.start_in(Weather { crash: Some((write, true)), ..Weather::default() }, command).end().await;
            let code = run.code.unwrap_or(0);
            if run.code.is_some() { run } else { world.run(command).await }.exits(4);
            world.assert_settled("v1", SIZE as usize).await;
            code == 4
        });
        if survived {
            break;
        }
    }
}

#[test]
fn scaling_a_stopped_rollout_survives() {
    for (bare, size) in [(false, 6), (false, 2), (true, 6), (true, 2)] {
        let at_canary = async || {
            let world = if bare { World::bare(4).await } else { World::deployment(4, 1, 0).await };
            world.run(&format!("{FORWARDS} --stop-after-canary")).await.exits(0);
            // The old size may stay, or the new one come, at any write.
            world.terms.borrow_mut().as_mut().unwrap().desired.insert(size.into());
            world
        };
        let command = format!("scale pool --replicas {size} --current-replicas 4");
        let writes = at_every_write(at_canary, &command, async |world, abort| {
            let has_ended = world.run("status pool").await.out.contains("it stopped after its canary");
            let has_size = world.run("get pool -o json").await.out.contains(&format!("\"desired\": {size}"));
            // As in kubectl, a precondition that has been spent fails.
            world.run(&command).await.exits(u8::from(has_ended && has_size));
            tokio::time::sleep(secs(30)).await;
            assert_eq!((world.running("v1"), world.running("v2")), (size.min(5) as usize, 1));
            world.run(FORWARDS).await.exits(0).says("stays at its canary");
            world.run(if abort { ABORT } else { "resume pool" }).await.exits(0);
            world.assert_settled(if abort { "v1" } else { "v2" }, size as usize).await;
        });
        assert!(writes > 4, "only {writes} writes were tried");
    }
}

#[test]
fn a_release_survives() {
    let command = "release pool --finish";
    at_every_write(
        async || killed_midway(false).await,
        command,
        async |world, abort| {
            let is_released = world.pool()["metadata"]["annotations"][keys::RECORD].is_null();
            let goes_back = abort && !is_released;
            world.run(if goes_back { ABORT } else { command }).await.exits(0);
            world.run("status pool --watch").await.exits(0);
            world.assert_settled(if goes_back { "v1" } else { "v2" }, SIZE as usize).await;
            assert_eq!(world.seen().floor, i64::from(SIZE));
        },
    );
}

#[test]
fn a_gated_rollout_survives() {
    let command = format!("{FORWARDS} --check passes --soak 5s --min-ready 3s");
    let sets = SetsLeft { by_rollout: 2, at_most_by_abort: 2 };
    rolls_or_aborts(async || World::deployment(SIZE, 1, 0).await, &command, sets);
    let sets = SetsLeft { by_rollout: 1, at_most_by_abort: 1 };
    rolls_or_aborts(async || World::bare(SIZE).await, &command, sets);
}

#[test]
fn no_crash_lets_a_rollout_past_a_gate() {
    let commands = [("--check fails", 3, 0), ("--check passes --stop-after-canary", 0, 1)];
    for (bare, (gates, code, canaries)) in [false, true].into_iter().flat_map(|bare| commands.map(|case| (bare, case)))
    {
        let command = format!("{FORWARDS} {gates}");
        for (write, applied) in (1..).flat_map(|write| applied_or_not().iter().map(move |&applied| (write, applied))) {
            let survived = simulate(async {
                let world = if bare { World::bare(SIZE).await } else { World::deployment(SIZE, 1, 0).await };
                let weather = Weather { crash: Some((write, applied)), ..Weather::default() };
                let first = world.start_in(weather, &command).end().await;
                world.run(&command).await.exits(code);
                tokio::time::sleep(secs(60)).await;
                assert_eq!((world.running("v1"), world.running("v2")), (SIZE as usize, canaries), "at write {write}");
                assert_eq!(created_of(&world, "v1"), 0);
                first.code.is_some()
            });
            if survived {
                break;
            }
        }
    }
}

async fn pool_with_pods(layout: Layout) -> Rc<World> {
    layout.running(&[web(3), App::new("StatefulSet", "db", 2)], &[("web", 1)]).await
}

/// The referee has seen to it that no machine went before its Pods.
async fn assert_settled_with_pods(world: &World, class: &str) {
    world.assert_settled(class, 2).await;
    assert_eq!((world.ready("web"), world.ready("db")), (3, 2));
    assert!(world.fewest_ready("web") >= 2, "its budget lets one Pod be away");
}

#[test]
fn a_drained_rollout_survives() {
    for layout in (Layout { size: 2, ..Layout::USUAL }).both_kinds() {
        let command = layout.roll("v2", "");
        let after = async |world: Rc<World>, abort: bool| {
            let goes_back = abort && !had_finished(&world);
            world.run(if goes_back { ABORT } else { &command }).await.exits(0);
            assert_settled_with_pods(&world, if goes_back { "v1" } else { "v2" }).await;
        };
        // Drains take many writes, and one that is not applied leaves the cluster as the one before it did.
        let writes = sweep(&[(true, false), (true, true)], async || pool_with_pods(layout).await, &command, after);
        assert!(writes > 20, "only {writes} writes were tried");
    }
}

#[test]
fn an_abort_of_a_drained_rollout_survives() {
    for layout in (Layout { size: 2, surge: 2, ..Layout::USUAL }).both_kinds() {
        let killed_while_keeping = async || {
            let world = pool_with_pods(layout).await;
            let client = world.start(&layout.roll("v2", "--keep-drained 10m"));
            world.until(|| world.departures("web").len() == 3).await;
            client.kill();
            world
        };
        let writes = sweep(&[(true, true)], killed_while_keeping, ABORT, async |world, _| {
            world.run(ABORT).await.exits(0);
            assert_settled_with_pods(&world, "v1").await;
            assert_eq!(world.seen().created, 2);
        });
        assert!(writes > 15, "only {writes} writes were tried");
    }
}

#[test]
fn no_crash_lets_a_bad_image_cost_a_second_pod() {
    for layout in (Layout { size: 2, ..Layout::USUAL }).both_kinds() {
        let command = layout.roll(BAD_CLASS, "--timeout 20s --on-failure=rollback");
        for write in 1.. {
            let survived = simulate(async {
                let world = layout.running(&[web(4)], &[]).await;
                let machines = world.names(Kind::Machine);
                let weather = Weather { crash: Some((write, true)), ..Weather::default() };
                let first = world.start_in(weather, &command).end().await;
                let survived = first.code.is_some();
                if survived { first } else { world.run(&command).await }.exits(4);
                world.assert_settled("v1", 2).await;
                assert_eq!((world.names(Kind::Machine), world.fewest_ready("web")), (machines, 3), "at write {write}");
                survived
            });
            if survived {
                break;
            }
        }
    }
}
