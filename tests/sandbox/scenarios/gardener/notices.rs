//! `--notify`.

use mcmctl::testkit::sandbox::images::gardener_class;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::apps::{Layout, web};
use crate::world::gardener::{CLEARS_PAUSED, Setting, Z1};
use crate::world::{World, secs, simulate};

const TWO_ZONES: Setting = Setting { zones: &[2, 2], ..Setting::WITH_POLICY };

#[test]
fn a_rollout_tells_of_its_start_and_of_how_it_ends() {
    let cases = [
        ("v2", "", 0, "started finished"),
        ("v2", "--stop-after-canary", 0, "started awaiting-approval"),
        ("v2", "--check fails", 3, "started failed"),
        ("v2", "--check fails --on-failure=rollback", 4, "started failed rolled-back"),
        ("v2", "--check ./missing --check-timeout 0", 3, "started blocked"),
        ("v2", "--dry-run", 0, ""),
        ("v1", "", 0, ""),
    ];
    for (layout, (class, flags, code, wanted)) in
        Layout::USUAL.both_kinds().into_iter().flat_map(|layout| cases.map(|case| (layout, case)))
    {
        simulate(async {
            let world = layout.running(&[web(3)], &[]).await;
            world.run(&layout.roll(class, &format!("--notify notes {flags}"))).await.exits(code);
            assert_eq!(world.kinds_of_notices(), wanted, "{flags}");
            if let Some(last) = world.notices().last() {
                let next = last["next"].as_str().unwrap().strip_prefix("mcmctl -n default ").unwrap();
                world.run(next).await.exits(0);
            }
        });
    }
}

#[test]
fn a_command_that_fails_or_hangs_is_reported_and_delays_no_step() {
    let took = |flags: &str, words: &str| {
        simulate(async {
            let (world, began) = (World::deployment(3, 1, 0).await, Instant::now());
            let client = world.start(format!("rolling-update pool --class v2 {flags}").trim_end());
            world.until(|| world.running("v2") == 3).await;
            let took = began.elapsed();
            client.end().await.exits(0).says(words);
            took
        })
    };
    let without = took("", "is rolled out");
    assert_eq!(took("--notify hangs", "--notify has not taken 2 notices in time"), without);
    assert_eq!(took("--notify fails", "--notify has failed for the notice started"), without);
}

#[test]
fn a_failed_update_is_told_once_however_often_gardener_reconciles() {
    for setting in [TWO_ZONES, Setting { release: CLEARS_PAUSED, ..TWO_ZONES }] {
        simulate(async {
            let shoot = setting.shoot().await;
            let guard = shoot.guard("--check refuses-v3 --notify notes").await;
            shoot.update("v3");
            sleep(secs(120)).await;
            guard.terminate().await;
            let _next = shoot.guard("--check refuses-v3 --notify notes").await;
            sleep(secs(60)).await;
            assert_eq!(shoot.kinds_of_notices(), "started failed");
            let failed = &shoot.notices()[1];
            assert_eq!(
                (&failed["pool"], &failed["class"]),
                (&json!(format!("mcd/{Z1}")), &json!(gardener_class(Z1, "v3")))
            );
            assert!(failed["cause"].as_str().unwrap().contains("the check of"));
        });
    }
}
