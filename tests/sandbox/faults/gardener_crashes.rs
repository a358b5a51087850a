//! Kills the client at every one of its writes to a worker pool, while Gardener keeps reconciling. Then runs it again.
//!
//! Each write is applied. One that is not leaves the cluster as the one before it did.

use tokio::time::sleep;

use crate::world::gardener::{CLEARS_PAUSED, CPU, PAUSED, Setting, Shoot, Z1};
use crate::world::network::Weather;
use crate::world::{Run, secs, simulate};

const ONE_ZONE: Setting = Setting { zones: &[2], ..Setting::DEFAULT };
const OLD_ONE_ZONE: Setting = Setting { release: CLEARS_PAUSED, ..ONE_ZONE };
/// The second zone has no surge of its own.
const OLD_WITH_POLICY: Setting = Setting { zones: &[1, 1], release: CLEARS_PAUSED, ..Setting::WITH_POLICY };

/// `case` is given a client's weather, and returns whether that client lived to its end.
fn at_every_write(setting: Setting, case: impl AsyncFn(&Shoot, Weather) -> bool) {
    let survives = |write: &u32| {
        println!("the client dies at write {write}");
        let weather = Weather { crash: Some((*write, true)), ..Weather::default() };
        simulate(async { case(&setting.shoot().await, weather).await })
    };
    let writes = (1..).find(survives).unwrap() - 1;
    assert!(writes > 8, "only {writes} writes were tried");
}

/// Runs the command, and again if it dies. Returns the last run, and whether that was the first.
async fn run_to_its_end(shoot: &Shoot, weather: Weather, command: &str) -> (Run, bool) {
    let first = shoot.start_in(weather, command).end().await;
    if first.code.is_some() { (first, true) } else { (shoot.run(command).await, false) }
}

/// A guard sees an update to this image through. If it dies, another takes its place. Returns whether it lived.
async fn guard_an_update(shoot: &Shoot, weather: Weather, image: &str, is_over: impl Fn() -> bool) -> bool {
    let command = shoot.gated(&format!("guard {CPU} --check refuses-v3"));
    let mut guard = shoot.start_in(weather, &command);
    let (mut has_lived, mut has_begun) = (true, false);
    for _ in 0..1000 {
        if let Some(run) = guard.end_within(secs(1) / 4).await {
            assert_eq!(run.code, None, "{}{}", run.out, run.err);
            (guard, has_lived) = (shoot.start(&command), false);
        }
        if has_begun && is_over() {
            // The clean-up of a guard that is stopped is swept too.
            let has_stopped = guard.interrupt().await.code.is_some();
            return has_lived && has_stopped;
        }
        if !has_begun && shoot.is_guarded() {
            shoot.update(image);
            has_begun = true;
        }
    }
    let run = guard.interrupt().await;
    panic!("the update has not ended:\n{}{}", run.out, run.err);
}

#[test]
fn a_checked_restart_survives() {
    for setting in [ONE_ZONE, OLD_ONE_ZONE, Setting { has_policy: true, ..OLD_ONE_ZONE }] {
        at_every_write(setting, async |shoot, weather| {
            shoot.keep_reconciling();
            let command = shoot.gated(&format!("rolling-update {Z1} --restart=a --check passes --min-ready 0"));
            let (run, has_lived) = run_to_its_end(shoot, weather, &command).await;
            run.exits(0);
            shoot.assert_all_well("v1", &[2]).await;
            assert_eq!((shoot.old_machines_lost(), shoot.fewest_running()), (2, vec![2]));
            has_lived
        });
    }
}

#[test]
fn an_abort_of_gardeners_update_survives() {
    at_every_write(Setting { has_policy: true, ..ONE_ZONE }, async |shoot, weather| {
        shoot.update("v3");
        shoot.until(|| shoot.old_machines_lost() == 1).await;
        let (run, has_lived) =
            run_to_its_end(shoot, weather, &format!("rolling-update {Z1} --rollback --take-over --min-ready 0")).await;
        run.exits(0);
        sleep(secs(10)).await;
        assert_eq!((shoot.holds(), shoot.targets(), shoot.running_on("v1")), (vec![PAUSED], vec![Some(0)], vec![2]));
        assert_eq!((shoot.fewest_running(), shoot.gardener.mcm_restarts()), (vec![2], 0));
        has_lived
    });
}

#[test]
fn a_guarded_update_survives() {
    for setting in [ONE_ZONE, OLD_WITH_POLICY] {
        at_every_write(setting, async |shoot, weather| {
            let is_over = || shoot.gardener.is_content() && shoot.holds().iter().all(|(is_held, _)| !is_held);
            let has_lived = guard_an_update(shoot, weather, "v2", is_over).await;
            assert_eq!((shoot.running_on("v2"), shoot.fewest_running()), (setting.sizes(), setting.sizes()));
            has_lived
        });
    }
}

#[test]
fn under_the_policy_no_crash_of_a_guard_lets_a_bad_update_cost_a_machine() {
    at_every_write(OLD_WITH_POLICY, async |shoot, weather| {
        let is_over = || {
            if !shoot.given_up().is_empty() {
                shoot.gardener.edit_shoot("v1");
            }
            shoot.gardener.is_content() && shoot.holds().iter().all(|(is_held, _)| !is_held)
        };
        let has_lived = guard_an_update(shoot, weather, "v3", is_over).await;
        assert_eq!((shoot.old_machines_lost(), shoot.running_on("v1")), (0, vec![1, 1]));
        has_lived
    });
}
