//! Under Gardener: every zone builds first, and a gate that could not hold is refused.

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::rolling;
use serde_json::json;
use tokio::time::sleep;

use crate::world::gardener::{CPU, Setting, Z1, Z2};
use crate::world::pod_referee::BAD_CLASS;
use crate::world::referee::class;
use crate::world::{World, secs, simulate, stage};

#[test]
fn every_zone_builds_before_it_deletes() {
    for (has_policy, flags) in [(false, ""), (true, ""), (true, " --parallel 3")] {
        simulate(async {
            let shoot = Setting { zones: &[1, 1, 1], has_policy, ..Setting::DEFAULT }.shoot().await;
            shoot.run(&format!("rolling-update {CPU} --restart{flags}")).await.exits(0);
            assert_eq!((shoot.fewest_running(), shoot.old_machines_lost(), shoot.seen().peak), (vec![1, 1, 1], 3, 4));
        });
    }
}

#[test]
fn a_guard_rolls_as_many_zones_together_as_the_worker_pools_surge_allows() {
    for surge in [1, 2] {
        simulate(async {
            let shoot = Setting { surge, ..Setting::WITH_POLICY }.shoot().await;
            let guard = shoot.guard("--once --parallel 3").await;
            shoot.update("v2");
            guard.end().await.exits(0);
            assert_eq!((shoot.fewest_running(), shoot.seen().peak), (vec![2, 2, 2], 6 + i64::from(surge)));
        });
    }
}

#[test]
fn without_the_fence_policy_a_guard_and_a_gate_are_refused_and_replace_and_aborts_are_not() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        let restart = format!("rolling-update {Z1} --restart");
        let gated = ["--check passes", "--soak 1m", "--canary 1"].map(|gate| format!("{restart} {gate}"));
        for command in gated.iter().map(String::as_str).chain(["guard --all"]) {
            let run = shoot.start(command).end_within(secs(60)).await.unwrap().exits(1);
            run.says("`mcmctl manifest fence-policy | kubectl apply -f -`").says("--allow-unfenced`");
        }
        assert_eq!(*shoot.writes.borrow(), []);

        shoot.run(&format!("replace {} --check passes", shoot.names(Kind::Machine)[0])).await.exits(0);
        shoot.run(&format!("{restart} --stop-after-canary --allow-unfenced")).await.exits(0);
        shoot.run(&format!("resume {Z1} --soak 5s --stop-after-canary")).await.exits(0);
        shoot.run(&format!("rollback {Z1}")).await.exits(0);
    });
}

#[test]
fn a_probe_that_fails_is_no_answer() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        shoot.probes_fail.set(true);
        let restart = format!("rolling-update {Z1} --restart --canary 1");
        shoot.run_idle(&restart).await.exits(1).says("cannot tell whether");
        shoot.run_idle(&format!("{restart} --dry-run")).await.exits(0).says("cannot tell whether");

        let mut guard = shoot.start("guard --all");
        assert!(guard.end_within(secs(300)).await.is_none() && !shoot.is_guarded());
        shoot.probes_fail.set(false);
        shoot.until(|| shoot.is_guarded()).await;
    });
}

#[test]
fn a_guard_is_refused_by_an_answer_and_waits_where_it_gets_none() {
    simulate(async {
        let shoot = Setting { pods: 6, ..Setting::WITH_POLICY }.shoot().await;
        shoot.move_nodes_to_shoot();
        for flags in ["", " --target-context other", " --target-context expired", " --target-context forbidden"] {
            shoot
                .start(&format!("guard --all{flags}"))
                .end_within(secs(60))
                .await
                .unwrap()
                .exits(1)
                .says("--no-drain`");
        }

        shoot.cut_off_shoot(800);
        let guard = shoot.guard("--target-context shoot --timeout 1m").await;
        shoot.update(BAD_CLASS);
        shoot.reconcile_every(secs(60));
        sleep(secs(700)).await;
        assert_eq!(shoot.created(), [""; 0]);
        sleep(secs(400)).await;
        assert_eq!((shoot.created().len(), shoot.old_machines_lost(), shoot.ready("web")), (1, 0, 6));
        guard.interrupt().await.says("default/web");
    });
}

#[test]
fn an_empty_zone_wakes_on_the_old_image_when_another_has_failed_the_new_one() {
    simulate(async {
        let shoot = Setting { zones: &[0, 2], ..Setting::WITH_POLICY }.shoot().await;
        let _guard = shoot.guard("--check refuses-v3").await;
        shoot.update("v3");
        sleep(secs(120)).await;
        shoot.scale(Z1, 2);
        sleep(secs(60)).await;
        assert_eq!((shoot.running_on("v1"), shoot.running_on("v3")), (vec![2, 2], vec![0, 0]));

        shoot.scale(Z1, 0);
        shoot.update("v2");
        shoot.assert_content("v2", &[0, 2]).await;
    });
}

#[test]
fn an_empty_pool_of_a_command_comes_after_those_that_can_try_the_class() {
    simulate(async {
        let world = World::built(|builder| {
            for (name, size) in [("a", 0), ("b", 2)] {
                builder.deployment(name, size, &rolling(json!(1), json!(0)), &[stage("v1", size, 1)]);
            }
        })
        .await;
        world.run("rolling-update --all --class never-ready --timeout 1m --parallel 2").await.exits(3);
        assert_eq!(class(&world.find(Kind::Deployment, "a").unwrap()), "v1");
    });
}

#[test]
fn an_update_that_comes_between_two_guards_waits_for_the_second() {
    simulate(async {
        let shoot = Setting::WITH_POLICY.shoot().await;
        shoot.guard("--check refuses-v3").await.terminate().await.exits(143).says("wait for the next guard");
        shoot.update("v2");
        sleep(secs(600)).await;
        assert_eq!(shoot.created(), [""; 0]);

        let second = shoot.guard("--check refuses-v3").await;
        shoot.until(|| shoot.created().iter().any(|zone| zone == Z2)).await;
        second.terminate().await.exits(143);
        let created = shoot.created();
        sleep(secs(600)).await;
        assert_eq!(shoot.created(), created);

        let third = shoot.guard("--check refuses-v3").await;
        shoot.assert_content("v2", &[2, 2, 2]).await;
        third.interrupt().await.exits(130);
        shoot.assert_no_mark_of_a_guard();
    });
}
