//! One Pod in all tries a new class.

use mcmctl::testkit::sandbox::fleet::App;
use serde_json::json;

use crate::world::apps::{Layout, web};
use crate::world::kinds::without_probe;
use crate::world::pod_referee::BAD_CLASS;
use crate::world::{secs, simulate};

fn applications() -> [App<'static>; 4] {
    [App::new("Deployment", "lone", 1), App::new("StatefulSet", "db", 1), App::new("Deployment", "api", 4), web(6)]
}

#[test]
fn a_bad_image_costs_one_pod_in_all_of_the_largest_workload() {
    for (surge, class) in [(1, BAD_CLASS), (3, BAD_CLASS), (1, "pods-crash"), (3, "pods-crash")] {
        for layout in (Layout { surge, ..Layout::USUAL }).both_kinds() {
            simulate(async {
                let world = layout.running(&applications(), &[]).await;
                world.run(&layout.roll(class, "--timeout 1m --on-failure=rollback")).await.exits(4);
                assert_eq!(world.fewest_ready_in_all(), Some(11));
                assert_eq!(["lone", "db", "api"].map(|app| world.departures(app).len()), [0; 3]);
            });
        }
    }
}

#[test]
fn the_first_machine_is_one_that_has_a_good_scout() {
    simulate(async {
        let apps = [App::new("Deployment", "lone", 1), web(2)];
        let world = Layout::USUAL.running(&apps, &[]).await;
        world.run(&format!("rolling-update pool --class {BAD_CLASS} --timeout 1m")).await.exits(3);
        assert_eq!((world.departures("lone").len(), world.fewest_ready("web")), (0, 1));
    });
}

#[test]
fn lone_pods_go_when_every_other_workload_has_tried_the_class() {
    simulate(async {
        let layout = Layout { size: 1, ..Layout::USUAL };
        let world = layout.running(&applications(), &[]).await;
        world.run(&layout.roll("v2", "")).await.exits(0);
        let first = |app| world.departures(app)[0].at;
        assert!(first("api") >= first("web") + secs(2), "the scout was not awaited");
        assert!(first("lone").min(first("db")) >= first("api") + secs(2));
    });
}

#[test]
fn pods_that_are_down_need_no_scout() {
    simulate(async {
        let crashes = json!({"spec": {"containers": [{"image": "never-ready"}]}, "status": {"conditions": []}});
        let layout = Layout { size: 1, ..Layout::USUAL };
        let world = layout.running(&[web(3), App::new("Deployment", "broken", 2).with(&crashes)], &[]).await;
        world.run(&layout.roll("v2", "")).await.exits(0);
        assert!(world.departures("broken").iter().all(|down| down.at < world.departures("web")[0].at + secs(1)));
    });
}

#[test]
fn a_drain_that_waits_for_the_scout_is_not_blocked() {
    simulate(async {
        let layout = Layout { size: 2, surge: 2, ..Layout::USUAL };
        let apps = [without_probe(App::new("Deployment", "a", 1)), without_probe(App::new("Deployment", "b", 1))];
        let world = layout.running(&apps, &[]).await;
        let run = world.run(&layout.roll("v2", "--drain-timeout 10s")).await.exits(0);
        assert!(!run.out.contains(" back"), "{}", run.out);
    });
}
