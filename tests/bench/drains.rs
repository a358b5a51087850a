//! The same pool with the same Pods, rolled by the real controller and by mcmctl.
//!
//! Only the VMs and their kubelets are stand-ins. The rollouts mostly wait, so they run side by side, each in a cluster
//! of its own.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::measure;
use crate::support::pods::cluster::{self, PodCluster};
use crate::support::pods::kubelets::Pace;
use crate::support::pods::referee::PodLog;
use crate::support::pods::workloads::Workloads;
use crate::support::site::{Options, Site, rolling};
use crate::support::until;

const MACHINES: usize = 4;
const SURGE: usize = 2;
const WEB_PODS: usize = 24;
const BATCH_PODS: usize = 12;
const PACE: Pace = Pace {
    boot: Some(Duration::from_millis(800)),
    pod_start: Duration::from_secs(2),
    pod_stop: Duration::from_secs(1),
};

#[derive(Clone, Copy)]
enum Driver {
    Controller,
    Mcmctl,
    /// The first Pod of each workload then has to stay Ready for a while.
    McmctlWithoutProbes,
    McmctlSurgingPods,
}

/// Each has the `maxUnavailable` of the budget of `web`, if there is one, and who drives it.
const ROLLOUTS: [(Option<u32>, Driver); 7] = [
    (Some(1), Driver::McmctlSurgingPods),
    (None, Driver::McmctlSurgingPods),
    (None, Driver::McmctlWithoutProbes),
    (Some(1), Driver::Controller),
    (Some(1), Driver::Mcmctl),
    (None, Driver::Controller),
    (None, Driver::Mcmctl),
];

struct Lap {
    /// Until the last old Machine had gone and every Pod was ready.
    took: Duration,
    /// Until the last old Machine was deleted. The rest of the time is the machine controller's.
    last_deletion: Duration,
    pods: PodLog,
}

fn program(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect("`drains` needs MCM_BINARY, MCM_PROVIDER_BINARY and MCM_CRDS").into()
}

fn lap(budget: Option<u32>, driver: Driver, clusters_up: &AtomicUsize) -> Lap {
    let options = Options {
        controller: Some((program("MCM_BINARY"), "")),
        machine_controller: Some(program("MCM_PROVIDER_BINARY")),
        ..Options::default()
    };
    let cluster = PodCluster::start();
    let site = Site::new(&cluster.server, options);
    let mut workloads = Workloads::new(&site, &cluster, PACE);
    workloads.have_probes = !matches!(driver, Driver::McmctlWithoutProbes);
    site.add("MachineDeployment", &["pool"], MACHINES, "v1", &rolling(SURGE, 0));
    workloads.add("web", WEB_PODS, budget);
    workloads.add("batch", BATCH_PODS, None);
    // A cluster that was still starting would take the processor from the others.
    clusters_up.fetch_add(1, Ordering::Relaxed);
    until("every cluster is up", || clusters_up.load(Ordering::Relaxed) == ROLLOUTS.len());

    let started = Instant::now();
    match driver {
        Driver::Mcmctl | Driver::McmctlWithoutProbes => {
            measure(site.mcmctl().args(["rolling-update", "pool", "--class", "v2"]));
        }
        Driver::McmctlSurgingPods => {
            measure(site.mcmctl().args(["rolling-update", "pool", "--class", "v2", "--surge-pods"]));
        }
        Driver::Controller => {
            let new_class = json!({"spec": {"template": {"spec": {"class": {"name": "v2"}}}}});
            site.api.patch(&site.path("machinedeployments/pool"), &new_class);
        }
    }
    // Under a budget the controller takes longer than any one wait may.
    for old_left in (0..MACHINES).rev() {
        until("an old machine has gone", || site.referee.read(|log| log.running("v1") <= old_left));
    }
    until("the pool has rolled", || site.referee.read(|log| (log.running("v2"), log.total()) == (MACHINES, MACHINES)));
    let pods = workloads.recovered();
    let took = started.elapsed();
    let last_deleted = site.referee.read(|log| log.availability.iter().rfind(|(_, class, _)| class == "v1").unwrap().0);
    Lap { took, last_deletion: last_deleted - started, pods }
}

pub fn run() {
    if let Some(missing) = cluster::what_is_missing() {
        panic!("`drains` cannot run: {missing}");
    }
    let clusters_up = &AtomicUsize::new(0);
    let [surging_with_budget, surging, without_probes, theirs_with_budget, ours_with_budget, theirs, ours] =
        std::thread::scope(|scope| {
            let threads = ROLLOUTS.map(|(budget, driver)| scope.spawn(move || lap(budget, driver, clusters_up)));
            threads.map(|thread| thread.join().unwrap())
        });
    report("maxUnavailable: 1 on web", &theirs_with_budget, &ours_with_budget);
    report("no budget", &theirs, &ours);
    report("no budget, and no readiness probes", &theirs, &without_probes);
    report("maxUnavailable: 1 on web, and --surge-pods", &theirs_with_budget, &surging_with_budget);
    report("no budget, and --surge-pods", &theirs, &surging);
}

fn report(budget: &str, theirs: &Lap, ours: &Lap) {
    println!("{MACHINES} machines, surge {SURGE}, {WEB_PODS} Pods of web and {BATCH_PODS} of batch, {budget}");
    for (driver, Lap { took, last_deletion, pods }) in [("controller", theirs), ("mcmctl", ours)] {
        println!("  {driver}: {took:.1?}, with the last old Machine deleted after {last_deletion:.1?}");
        println!("    lowest ready: {:?}, in all {}", pods.lowest, pods.lowest_in_all);
        println!("    evictions {}, Pods evicted twice {}", pods.evicted, pods.evicted_twice);
    }
    println!("  time against the controller {:.2}x", ours.took.div_duration_f64(theirs.took));
}
