//! The CPU time and memory of a rollout among 1,000 Nodes, with 3,000 Pods and with 30,000.
//!
//! A real API server needs far longer to take in that many Pods than the rollout lasts, so a stand-in serves them. The
//! run lists and watches all of them, replaces a fifth of the Nodes, and sees each other Pod change about once.

mod server;
mod workloads;

use std::process::Command;

use serde_json::json;

use self::server::{NODES, POOL_SIZE, StandIn};
use crate::{Usage, measure};

const MOST_MIB: f64 = 64.0;
const MOST_CPU_FACTOR: f64 = 12.0;

fn roll(pods: usize) -> Usage {
    let stand_in = StandIn::start(pods);
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "bench",
        "clusters": [{"name": "bench", "cluster": {"server": format!("http://{}", stand_in.address)}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "users": [{"name": "bench", "user": {}}],
    });
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcmctl"));
    command.env_clear().env("KUBECONFIG", kubeconfig.path());
    command.args(["rolling-update", "pool", "--class", "v2", "--max-surge", "25%"]);
    let mut dry_run = Command::new(command.get_program());
    let dry_run =
        measure(dry_run.env_clear().env("KUBECONFIG", kubeconfig.path()).args(command.get_args()).arg("--dry-run"));
    let usage = measure(&mut command);

    let (Usage { took, cpu, peak_mib }, traffic) = (&usage, stand_in.stop());
    assert_eq!(traffic.evictions, pods * POOL_SIZE / NODES, "each Pod of the pool is evicted once");
    println!("{POOL_SIZE} of {NODES} Nodes, {pods} Pods: {took:.1?}, CPU {cpu:.2?}, memory {peak_mib:.1} MiB");
    println!(
        "  {} bytes a Pod, {} evictions, {} changes to Pods",
        traffic.pod_bytes, traffic.evictions, traffic.changes
    );
    println!("  its dry run: CPU {:.2?}, memory {:.1} MiB", dry_run.cpu, dry_run.peak_mib);
    usage
}

pub fn run() {
    let [small, large] = [3_000, 30_000].map(roll);
    let cpu_factor = large.cpu.div_duration_f64(small.cpu);
    println!(
        "  ten times the Pods: CPU {cpu_factor:.1}x (target {MOST_CPU_FACTOR}x), memory {:.1} MiB (target {MOST_MIB} MiB)",
        large.peak_mib
    );
}
