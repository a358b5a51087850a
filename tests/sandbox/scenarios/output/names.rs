//! Gardener's long names: typing them without their namespace, and fitting them into a terminal.

use std::rc::Rc;

use mcmctl::testkit::cli::connect::session_on;
use mcmctl::testkit::driver::inspect::rows::{self, Query};
use mcmctl::testkit::driver::inspect::selection::Selection;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::report::tables::pools::{Layout, PoolTable};
use mcmctl::testkit::report::{Console, Line, Mode, Ui, tables};
use mcmctl::testkit::sandbox::fleet::{NAMESPACE, built_in, pool_spec, rolling};
use serde_json::json;

use crate::world::{World, epoch, file, simulate, stage};

async fn with_pools(names: &[&str]) -> Rc<World> {
    let spec = rolling(json!(1), json!(0));
    World::built(|builder| names.iter().for_each(|name| builder.deployment(name, 1, &spec, &[stage("v1", 1, 1)]))).await
}

#[test]
fn every_command_takes_a_name_without_its_namespace() {
    simulate(async {
        let world = with_pools(&["default-cpu"]).await;
        for command in [
            "get cpu",
            "status mcd/cpu",
            "scale cpu --replicas 2",
            "scale mcd/cpu --replicas 3 --wait",
            "rolling-update cpu --class v2 --stop-after-canary",
            "pause cpu",
            "resume cpu",
            "rollback cpu",
            "release cpu",
        ] {
            world.run(command).await.exits(0).says("mcd/default-cpu");
        }
        world.run("history cpu").await.exits(0).says("v2");
        let machine = world.names(Kind::Machine).remove(0);
        let replace = format!("replace mc/{}", machine.strip_prefix("default-").unwrap());
        world.run(&replace).await.exits(0);
        world.run_idle(&replace).await.exits(0);
        assert!(world.find(Kind::Machine, &machine).is_none());
        world.assert_settled("v1", 3).await;
        world.run_idle("status cpx").await.exits(1).says("there is no pool cpx").says("did you mean cpu?");
        world.run_idle("scale mcd/cpx --replicas 1").await.exits(1).says("there is no pool mcd/cpx");
    });
}

#[test]
fn a_name_is_never_completed_if_it_is_or_was_a_pools_own_or_comes_from_a_manifest() {
    simulate(async {
        let spec = rolling(json!(1), json!(0));
        let world = World::built(|builder| {
            for name in ["cpu", "default-cpu", "default-edge", "default-gpu"] {
                builder.deployment(name, 1, &spec, &[stage("v1", 1, 1)]);
            }
            builder.bare_set("edge", 1, "v1");
        })
        .await;
        world.run("scale mcd/cpu --replicas 2").await.exits(0).says("mcd/cpu scaled");
        world.run("rolling-update edge next --class v2").await.exits(0);
        world.run_idle("rolling-update edge next --class v2").await.exits(0);
        world.run_idle("scale edge --replicas 2").await.exits(1).says("did you mean mcs/next?");

        let manifest = |name: &str| {
            let (version, spec) = ("machine.sapcloud.io/v1alpha1", pool_spec("default-gpu", 1, "v3"));
            file(
                json!({"apiVersion": version, "kind": Kind::Deployment.name(), "metadata": {"name": name}, "spec": spec}),
            )
        };
        let (short, long) = (manifest("gpu"), manifest("default-gpu"));
        world.run_idle(&format!("rolling-update -f {}", short.display())).await.exits(1).says("no pool mcd/gpu");
        world.run(&format!("rolling-update gpu -f {}", long.display())).await.exits(0);
    });
}

#[test]
fn tables_drop_the_common_prefix_on_a_terminal_only() {
    simulate(async {
        let world = World::of(built_in(epoch()), 1).await;
        let ui = Rc::new(Ui::new(Console::direct(std::io::sink(), std::io::sink()), Mode::Human, true));
        let session = session_on(Rc::new(world.sandbox.clone()), NAMESPACE, &ui, 0);
        let names = vec!["cpu-z1".parse().unwrap(), "gpu".parse().unwrap()];
        let rows = rows::list(&session, &Query { names, ..Query::default() }).await.unwrap();
        let zone = Selection::named(&session, &["cpu-z1".parse().unwrap()]).await.unwrap();
        let status = zone.statuses().await.unwrap().remove(0);

        let mut shown = String::new();
        let mut show = |title: String, lines: &[Line]| {
            shown += &format!("# {title}\n");
            lines.iter().for_each(|line| shown += &format!("{}\n", line.text));
        };
        for terminal in [None, Some(160), Some(80)] {
            let layout = Layout { terminal, namespaces: true, ..Layout::default() };
            show(format!("get, width {terminal:?}"), &PoolTable::new(layout).add(&rows, epoch()));
        }
        for terminal in [None, Some(90), Some(70)] {
            let lines = tables::status(&status, terminal, epoch());
            show(format!("status, width {terminal:?}"), lines.split(|line| line.text.is_empty()).nth(1).unwrap());
        }
        insta::assert_snapshot!(shown);
    });
}
