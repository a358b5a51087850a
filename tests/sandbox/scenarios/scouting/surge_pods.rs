//! `--surge-pods` with a good class.

use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::request::Request;
use mcmctl::testkit::sandbox::fleet::App;
use mcmctl::testkit::sandbox::pods::workloads::QUOTA_SAYS;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::world::apps::{Layout, web};
use crate::world::kinds::without_probe;
use crate::world::{World, secs, simulate};

const ROLL: &str = "rolling-update pool --class v2 --surge-pods";

fn lone() -> App<'static> {
    App::new("Deployment", "lone", 1)
}

fn keep_one_available(world: &World, app: &str) {
    let spec = json!({"selector": {"matchLabels": {"app": app}}, "minAvailable": 1});
    world.create(Kind::Budget, json!({"metadata": {"name": app}, "spec": spec}));
}

fn refuse_patches(world: &World, code: u16) {
    let denial = json!({"message": "admission webhook \"labels\" denied the request"});
    let error = ApiError::from_status(code, if code == 500 { &Value::Null } else { &denial });
    let is_patch = |request: &Request| request.kind == Kind::Pod && request.subresource.is_none();
    world.refuse.replace(Some(Box::new(move |request| is_patch(request).then(|| error.clone()))));
}

#[test]
fn no_pod_is_ever_missing_and_no_deployment_is_written_to() {
    for layout in [1, 3].into_iter().flat_map(|surge| Layout { surge, ..Layout::USUAL }.both_kinds()) {
        simulate(async {
            let world =
                layout.running(&[web(8), without_probe(App::new("Deployment", "api", 4)), lone()], &[("web", 1)]).await;
            keep_one_available(&world, "lone");
            let run = world.run(&layout.roll("v2", "--surge-pods")).await.exits(0).says("starting replacements for");
            assert!(!run.err.contains("warning"), "{}", run.err);
            world.assert_settled("v2", 3).await;
            assert_eq!(
                ["web", "api", "lone"].map(|app| (world.fewest_ready(app), world.ready(app))),
                [(8, 8), (4, 4), (1, 1)]
            );
            assert!(
                world
                    .writes
                    .borrow()
                    .iter()
                    .all(|write| ![Kind::AppDeployment, Kind::ReplicaSet].contains(&write.kind))
            );
        });
    }
}

#[test]
fn as_many_go_at_once_as_the_deployments_own_surge_allows() {
    simulate(async {
        let layout = Layout { size: 1, ..Layout::USUAL };
        let world = layout.running(&[web(10)], &[]).await;
        world.patch(Kind::AppDeployment, "web", json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 4}}}}));
        let run = world.run(&format!("{ROLL} -o json")).await.exits(0);
        let surges = run.all("drain").into_iter().filter(|event| event["stage"] == "surged");
        let sizes: Vec<usize> = surges.map(|event| event["pods"].as_array().unwrap().len()).collect();
        assert_eq!((sizes[0], sizes.iter().max(), sizes.iter().sum()), (1, Some(&4), 10));
    });
}

#[test]
fn a_replacement_counts_after_its_min_ready_seconds() {
    simulate(async {
        let world = Layout::USUAL.running(&[lone()], &[]).await;
        world.patch(Kind::AppDeployment, "lone", json!({"spec": {"minReadySeconds": 120}}));
        let began = Instant::now();
        world.run(&format!("{ROLL} --timeout 1m --drain-timeout 1m")).await.exits(0);
        assert!(world.departures("lone")[0].at - began >= secs(120));
    });
}

#[test]
fn any_other_pod_is_drained_as_without_the_flag() {
    let strategies = [json!({"type": "Recreate"}), json!({"rollingUpdate": {"maxSurge": 0}})];
    let changes = strategies.map(|strategy| json!({"spec": {"strategy": strategy}}));
    for change in changes.into_iter().chain([json!({"status": {"replicas": 3, "updatedReplicas": 1}})]) {
        simulate(async {
            let apps = [web(3), App::new("StatefulSet", "db", 2), App::new("Deployment", "files", 2).with_volume()];
            let world = Layout::USUAL.running(&apps, &[]).await;
            world.patch(Kind::AppDeployment, "web", change);
            assert!(!world.run(ROLL).await.exits(0).out.contains("starting replacements"));
        });
    }
}

#[test]
fn a_budget_that_says_never_is_obeyed() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(3), lone()], &[("lone", 0)]).await;
        world.run(&format!("{ROLL} --drain-timeout 1m")).await.exits(3).says("allows no eviction");
        assert_eq!(world.departures("lone").len(), 0);
    });
}

#[test]
fn a_webhook_that_refuses_the_patch_or_is_down_leaves_an_ordinary_drain() {
    for code in [400, 500] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6)], &[]).await;
            refuse_patches(&world, code);
            world
                .run(ROLL)
                .await
                .exits(0)
                .says("Deployment default/web is drained without a surge, since the change to");
            world.assert_settled("v2", 3).await;
        });
    }
}

#[test]
fn a_quota_that_has_no_room_for_the_replacement_leaves_an_ordinary_drain() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let quota = |words: Option<&str>| json!({"metadata": {"annotations": {QUOTA_SAYS: words}}});
        world.patch(Kind::AppDeployment, "web", quota(Some("exceeded quota")));
        let client = world.start(ROLL);
        world.until(|| !world.departures("web").is_empty()).await;
        assert_eq!(world.pods_out(), [""; 0]);
        world.patch(Kind::AppDeployment, "web", quota(None));
        client.end().await.exits(0).says("no replacement has started in 30s: exceeded quota");
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn a_deployment_may_be_scaled_or_deleted_meanwhile() {
    for size in [None, Some(0), Some(2), Some(5), Some(9)] {
        simulate(async {
            let world = Layout::USUAL.running(&[web(6), lone()], &[]).await;
            world.only_drains_move_pods.set(false);
            let client = world.start(&format!("{ROLL} --timeout 2m"));
            world.until(|| !world.pods_out().is_empty()).await;
            match size {
                Some(size) => world.patch(Kind::AppDeployment, "web", json!({"spec": {"replicas": size}})),
                None => world.delete(Kind::AppDeployment, "web"),
            }
            client.end().await.exits(0);
            world.assert_settled("v2", 3).await;
            let size = size.unwrap_or(0);
            assert_eq!((world.ready("web"), world.fewest_ready("web") >= size.min(6)), (size, true));
        });
    }
}

#[test]
fn a_person_who_restores_the_label_has_the_last_word() {
    simulate(async {
        let world = Layout::USUAL.running(&[web(6)], &[]).await;
        let client = world.start(ROLL);
        world.until(|| !world.pods_out().is_empty()).await;
        world.patch(Kind::Pod, &world.pods_out()[0], json!({"metadata": {"labels": {"pod-template-hash": "1"}}}));
        let run = client.end().await.exits(0).says("someone has put");
        assert_eq!(run.out.matches("starting replacements").count(), 1);
        world.assert_settled("v2", 3).await;
    });
}

#[test]
fn the_forecast_says_which_workloads_are_spared_and_the_dry_run_agrees() {
    simulate(async {
        let world = Layout::USUAL
            .running(&[lone(), App::new("Deployment", "old", 1), App::new("StatefulSet", "db", 1)], &[])
            .await;
        world.patch(Kind::AppDeployment, "old", json!({"spec": {"strategy": {"type": "Recreate"}}}));
        keep_one_available(&world, "lone");
        let forecast = &world.run_idle(&format!("{ROLL} --dry-run -o json")).await.exits(0).result()["forecast"];
        let subjects: Vec<&Value> = forecast["risks"].as_array().unwrap().iter().map(|risk| &risk["subject"]).collect();
        assert!(subjects.iter().all(|subject| *subject != "Deployment default/lone"));
        assert_eq!(forecast["spared"], json!(["Deployment default/lone"]));
        assert_eq!(subjects[..2], ["Deployment default/old", "StatefulSet default/db"]);
    });
}
