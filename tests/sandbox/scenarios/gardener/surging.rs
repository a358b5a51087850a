//! Zones that roll one at a time may each use the surge of the whole worker pool.

use crate::world::gardener::{CLEARS_PAUSED, CPU, Setting, Z1, Z2, Z3};
use crate::world::simulate;

const SURGING: &str = "--restart=cve --check passes --min-ready 0";

#[test]
fn a_checked_restart_of_three_zones_keeps_each_above_its_own_floor() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        shoot.keep_reconciling();
        shoot.run(&shoot.gated(&format!("rolling-update {CPU} {SURGING}"))).await.exits(0);
        shoot.assert_all_well("v1", &[2, 2, 2]).await;
        assert_eq!(shoot.old_machines_lost(), 6);
        let fewest = shoot.fewest_running();
        assert!(fewest[0] == 2 && fewest[1] >= 1 && fewest[2] >= 1, "{fewest:?}");
    });
}

#[test]
fn every_zone_surges_first_if_no_reconcile_can_cut_it() {
    let old_release = Setting { release: CLEARS_PAUSED, ..Setting::WITH_POLICY };
    for (setting, reconciles) in [(Setting::DEFAULT, false), (Setting::WITH_POLICY, true), (old_release, true)] {
        simulate(async {
            let shoot = setting.shoot().await;
            if reconciles {
                shoot.keep_reconciling();
            }
            shoot.run(&shoot.gated(&format!("rolling-update {CPU} {SURGING}"))).await.exits(0);
            shoot.assert_all_well("v1", &[2, 2, 2]).await;
            assert_eq!(shoot.fewest_running(), [2, 2, 2]);
            assert_eq!(shoot.created(), [Z1, Z1, Z2, Z2, Z3, Z3]);
        });
    }
}

#[test]
fn the_cut_of_a_reconcile_spares_the_new_machine() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        let client = shoot.start(&shoot.gated(&format!("rolling-update {Z2} {SURGING}")));
        shoot.until(|| shoot.created().len() == 1).await;
        shoot.gardener.reconcile();
        assert_eq!((shoot.given_up().len(), shoot.old_machines_lost()), (1, 1));
        client.end().await.exits(0);
        assert_eq!((shoot.created().len(), shoot.fewest_running()), (2, vec![2, 1, 2]));
    });
}

#[test]
fn a_surge_beyond_what_a_zone_may_borrow_needs_the_flag() {
    let wide = Setting { zones: &[3, 3, 3], surge: 2, ..Setting::DEFAULT };
    let cases = [
        (Setting::WITH_POLICY, format!("{Z2} --max-surge 2"), 1),
        (Setting::WITH_POLICY, format!("{CPU} --max-surge 2 --parallel 3"), 1),
        // A reconcile could cut two machines of a zone that may miss one.
        (wide, format!("{Z3} --max-surge 2"), 1),
        (wide, format!("{Z3} --max-surge 1"), 0),
        (Setting { has_policy: true, ..wide }, format!("{Z3} --max-surge 2"), 0),
    ];
    for (setting, arguments, code) in cases {
        simulate(async {
            let shoot = setting.shoot().await;
            let run = shoot.run(&format!("rolling-update {arguments} --restart --min-ready 0")).await.exits(code);
            if code == 1 {
                run.says("--allow-managed");
                assert_eq!(*shoot.writes.borrow(), []);
            }
        });
    }
}

#[test]
fn preflight_warns_only_of_a_zone_that_has_no_surge_to_borrow() {
    for (surge, unavailable, warns) in [(1, 0, false), (0, 1, true)] {
        simulate(async {
            let shoot = Setting { surge, unavailable, ..Setting::DEFAULT }.shoot().await;
            let run = shoot.run_idle(&format!("rolling-update {Z2} --restart --dry-run -o json")).await.exits(0);
            let findings = run.all("finding");
            assert_eq!(findings.iter().any(|finding| finding["check"] == "deletes-first"), warns, "{findings:?}");
        });
    }
}

#[test]
fn a_preview_borrows_the_surge_as_the_run_would() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        let run = shoot.run_idle(&format!("rolling-update {Z2} {SURGING} --dry-run -o json")).await.exits(0);
        let result = run.all("result").remove(0);
        assert_eq!([&result["peakMachines"], &result["minAvailable"]], [3, 2]);
    });
}
