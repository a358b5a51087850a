//! `--dry-run --drain` rehearses the drains on a copy of the Nodes, the Pods and the budgets.

use mcmctl::testkit::sandbox::fleet::App;

use crate::world::apps::{Layout, web};
use crate::world::simulate;

#[test]
fn a_dry_run_drains_the_machines_in_the_order_of_the_real_run() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[web(5), App::new("DaemonSet", "logs", 0)], &[("web", 1)]).await;
            let result = world.run_idle(&layout.roll("v2", "--drain --dry-run -o json")).await.exits(0).result();
            world.run(&layout.roll("v2", "--drain")).await.exits(0);
            let mut order: Vec<String> = world.departures("web").into_iter().map(|departure| departure.node).collect();
            order.dedup();
            assert_eq!(result["firstToGo"], serde_json::json!(order), "{result}");
        });
    }
}

#[test]
fn a_dry_run_says_which_budget_would_block_a_drain() {
    for layout in Layout::USUAL.both_kinds() {
        simulate(async {
            let world = layout.running(&[App::new("StatefulSet", "db", 1), web(6)], &[("db", 0)]).await;
            let run = world.run_idle(&layout.roll("v2", "--drain --dry-run")).await.exits(3);
            run.says("PodDisruptionBudget default/db allows no eviction of default/db-0");
        });
    }
}
