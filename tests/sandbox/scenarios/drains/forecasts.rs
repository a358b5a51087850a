//! The forecast of `--dry-run` and `status`, and what preflight says of a rollout that drains.

use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::meta::{items, text};
use mcmctl::testkit::sandbox::fleet::App;
use serde_json::{Value, json};

use crate::world::apps::{Layout, web};
use crate::world::{Run, World, simulate};

const PREVIEW: &str = "rolling-update pool --class v2 --dry-run";

/// A budget holds `db`, `solo` has one replica, and `cache` has data in an emptyDir.
async fn pool_at_risk() -> Rc<World> {
    let cache = App::new("Deployment", "cache", 3).with(&json!({"spec": {"volumes": [{"emptyDir": {}}]}}));
    let apps = [web(6), App::new("StatefulSet", "db", 2), App::new("Deployment", "solo", 1), cache];
    let world = Layout::USUAL.running(&apps, &[("db", 0)]).await;
    world.patch(Kind::Class, "v2", json!({"nodeTemplate": {"capacity": {"cpu": "8", "memory": "16Gi"}}}));
    world
}

async fn run_without(world: &Rc<World>, rights: &[(&'static str, Kind)], command: &str) -> Run {
    let client = world.start(command);
    client.network.forbidden.borrow_mut().extend(rights);
    client.end().await
}

fn kinds(forecast: &Value) -> Vec<&str> {
    items(&forecast["risks"]).iter().map(|risk| text(&risk["kind"])).collect()
}

#[test]
fn a_dry_run_and_status_give_the_forecast_with_only_the_right_to_list() {
    simulate(async {
        let world = pool_at_risk().await;
        let no_watch = [Kind::Node, Kind::Pod, Kind::Budget].map(|kind| ("watch", kind));
        let schema = serde_json::from_str(include_str!("../../../../docs/events.schema.json")).unwrap();
        let expected = ["blocked-by-budget", "single-replica", "empty-dir"];
        for (flag, drains) in [("--no-drain", false), ("--drain", true)] {
            let result = run_without(&world, &no_watch, &format!("{PREVIEW} {flag} -o json")).await.result();
            jsonschema::validate(&schema, &result).unwrap();
            let forecast = &result["forecast"];
            assert_eq!(kinds(forecast), expected);
            assert_eq!((&forecast["drain"], &forecast["capacityFrom"]), (&json!(drains), &json!("class")));
            assert_eq!(forecast["risks"][0]["pods"], json!(["default/db-0", "default/db-1"]));
            assert_eq!(forecast["risks"][0]["machines"], json!(world.nodes_of("db")));
        }
        let status = run_without(&world, &no_watch, "status pool -o json").await.exits(0).document();
        assert_eq!(kinds(&status["forecast"]), expected);
        assert_eq!(*world.writes.borrow(), []);
    });
}

#[test]
fn the_forecast_reads_well_and_names_only_a_few_of_many() {
    simulate(async {
        let world = pool_at_risk().await;
        let forecast_in = |run: Run| run.out[run.out.find("Forecast:").unwrap()..].to_owned();
        let with_drain = forecast_in(world.run_idle(PREVIEW).await);
        world.patch(Kind::Class, "v2", json!({"nodeTemplate": {"capacity": {"cpu": "1500m"}}}));
        let too_small = forecast_in(world.run_idle(&format!("{PREVIEW} --no-drain")).await.exits(0));

        let names: Vec<String> = (0..20).map(|number| format!("app{number}")).collect();
        let apps: Vec<App> = names.iter().map(|name| App::new("Deployment", name, 1)).collect();
        let many = forecast_in(Layout::USUAL.running(&apps, &[]).await.run_idle("status pool").await.exits(0));
        insta::assert_snapshot!([with_drain, too_small, many].join("\n"));
    });
}

#[test]
fn where_pods_cannot_be_listed_that_is_said_in_place_of_a_forecast() {
    simulate(async {
        let world = pool_at_risk().await;
        for command in [PREVIEW, "status pool", &format!("{PREVIEW} -o json"), "status pool -o json"] {
            let run = run_without(&world, &[("list", Kind::Pod)], command).await.exits(0);
            assert!(!run.out.to_lowercase().contains("forecast"), "{}", run.out);
            run.says("list pods: 403");
        }
        let run = run_without(&world, &[("list", Kind::Budget)], "status pool").await.exits(0);
        run.says("PodDisruptionBudgets cannot be read").says("default/solo has its only ready Pod");
    });
}

#[test]
fn preflight_says_that_a_drain_with_no_surge_cannot_be_undone_and_that_none_is_forced() {
    simulate(async {
        let world = pool_at_risk().await;
        let warnings = async |flags: &str| world.run_idle(&format!("{PREVIEW}{flags}")).await.err;
        let no_surge = " --max-surge 0 --max-unavailable 1";
        assert!(warnings(no_surge).await.contains("cannot be undone in seconds (the run goes on)"));
        assert!(warnings(&format!("{no_surge} --keep-drained 1h")).await.contains("--keep-drained keeps nothing"));

        let (without_drain, with_surge) = (warnings(&format!("{no_surge} --no-drain")).await, warnings("").await);
        assert!(!without_drain.contains("undone") && !with_surge.contains("undone"));
        assert!(without_drain.contains("until MCM forces them") && !without_drain.contains("never forces"));
        assert!(with_surge.contains("mcmctl never forces a drain") && !with_surge.contains("until MCM forces them"));
    });
}
