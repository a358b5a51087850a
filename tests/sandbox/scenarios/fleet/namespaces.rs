//! `-A`: a command in every namespace of a seed.

use mcmctl::testkit::cluster::error::{ApiError, Fault};
use mcmctl::testkit::model::objects::kind::Kind;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::seed::{Outage, Seed};
use crate::world::{Run, secs, simulate};

const RESTART: &str = "rolling-update -A --all --restart=cve -o json";

fn summary(run: &Run) -> Value {
    assert_eq!(run.all("summary").len(), 1);
    run.events().pop().unwrap()
}

/// Each pool's result in the summary, with `-` for one that was not started.
fn results(run: &Run) -> String {
    let pools = summary(run)["pools"].as_array().unwrap().clone();
    pools.iter().map(|pool| pool["result"].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
}

#[test]
fn namespaces_roll_a_few_at_a_time_with_their_own_pools_in_turn_and_only_once() {
    simulate(async {
        let seed = Seed::healthy().await;
        let run = seed.run(&format!("{RESTART} --parallel 2")).await.exits(0);
        let mut created = seed.created();
        created[..4].chunks_mut(2).for_each(<[String]>::sort);
        assert_eq!(created, ["a1", "b1", "a2", "b2", "c1", "c2"]);
        seed.assert_settled("v1", 6).await;

        let last = json!({"namespace": "c", "pool": "mcd/c2", "result": "succeeded", "exitCode": 0});
        assert_eq!(summary(&run)["pools"][5], last);
        for event in run.events().iter().filter(|event| event["event"] != "summary") {
            let namespace = event["namespace"].as_str().unwrap();
            assert!(event["pool"].as_str().is_none_or(|pool| pool.starts_with(&format!("mcd/{namespace}"))), "{event}");
        }
        assert_eq!(results(&seed.run_idle(RESTART).await.exits(0)), ["unchanged"; 6].join(" "));
    });
}

#[test]
fn no_namespace_starts_once_too_many_have_failed() {
    for (flag, expected) in [
        ("", "failed - - - - -"),
        (" --max-failures 1", "failed - failed - - -"),
        (" --max-failures 2", "failed - failed - succeeded succeeded"),
    ] {
        simulate(async {
            let seed = Seed::on(["v3", "v3", "v1"]).await;
            let run = seed.run(&format!("{RESTART} --check refuses-v3{flag}")).await.exits(3);
            assert_eq!(results(&run), expected);
            assert_eq!(seed.has_written_to("c"), expected.ends_with("succeeded"));
        });
    }
}

#[test]
fn lines_and_suggestions_name_their_namespace() {
    simulate(async {
        let seed = Seed::on(["v1", "v3", "v1"]).await;
        let run = seed.run("rolling-update -A --all --restart=cve --check refuses-v3").await.exits(3);
        run.says("[a] mcd/a2: scaled")
            .says("`mcmctl -n b resume mcd/b1 --check CMD`")
            .says("3 namespaces: 1 done, 1 failed, 1 not started")
            .says("--max-failures=0");
    });
}

#[test]
fn a_shoot_that_cannot_be_reached_is_left_untouched_and_holds_up_no_other() {
    for outage in [Outage::Resets, Outage::Silent, Outage::NoKubeconfig] {
        simulate(async {
            let seed = Seed::healthy().await;
            seed.cut_off("a", outage);
            let client = seed.start(RESTART);
            // A request to a silent server takes 20 s to fail.
            sleep(secs(5)).await;
            assert_eq!(seed.created()[0], "b1", "{outage:?}");
            let run = client.end().await.exits(1);
            assert_eq!(results(&run), "refused - succeeded succeeded succeeded succeeded");
            assert_eq!(
                summary(&run)["namespaces"],
                json!({"done": 2, "failed": 0, "interrupted": 0, "unreachable": 1, "closed": 0, "notStarted": 0})
            );
            assert!(!seed.has_written_to("a"));

            // What is done needs no shoot.
            seed.reconnect();
            seed.cut_off("b", outage);
            let rerun = seed.run(RESTART).await.exits(0);
            assert_eq!(results(&rerun), "succeeded succeeded unchanged unchanged unchanged unchanged");
        });
    }
}

#[test]
fn a_hibernated_shoot_takes_the_restart_without_its_api_server() {
    simulate(async {
        let seed = Seed::healthy().await;
        ["a1", "a2"].into_iter().for_each(|pool| seed.patch_spec(pool, json!({"replicas": 0})));
        seed.until(|| seed.all(Kind::Machine).len() == 4).await;
        seed.cut_off("a", Outage::Resets);
        assert_eq!(results(&seed.run(RESTART).await.exits(0)), ["succeeded"; 6].join(" "));
    });
}

#[test]
fn a_signal_pauses_what_is_rolling_and_the_rerun_goes_on_from_there() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.cut_off("a", Outage::Silent);
        let client = seed.start(RESTART);
        seed.until(|| seed.created().len() == 2).await;
        assert_eq!(results(&client.interrupt().await.exits(130)), "- - succeeded interrupted - -");
        seed.reconnect();
        let rerun = seed.run(RESTART).await.exits(0);
        assert_eq!(results(&rerun), "succeeded succeeded unchanged succeeded succeeded succeeded");
        seed.assert_settled("v1", 6).await;
    });
}

#[test]
fn abandoned_rollouts_are_paused_everywhere_whatever_is_wrong_with_one_namespace() {
    simulate(async {
        let seed = Seed::healthy().await;
        let client = seed.start(&format!("{RESTART} --parallel 3"));
        seed.until(|| seed.created().len() == 3).await;
        client.kill();
        sleep(secs(120)).await;
        seed.refuse.replace(Some(Box::new(|write| {
            (write.namespace == "a").then(|| ApiError::new(Fault::Rejected, "denied"))
        })));
        seed.cut_off("b", Outage::Silent);
        let run = seed.run("pause --stale -A --all -o json").await.exits(1);
        assert_eq!(results(&run), "refused paused paused");
        let paused = seed.all(Kind::Deployment).into_iter().filter(|pool| pool["spec"]["paused"] == true);
        assert_eq!(Vec::from_iter(paused.map(|pool| pool["metadata"]["name"].clone())), ["b1", "c1"]);
    });
}

#[test]
fn one_approval_serves_every_namespace_and_is_checked_in_all_of_them_first() {
    simulate(async {
        let seed = Seed::healthy().await;
        let run = seed.run(&format!("{RESTART} --stop-after-canary")).await.exits(0);
        let approval = summary(&run)["approval"].as_str().unwrap().to_owned();
        let resume = format!("resume -A --approval {approval}");
        run.says(&format!("`mcmctl {resume}`"));

        let on_class = |class: &str| json!({"template": {"spec": {"class": {"name": class}}}});
        seed.patch_spec("c2", on_class("v3"));
        seed.run_idle(&resume).await.exits(1).says("in c, mcd/c2 has another target").says("mcmctl -n c history");
        seed.patch_spec("c2", on_class("v1"));
        seed.run(&resume).await.exits(0);
        seed.assert_settled("v1", 6).await;
    });
}

#[test]
fn a_selector_that_matches_nowhere_is_an_error_and_a_dry_run_adds_the_namespaces_up() {
    simulate(async {
        let seed = Seed::healthy().await;
        seed.run_idle("rolling-update -A -l name=d1 --restart=cve").await.exits(1).says("no namespace has a pool");
        let run = seed.run_idle(&format!("{RESTART} --dry-run --parallel 3")).await.exits(0);
        let seconds = Vec::from_iter(run.all("result").iter().map(|pool| pool["estimatedSeconds"].as_u64().unwrap()));
        let total = json!({"pools": 6, "machinesToReplace": 6, "estimatedSeconds": seconds[0] + seconds[1]});
        assert_eq!(summary(&run)["total"], total);
    });
}

#[test]
fn old_machines_are_replaced_everywhere_but_never_without_their_shoot() {
    simulate(async {
        let (seed, replace) = (Seed::healthy().await, "replace -A --all --older-than 12h -o json");
        seed.cut_off("b", Outage::Resets);
        let run = seed.run(replace).await.exits(1);
        assert_eq!(results(&run), "succeeded succeeded refused - succeeded succeeded");
        assert!(!seed.has_written_to("b") && !run.err.contains("left to MCM"), "{}", run.err);
        seed.reconnect();
        seed.run(replace).await.exits(0);
        assert_eq!(seed.created(), ["a1", "a2", "c1", "c2", "b1", "b2"]);
        seed.assert_settled("v1", 6).await;
    });
}
