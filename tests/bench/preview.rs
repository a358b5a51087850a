//! The CPU time and memory of `--dry-run` at two sizes, ten times apart.
//!
//! A dry run only reads, so a stand-in serves the pool: filling a real API server with 50,000 Machines takes far
//! longer than the previews do.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use crate::support::api::runtime;
use crate::support::site::{object, pool_spec, rolling};
use crate::{Usage, measure};

const PAGE_SIZE: usize = 500;

/// A pool at rest, whose machines took two minutes to boot.
#[derive(Clone, Copy)]
struct Pool {
    machines: usize,
}

fn stored(kind: &str, name: &str, spec: &Value, owner_kind: Option<&str>) -> Value {
    let owners = owner_kind
        .map(|kind| json!([{"kind": kind, "name": "pool", "uid": format!("{kind}-pool"), "controller": true}]));
    let metadata = json!({
        "namespace": "default", "uid": format!("{kind}-{name}"), "resourceVersion": "1", "generation": 1,
        "creationTimestamp": "2020-01-01T00:00:00Z", "labels": {"name": "pool"}, "ownerReferences": owners,
        "finalizers": ["machine.sapcloud.io/machine-controller-manager"],
    });
    let mut stored = object(kind, name, spec);
    json_patch::merge(&mut stored, &json!({"metadata": metadata, "status": {"observedGeneration": 1}}));
    stored
}

fn machine(number: usize) -> Value {
    let name = format!("pool-{number:05}");
    let spec =
        json!({"class": {"kind": "MachineClass", "name": "v1"}, "providerID": format!("cloud:///region/{name}")});
    let mut machine = stored("Machine", &name, &spec, Some("MachineSet"));
    json_patch::merge(&mut machine["metadata"]["labels"], &json!({"node": name, "machine-template-hash": "1"}));
    machine["status"] = json!({
        "currentStatus": {"phase": "Running", "lastUpdateTime": "2020-01-01T00:02:00Z"},
        "lastOperation": {"type": "Create", "state": "Successful", "description": "The machine joined the cluster"},
    });
    machine
}

impl Pool {
    fn reply_to(self, uri: &Uri) -> Value {
        let list = |items: Vec<Value>, next: Option<usize>| {
            let token = next.map(|offset| offset.to_string()).unwrap_or_default();
            json!({"metadata": {"resourceVersion": "1", "continue": token}, "items": items})
        };
        let mut spec = pool_spec("pool", self.machines, "v1");
        match uri.path().rsplit('/').next().unwrap() {
            "machinedeployments" => {
                json_patch::merge(&mut spec, &rolling(1, 0));
                list(vec![stored("MachineDeployment", "pool", &spec, None)], None)
            }
            "machinesets" => {
                spec["selector"]["matchLabels"]["machine-template-hash"] = json!("1");
                spec["template"]["metadata"]["labels"]["machine-template-hash"] = json!("1");
                list(vec![stored("MachineSet", "pool", &spec, Some("MachineDeployment"))], None)
            }
            "machines" => {
                let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
                let token = query.find(|(key, _)| key == "continue");
                let start = token.and_then(|(_, offset)| offset.parse().ok()).unwrap_or(0);
                let end = self.machines.min(start + PAGE_SIZE);
                list((start..end).map(machine).collect(), (end < self.machines).then_some(end))
            }
            "v2" => stored("MachineClass", "v2", &json!({}), None),
            "selfsubjectaccessreviews" => json!({"status": {"allowed": true}}),
            _ => list(Vec::new(), None),
        }
    }

    /// Serves the pool on loopback for as long as the benchmark runs.
    fn serve(self) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let answer = move |request: Request<_>| async move {
            let body = Bytes::from(self.reply_to(request.uri()).to_string());
            Ok::<_, Infallible>(Response::new(Full::new(body)))
        };
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(answer)));
            }
        };
        std::thread::spawn(move || runtime().block_on(accept));
        address
    }
}

fn preview(machines: usize, flags: &str) -> Usage {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "bench",
        "clusters": [{"name": "bench", "cluster": {"server": format!("http://{}", Pool { machines }.serve())}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "users": [{"name": "bench", "user": {}}],
    });
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcmctl"));
    command.env_clear().env("KUBECONFIG", kubeconfig.path());
    let usage = measure(command.args(["rolling-update", "pool", "--class", "v2", "--dry-run"]).args(flags.split(' ')));
    let Usage { took, cpu, peak_mib } = &usage;
    println!("--dry-run {flags} on {machines} machines: {took:.1?}, CPU {cpu:.2?}, memory {peak_mib:.0} MiB");
    usage
}

pub fn run() {
    for (machines, flags) in [(500, "--max-surge 1"), (500, "--max-surge 1 --check true"), (5000, "--max-surge 10%")] {
        let [small, large] = [machines, 10 * machines].map(|machines| preview(machines, flags));
        let (cpu, memory) = (large.cpu.div_duration_f64(small.cpu), large.peak_mib / small.peak_mib);
        println!("  ten times the size: CPU {cpu:.1}x, memory {memory:.1}x");
    }
}
