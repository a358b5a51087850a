//! What the commands print: previews, tables and documents.

use mcmctl::testkit::manifest::yaml;
use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::cloud::phase_patch;
use mcmctl::testkit::sandbox::fleet::{built_in, rolling};
use serde_json::json;
use tokio::time::sleep;

use crate::world::referee::name;
use crate::world::{Seen, World, epoch, secs, simulate, stage};

#[test]
fn the_built_in_fleet_reads_well() {
    simulate(async {
        let world = World::with_pods(built_in(epoch()), 1).await;
        let mut transcript = String::new();
        let commands = [
            "get",
            "get -A -o wide -l name=gpu",
            "status gpu",
            "history workers",
            "history workers --revision 1",
            "rolling-update system --class v2 --dry-run",
            "rolling-update edge --class v2",
            "scale mcd/system mcs/edge --replicas 4",
            "rolling-update wrkers --class v2",
            "rolling-update system --class quota --timeout 1m",
            "status system",
            "rollback system",
        ];
        for command in commands {
            let run = world.run(command).await;
            let err: String =
                run.err.lines().filter(|line| !line.starts_with("context")).map(|line| format!("! {line}\n")).collect();
            transcript += &format!("$ mcmctl {command}\n{}{err}[{}]\n\n", run.out, run.code.unwrap());
            sleep(secs(20)).await;
        }
        insta::assert_snapshot!(transcript);
    });
}

#[test]
fn a_dry_run_foresees_what_the_real_run_reaches() {
    simulate(async {
        for (surge, unavailable, flags) in [
            (json!(2), json!(0), ""),
            (json!(0), json!("30%"), ""),
            (json!("25%"), json!("25%"), " --min-ready 10s"),
            (json!(3), json!(2), " --stop-after-canary"),
        ] {
            let world = World::deployment(10, surge, unavailable).await;
            let command = format!("rolling-update pool --class v2 -o json{flags}");
            let preview = world.run_idle(&format!("{command} --dry-run")).await.exits(0).result();
            let client = world.start(&command);
            let first = preview["firstToGo"][0].as_str();
            world.until(|| first.is_none() || world.seen().floor < 10 || world.running("v1") < 10).await;
            assert!(first.is_none_or(|first| {
                !world.find(Kind::Machine, first).unwrap()["metadata"]["deletionTimestamp"].is_null()
            }));
            client.end().await.exits(0);
            assert_eq!(
                (&preview["peakMachines"], &preview["minAvailable"]),
                (&json!(world.seen().peak), &json!(world.seen().floor))
            );
        }
    });
}

#[test]
fn every_writing_command_has_a_dry_run_that_runs_no_check() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        world.midway("", 2).await.kill();
        for command in [
            "resume pool --check false",
            "rollback pool",
            "pause pool",
            "pause --stale",
            "release pool --finish",
            "scale pool --replicas 1",
        ] {
            world.run_idle(&format!("{command} --dry-run")).await.exits(0).says("(dry run)");
        }
    });
}

#[test]
fn pools_roll_in_parallel_up_to_the_limit() {
    simulate(async {
        let spec = rolling(json!(1), json!(0));
        let world = World::built(|builder| {
            ["a", "b", "c", "d", "e"].iter().for_each(|name| builder.deployment(name, 3, &spec, &[stage("v1", 3, 1)]))
        })
        .await;
        world.run("rolling-update -l name!=e --class v2 --parallel 2").await.exits(0).says("mcd/d   succeeded   0");
        assert_eq!(world.seen(), Seen { peak: 17, floor: 15, created: 12, deleted: 12 });
    });
}

#[test]
fn scale_checks_every_pool_before_it_writes() {
    simulate(async {
        let world = World::of(built_in(epoch()), 1).await;
        world
            .run_idle("scale mcd/system mcd/workers --replicas 5 --current-replicas 3")
            .await
            .exits(1)
            .says("has 10 replicas, not the 3");
        world.run_idle("scale system --replicas 5 --resource-version 1").await.exits(1).says("resource version");
        let owned = name(&world.set_of("v0"));
        world.run_idle(&format!("scale mcs/{owned} --replicas 5")).await.exits(1).says("mcmctl scale mcd/workers");
    });
}

#[test]
fn status_watch_follows_the_controller_from_the_moment_of_the_patch() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.patch_class("v2");
        world.run_idle("status pool --timeout 2s").await.exits(3);
        world.run_idle("status pool --watch").await.exits(0);
        assert_eq!((world.running("v2"), world.all(Kind::Machine).len()), (3, 3));
    });
}

#[test]
fn a_pipe_gets_a_line_at_least_every_minute() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let events = world.run("rolling-update pool --class never-ready --timeout 10m -o json").await.exits(3).events();
        let times: Vec<_> = events
            .iter()
            .map(|event| mcmctl::testkit::model::values::time::Time::parse(event["time"].as_str().unwrap()).unwrap())
            .collect();
        assert!(times.len() > 10 && times.windows(2).all(|pair| pair[1].since(pair[0]) <= secs(60)));
    });
}

#[test]
fn text_from_the_cluster_cannot_act_in_any_format() {
    simulate(async {
        let world = World::deployment(1, 1, 0).await;
        let hostile = "\u{1b}]0;x\u{7}\u{9b}2J\n::set-env name=A::b\r##[error]x ##vso[task.x]\u{202e}";
        world.patch(
            Kind::Machine,
            &world.names(Kind::Machine)[0],
            phase_patch("CrashLoopBackOff", "Create", "Failed", hostile, epoch()),
        );
        world.patch(
            Kind::Set,
            &world.names(Kind::Set)[0],
            json!({"metadata": {"annotations": {keys::CHANGE_CAUSE: hostile}}}),
        );
        for command in [
            "status pool",
            "status pool -o json",
            "status pool -o yaml",
            "history pool",
            "history pool -o yaml",
            "status pool --timeout 1s",
        ] {
            let run = world.run_idle(command).await.says("set-env");
            for line in run.out.split('\n').chain(run.err.split('\n')) {
                let acts = line.contains(|c: char| c.is_control() || c == '\u{202e}')
                    || line.contains("##[")
                    || line.contains("##vso[");
                assert!(!acts && !line.trim_start().starts_with("::"), "{command}: {line:?}");
            }
        }
        let printed = world.run_idle("history pool -o yaml").await.out;
        assert_eq!(yaml::parse(&printed, 1000).unwrap()[0].value["revisions"][0]["changeCause"], hostile);
    });
}

#[test]
fn scale_wait_ends_on_a_pool_that_was_paused_in_surge() {
    simulate(async {
        let world = World::deployment(4, 1, 0).await;
        world.run("rolling-update pool --class v2 --stop-after-canary").await.exits(0);
        world.expect_size(3);
        world.run("scale pool --replicas 3 --timeout 1m").await.exits(0).says("1 more that the paused rollout keeps");
        assert_eq!((world.running("v1"), world.running("v2")), (3, 1));
    });
}
