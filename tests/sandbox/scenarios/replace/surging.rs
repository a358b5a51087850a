//! The bounds, the gates and the drains of `replace`, also through Gardener's reconciles.

use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::json;
use tokio::time::sleep;

use crate::world::gardener::{CLEARS_PAUSED, Setting};
use crate::world::replacing::Watched;
use crate::world::{World, secs, simulate};

#[test]
fn it_keeps_to_the_pools_bounds() {
    for (surge, unavailable) in [(1, 0), (2, 0), (0, 1), (0, 2), (1, 1)] {
        simulate(async {
            let pool = Watched::of(&World::deployment(5, surge, unavailable).await).await;
            pool.run(&pool.command(&[1, 2, 4], "")).await.exits(0);
            pool.assert_replaced(&[1, 2, 4]).await;
            // A pool that has no surge gets one of 1.
            let (surge, unavailable) = if surge == 0 { (1, 0) } else { (surge, unavailable) };
            assert_eq!((pool.peak_and_fewest(), pool.created()), ((5 + surge, 5 - unavailable), 3));
        });
    }
}

#[test]
fn a_pool_with_the_recreate_strategy_surges_too() {
    simulate(async {
        let pool = Watched::of(&World::recreate("v1", 3).await).await;
        pool.run(&pool.command(&[0, 2], "")).await.exits(0);
        pool.assert_replaced(&[0, 2]).await;
        assert_eq!(pool.peak_and_fewest(), (4, 3));
    });
}

#[test]
fn the_gates_judge_the_new_machines_and_no_others() {
    simulate(async {
        let pool = Watched::of(&World::deployment(5, 3, 0).await).await;
        let client = pool.start(&pool.command(&[0, 1, 3], "--check passes --soak 1m --min-ready 5s -o json"));
        sleep(secs(50)).await;
        assert_eq!((pool.created(), pool.lost()), (1, vec![]));
        let run = client.end().await.exits(0).says("the canary of 1 machine passed");
        let checked: Vec<_> =
            run.all("check").iter().flat_map(|check| check["machines"].as_array().unwrap().clone()).collect();
        assert!(checked.len() == 3 && pool.first.iter().all(|old| !checked.contains(&json!(old))), "{checked:?}");
        pool.assert_replaced(&[0, 1, 3]).await;
    });
}

#[test]
fn every_zone_surges_first_through_reconciles_with_the_policy_or_without() {
    let settings = [Setting::DEFAULT, Setting::WITH_POLICY, Setting { release: CLEARS_PAUSED, ..Setting::DEFAULT }];
    for setting in settings {
        simulate(async {
            let shoot = Setting { pods: 12, ..setting }.shoot().await;
            let pool = Watched::of(&shoot).await;
            shoot.keep_reconciling();
            pool.run(&pool.command(&[1, 2, 3, 5], "--check passes")).await.exits(0).says("evicted");
            pool.assert_replaced(&[1, 2, 3, 5]).await;
            shoot.assert_all_well("v1", &[2, 2, 2]).await;
            assert_eq!((shoot.fewest_running(), pool.peak_and_fewest(), pool.created()), (vec![2, 2, 2], (7, 6), 4));
        });
    }
}

#[test]
fn it_drains_first_unless_it_is_told_not_to() {
    for (flags, drains) in [("-o json", true), ("-o json --no-drain", false)] {
        simulate(async {
            let shoot = Setting { pods: 9, ..Setting::ONE_ZONE }.shoot().await;
            let pool = Watched::of(&shoot).await;
            let run = pool.run(&pool.command(&[1], flags)).await.exits(0);
            assert_eq!(!run.all("drain").is_empty(), drains);
            pool.assert_replaced(&[1]).await;
        });
    }
}

#[test]
fn a_workload_tries_the_new_machine_with_one_pod_although_it_runs_on_the_others() {
    simulate(async {
        let shoot = Setting { pods: 12, ..Setting::ONE_ZONE }.shoot().await;
        let pool = Watched::of(&shoot).await;
        let drains = pool.run(&pool.command(&[1], "-o json")).await.exits(0).all("drain");
        let evictions = drains.iter().filter(|event| event["stage"] == "evicted");
        let batches: Vec<usize> = evictions.map(|event| event["pods"].as_array().unwrap().len()).collect();
        assert_eq!(batches, [1, 3]);
    });
}

#[test]
fn it_follows_a_resize() {
    for (size, lost) in [(6, 2), (3, 2), (1, 3)] {
        simulate(async {
            let pool = Watched::of(&World::deployment(4, 1, 0).await).await;
            let client = pool.start(&pool.command(&[2, 3], "--timeout 1m"));
            pool.until(|| pool.created() == 1).await;
            pool.resize(size);
            client.end().await.exits(0);
            assert!(pool.lost().len() == lost && pool.lost().ends_with(&[2, 3]), "{:?} at {size}", pool.lost());
            pool.assert_settled("v1", size as usize).await;
        });
    }
}

#[test]
fn a_chosen_machine_that_fails_or_vanishes_meanwhile_counts_as_replaced() {
    for index in [0, 1] {
        for vanishes in [false, true] {
            simulate(async {
                let pool = Watched::of(&World::deployment(4, 1, 0).await).await;
                let client = pool.start(&pool.command(&[0, 1], "--timeout 1m"));
                pool.until(|| pool.created() == 1).await;
                if vanishes {
                    pool.delete(Kind::Machine, &pool.first[index]);
                } else {
                    pool.set_phase(&pool.first[index], "Failed");
                }
                client.end().await.exits(0);
                pool.assert_replaced(&[0, 1]).await;
                assert_eq!(pool.created(), 2);
            });
        }
    }
}
