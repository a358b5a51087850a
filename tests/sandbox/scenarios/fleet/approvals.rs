//! One approval for the canaries of several pools.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::rolling;
use serde_json::json;
use tokio::time::sleep;

use crate::world::gardener::{CPU, Setting, Z1, Z2, Z3};
use crate::world::{Run, World, secs, simulate, stage};

const TO_CANARY: &str = "--restart=cve --min-ready 0 --stop-after-canary";

fn approval(run: &Run) -> String {
    run.events().pop().unwrap()["approval"].as_str().unwrap().to_owned()
}

#[test]
fn one_approval_finishes_three_zones_whose_revisions_differ() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        shoot.run(&format!("rolling-update {Z2} --restart=earlier --min-ready 0")).await.exits(0);
        shoot.keep_reconciling();
        let command = format!("rolling-update {CPU} {TO_CANARY} --check passes");
        let run = shoot.run(&format!("{command} -o json")).await.exits(0);
        assert_eq!(Vec::from_iter(run.all("result").iter().map(|zone| zone["revision"].clone())), [2, 3, 2]);
        let resume = format!("resume --approval {}", approval(&run));

        sleep(secs(60)).await;
        shoot.run_idle(&command).await.exits(0).says(&format!("`mcmctl {resume} --check CMD`"));
        shoot.run(&format!("{resume} --check passes")).await.exits(0);
        shoot.assert_all_well("v1", &[2, 2, 2]).await;
        assert_eq!(shoot.old_machines_lost(), 6);

        // Both jobs of a pipeline can run again.
        shoot.run_idle(&format!("{resume} --check passes")).await.exits(0);
        assert_eq!(approval(&shoot.run_idle(&format!("{command} -o json")).await.exits(0)), approval(&run));
    });
}

#[test]
fn no_zone_goes_on_if_the_last_has_another_target() {
    for change in ["--restart=other --take-over --stop-after-canary --min-ready 0", "--rollback"] {
        simulate(async {
            let shoot = Setting::WITH_POLICY.shoot().await;
            let given = approval(&shoot.run(&format!("rolling-update {CPU} {TO_CANARY} -o json")).await.exits(0));
            shoot.run(&format!("rolling-update {Z3} {change}")).await.exits(0);
            for pools in ["", &format!("{CPU} "), &format!("{Z1} ")] {
                let run = shoot.run_idle(&format!("resume {pools}--approval {given}")).await;
                run.exits(1).says(&format!("mcd/{Z3} has another target than the approved one"));
            }
        });
    }
}

#[test]
fn an_approval_is_for_its_own_pools_and_misses_none_of_them() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        let run = shoot.run(&format!("rolling-update {CPU} {TO_CANARY} -o json")).await.exits(0);
        let of_first_zone = run.all("result")[0]["approval"].as_str().unwrap().to_owned();
        let refused = shoot.run_idle(&format!("resume {CPU} --approval {of_first_zone}")).await;
        refused.exits(1).says(&format!("the approval is not for mcd/{Z2}"));

        shoot.delete(Kind::Deployment, Z3);
        // The fence policy keeps the controller from emptying a held zone.
        shoot.patch(Kind::Deployment, Z3, json!({"metadata": {"finalizers": null}}));
        shoot.until(|| shoot.find(Kind::Deployment, Z3).is_none()).await;
        let refused = shoot.run_idle(&format!("resume --approval {}", approval(&run))).await;
        refused.exits(1).says("for 3 pools, of which 2 can be found");
    });
}

#[test]
fn a_run_in_which_a_canary_failed_ends_with_no_approval() {
    simulate(async {
        let world = World::built(|builder| {
            builder.bare_set("first", 2, "v1");
            builder.bare_set("second", 2, "v3");
        })
        .await;
        let run = world.run("rolling-update --all --restart=a --check refuses-v3 --stop-after-canary -o json").await;
        let events = run.exits(3).events();
        assert!(events.iter().any(|event| event["pool"] == "mcs/first" && event["approval"].is_string()));
        assert_eq!(events.last().unwrap().get("approval"), None);
    });
}

#[test]
fn a_single_pool_has_its_approval_in_its_result() {
    for is_bare in [false, true] {
        simulate(async {
            let world = if is_bare { World::bare(2).await } else { World::deployment(2, 1, 0).await };
            let run = world.run("rolling-update pool --class v2 --stop-after-canary -o json").await.exits(0);
            let resume = format!("resume --approval {}", approval(&run));
            assert!(run.result()["hints"].to_string().contains(&format!("/pool --approval {}`", approval(&run))));
            world.run(&resume).await.exits(0);
            world.assert_settled("v2", 2).await;
            world.run_idle(&resume).await.exits(0);
        });
    }
}

#[test]
fn a_guard_is_told_to_go_on_only_with_the_approved_update() {
    simulate(async {
        let shoot = Setting { zones: &[2], ..Setting::WITH_POLICY }.shoot().await;
        let _guard = shoot.guard("--stop-after-canary").await;
        let approval_after = async |image: &str| {
            shoot.update(image);
            sleep(secs(60)).await;
            approval(&shoot.run_idle(&format!("resume {Z1} --stop-after-canary -o json")).await.exits(0))
        };
        let (outdated, current) = (approval_after("v2").await, approval_after("v3").await);
        shoot.run_idle(&format!("resume --approval {outdated}")).await.exits(1).says("another target");
        shoot.run(&format!("resume --approval {current}")).await.exits(0).says("its guard goes on");
        assert_eq!(shoot.running_on("v3"), [2]);
    });
}

#[test]
fn the_approval_of_a_replace_is_for_the_machines_that_it_chose() {
    simulate(async {
        let shoot = Setting::ONE_ZONE.shoot().await;
        let machines = shoot.names(Kind::Machine);
        let stop_at_canary = async |chosen: &[String]| {
            let command = format!("replace {} --no-drain --stop-after-canary -o json", chosen.join(" "));
            format!("resume --approval {}", approval(&shoot.run(&command).await.exits(0)))
        };
        let outdated = stop_at_canary(&machines[..2]).await;
        shoot.run(&format!("rolling-update {Z1} --rollback")).await.exits(0);
        let current = stop_at_canary(&machines[1..]).await;
        shoot.run_idle(&outdated).await.exits(1).says("other machines than the approved ones");
        shoot.run(&current).await.exits(0);
        assert!(machines[1..].iter().all(|name| shoot.find(Kind::Machine, name).is_none()));
        shoot.run_idle(&current).await.exits(0);
    });
}

#[test]
fn a_template_that_arrives_while_an_earlier_pool_soaks_is_not_approved() {
    simulate(async {
        let world = World::built(|builder| {
            for (name, class) in [("first", "v1"), ("pool", "v2")] {
                builder.deployment(name, 2, &rolling(json!(1), json!(0)), &[stage(class, 2, 1)]);
            }
        })
        .await;
        let client = world.start("rolling-update --all --class v2 --soak 1m --stop-after-canary -o json");
        sleep(secs(30)).await;
        world.patch_class("v3");
        let resume = format!("resume --approval {}", approval(&client.end().await.exits(0)));
        world.run(&resume).await.exits(1).says("mcd/pool has another target");
    });
}
