//! mcmctl's memory and CPU time at two sizes, ten times apart. The controller is the sandbox's model.

use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::site::{Options, Site, rolling};
use crate::{Usage, measure};

/// The labels, conditions and cached images of a cloud Node.
pub fn node() -> Value {
    let mut labels: Value =
        (0..20).map(|n| (format!("topology.example.com/label-{n}"), format!("value-of-label-{n}"))).collect();
    labels["kubernetes.io/os"] = json!("linux");
    let image = |n: u32| json!({"names": [format!("images/workload-{n}@sha256:{n:064}"), format!("images/workload-{n}:v1.2.3")], "sizeBytes": 123_456_789});
    let condition = |kind: &str| {
        let time = "2026-01-01T00:00:00Z";
        json!({"type": kind, "status": "False", "reason": "KubeletReports", "message": "the kubelet reports no trouble", "lastHeartbeatTime": time, "lastTransitionTime": time})
    };
    let conditions =
        ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "KernelDeadlock"].map(condition);
    json!({"metadata": {"labels": labels}, "status": {"conditions": conditions, "images": (0..30).map(image).collect::<Value>()}})
}

fn roll([pools, machines, parallel]: [usize; 3]) -> Usage {
    let server = Server::start();
    let mut options = Options { controller: None, ..Options::default() };
    options.climate.node = node();
    let site = Site::new(&server, options);
    let mut spec = rolling("10%", 0);
    spec["template"] = json!({"spec": {"nodeTemplate": {"metadata": node()["metadata"]}}});
    let names: Vec<String> = (0..pools).map(|number| format!("pool-{number}")).collect();
    site.add("MachineDeployment", &names.iter().map(String::as_str).collect::<Vec<_>>(), machines, "v1", &spec);
    let bytes = [site.path("machines"), "/api/v1/nodes".to_owned()]
        .map(|path| site.api.get(&format!("{path}?limit=1"))["items"][0].to_string().len());
    let usage =
        measure(site.mcmctl().args(["rolling-update", "--all", "--class", "v2", "--parallel", &parallel.to_string()]));
    let (Usage { took, cpu, peak_mib }, figures) = (&usage, site.referee.read(|log| log.figures));
    println!(
        "{pools} x {machines} machines, {parallel} at a time: {took:.0?}, CPU {cpu:.2?}, memory {peak_mib:.1} MiB"
    );
    println!("  bytes a Machine and a Node {bytes:?}; peak, floor, created, deleted {figures:?}");
    usage
}

/// Each size is the pools, the machines of each, and how many pools roll at a time.
pub fn run(sizes: [[usize; 3]; 2]) {
    let [small, large] = sizes.map(roll);
    println!(
        "  ten times the size: CPU {:.1}x, memory {:.1}x",
        large.cpu.div_duration_f64(small.cpu),
        large.peak_mib / small.peak_mib
    );
}
