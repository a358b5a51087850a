//! How a run over three zones reads.

use crate::world::gardener::{CPU, Setting, Z1, Z2, Z3};
use crate::world::simulate;

#[test]
fn each_warning_is_said_once_with_the_zones_that_it_is_about() {
    simulate(async {
        let shoot = Setting { pods: 6, surge: 0, unavailable: 1, ..Setting::DEFAULT }.shoot().await;
        let command = format!("rolling-update {CPU} --restart=a --min-ready 0 --no-drain --check passes -o json");
        let run = shoot.run(&shoot.gated(&command)).await;
        for warning in ["Gardener manages the pool", "has no surge", "carries no workload"] {
            assert_eq!(run.err.matches(warning).count(), 1, "{warning}:\n{}", run.err);
        }
        let findings = run.says("all 3 pools: the zone has no surge").exits(0).all("finding");
        assert_eq!(findings.iter().filter(|finding| finding["check"] == "managed").count(), 3);
    });
}

#[test]
fn a_dry_run_has_a_heading_for_each_zone_and_a_total() {
    simulate(async {
        let shoot = Setting::DEFAULT.shoot().await;
        let command = format!("rolling-update {CPU} --restart=a --dry-run");
        let run = shoot.run_idle(&command).await.exits(0).says("Total: 6 machines to replace in 3 pools; about ");
        let headings = Vec::from_iter(run.out.lines().filter(|line| line.starts_with("== ")));
        assert_eq!(headings, [Z1, Z2, Z3].map(|zone| format!("== mcd/{zone} ==")));

        for parallel in [1, 3] {
            let run = shoot.run_idle(&format!("{command} --parallel {parallel} -o json")).await.exits(0);
            let each = run.all("result").into_iter().map(|zone| zone["estimatedSeconds"].as_u64().unwrap());
            let expected = if parallel == 1 { each.sum() } else { each.max().unwrap() };
            assert_eq!(run.all("summary")[0]["total"]["estimatedSeconds"], expected);
        }
    });
}
