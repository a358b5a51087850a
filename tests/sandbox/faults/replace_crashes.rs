//! Kills `replace` at every one of its writes, and then runs it again or gives it up.

use tokio::time::sleep;

use crate::world::gardener::Setting;
use crate::world::network::Weather;
use crate::world::replacing::Watched;
use crate::world::{secs, simulate};

const CHOSEN: [usize; 2] = [1, 2];

/// The pool has 3 machines. `recover` is given the command that has died.
fn at_every_write(setting: Setting, flags: &str, recover: impl AsyncFn(&Watched, &str)) {
    let survives = |write: &u32| {
        println!("the client dies at write {write}");
        simulate(async {
            let shoot = setting.shoot().await;
            let pool = Watched::of(&shoot).await;
            shoot.reconcile_every(secs(4));
            let command = pool.command(&CHOSEN, flags);
            let first =
                pool.start_in(Weather { crash: Some((*write, true)), ..Weather::default() }, &command).end().await;
            sleep(secs(5)).await;
            recover(&pool, &command).await;
            let (peak, fewest) = pool.peak_and_fewest();
            assert!(
                peak <= 3 + setting.surge.max(1) as usize && fewest >= 3 - setting.unavailable as usize,
                "{peak}, {fewest}"
            );
            first.code.is_some()
        })
    };
    let writes = (1..).find(survives).unwrap() - 1;
    assert!(writes > 8, "only {writes} writes were tried");
}

#[test]
fn a_rerun_takes_exactly_the_chosen_machines() {
    let without_surge = Setting { surge: 0, unavailable: 1, has_policy: true, ..Setting::ONE_ZONE };
    for setting in [Setting { pods: 3, ..Setting::ONE_ZONE }, without_surge] {
        at_every_write(setting, "--check passes", async |pool, command| {
            pool.run(command).await.exits(0);
            pool.assert_replaced(&CHOSEN).await;
            assert_eq!(pool.created(), 2);
        });
    }
}

#[test]
fn an_abort_loses_no_machine_that_was_not_chosen() {
    at_every_write(Setting { pods: 3, ..Setting::ONE_ZONE }, "", async |pool, _| {
        pool.run("rolling-update default-cpu-z1 --rollback").await.exits(0);
        let lost = pool.lost();
        assert!(!lost.contains(&0));
        pool.assert_replaced(&lost).await;
    });
}
