//! `get -A --problems` against `kubectl get mcd,mcs,mc -A -o json` and `history -A --runs`, over 1,000 pools and 10,000 machines.
//!
//! No controller runs. The objects are written as Gardener and MCM leave them, and a few pools have a sick machine.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::size::node;
use crate::support::api::{Api, MCM};
use crate::support::assets;
use crate::support::server::Server;
use crate::support::site::{self, object, pool_spec, rolling};
use crate::{Usage, measure_with_exit};

const SHOOTS: usize = 200;
const POOLS: usize = 1000;
const MACHINES_OF_A_POOL: usize = 10;
/// One pool in this many has a sick machine, and one in this many a live guard.
const SICK_EVERY: usize = 100;
const GUARDED_EVERY: usize = 5;
const ROUNDS: usize = 3;
const WRITERS: usize = 4;

#[derive(Clone, Copy)]
struct Pool {
    number: usize,
}

impl Pool {
    fn namespace(self) -> String {
        format!("shoot--prod--team-{}", self.number % SHOOTS)
    }

    fn name(self) -> String {
        format!("{}-worker-{}-z1", self.namespace(), self.number)
    }

    fn leases(self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.namespace())
    }

    /// Creates an object and writes its status. Returns the references that make it an owner.
    fn add(self, api: &Api, mut object: Value, owners: &Value, status: &Value) -> Value {
        let kind = object["kind"].as_str().unwrap().to_owned();
        let path = format!("{MCM}/namespaces/{}/{}s", self.namespace(), kind.to_lowercase());
        object["metadata"]["ownerReferences"] = owners.clone();
        object["metadata"]["finalizers"] = json!(["machine.sapcloud.io/machine-controller-manager"]);
        let meta = api.create(&path, &object)["metadata"].take();
        api.patch(&format!("{path}/{}/status", meta["name"].as_str().unwrap()), &json!({"status": status}));
        json!([{"apiVersion": object["apiVersion"], "kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": true}])
    }

    /// A full list, of which the last run is tonight's.
    fn note_runs(self, api: &Api) {
        let run = |index: usize| {
            let time = if index == 9 { now() } else { "2026-01-01T02:00:00Z".to_owned() };
            json!({"id": index.to_string(), "started": time, "ended": time, "user": "operator", "command": "rolling-update --restart=cve",
       "change": "restart cve on class v1", "result": "succeeded", "exitCode": 0, "message": format!("{} is rolled out", self.name())})
        };
        let runs = json!({"version": 2, "runs": Vec::from_iter((0..10).map(run))});
        api.create(&self.leases(), &json!({"metadata": {"name": format!("mcmctl-runs-mcd-{}", self.name()), "annotations": {"mcmctl/runs": runs.to_string()}}}));
    }

    /// A deployment with an empty earlier set, a current set and its machines.
    fn create(self, api: &Api) {
        let (name, size, time) = (self.name(), MACHINES_OF_A_POOL, now());
        let spec = |replicas: usize, revision: usize| {
            let mut spec = pool_spec(&name, replicas, &format!("{name}-0a1b{revision}"));
            spec["template"]["spec"]["nodeTemplate"] = json!({"metadata": node()["metadata"]});
            spec
        };
        let counts = |size: usize| json!({"observedGeneration": 1, "replicas": size, "readyReplicas": size, "availableReplicas": size});
        let mut deployment = object("MachineDeployment", &name, &spec(size, 2));
        json_patch::merge(&mut deployment["spec"], &rolling(1, 0));
        if self.number.is_multiple_of(GUARDED_EVERY) {
            deployment["metadata"]["annotations"] = json!({"mcmctl/guard": "true"});
            let lease =
                json!({"metadata": {"name": format!("mcmctl-guard-{name}")}, "spec": {"holderIdentity": "guard"}});
            api.create(&self.leases(), &lease);
        }
        self.note_runs(api);
        let deployment = self.add(api, deployment, &json!([]), &counts(size));
        for (revision, replicas) in [(1, 0), (2, size)] {
            let (set_name, spec) = (format!("{name}-r{revision}"), spec(replicas, revision));
            let mut set = object("MachineSet", &set_name, &spec);
            set["metadata"]["labels"]["name"] = json!(name);
            set["metadata"]["annotations"] = json!({"deployment.kubernetes.io/revision": revision.to_string()});
            let set = self.add(api, set, &deployment, &counts(replicas));
            for index in 0..replicas {
                let machine_name = format!("{set_name}-{index}");
                let mut machine = object("Machine", &machine_name, &spec["template"]["spec"]);
                machine["spec"]["providerID"] = json!(format!("cloud:///region/{machine_name}"));
                machine["metadata"]["labels"] = json!({"name": name, "node": machine_name});
                machine["metadata"]["annotations"] = json!({"machinepriority.machine.sapcloud.io": "3"});
                let is_sick = index == 0 && self.number % SICK_EVERY == 1;
                let description = format!("Machine {machine_name} successfully joined the cluster");
                let status = json!({
                    "currentStatus": {"phase": if is_sick { "Unknown" } else { "Running" }, "lastUpdateTime": time},
                    "lastOperation": {"type": "Create", "state": "Successful", "description": description, "lastUpdateTime": time},
                    "conditions": node()["status"]["conditions"],
                });
                self.add(api, machine, &set, &status);
            }
        }
    }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

fn populate(server: &Server) {
    let api = server.api();
    for number in 0..SHOOTS {
        api.create("/api/v1/namespaces", &json!({"metadata": {"name": Pool { number }.namespace()}}));
    }
    let (next, kubeconfig) = (AtomicUsize::new(0), server.kubeconfig("admin"));
    let write = || {
        let api = Api::new(&kubeconfig);
        while let number @ ..POOLS = next.fetch_add(1, Ordering::Relaxed) {
            Pool { number }.create(&api);
        }
    };
    std::thread::scope(|scope| (0..WRITERS).for_each(|_| drop(scope.spawn(write))));
    // A renewal that lies ahead keeps each guard alive, with no writes to disturb the timing.
    let renewed = humantime::format_rfc3339_micros(SystemTime::now() + Duration::from_secs(3600)).to_string();
    for pool in (0..POOLS).step_by(GUARDED_EVERY).map(|number| Pool { number }) {
        api.patch(&format!("{}/mcmctl-guard-{}", pool.leases(), pool.name()), &json!({"spec": {"renewTime": renewed}}));
    }
}

pub fn run() {
    let server = Server::start();
    populate(&server);
    let kubeconfig = server.kubeconfig("operator");
    let command = |program, words: &str| {
        let mut command = Command::new(program);
        command.env_clear().env("KUBECONFIG", &kubeconfig).env("HOME", server.folder.path());
        command.args(words.split(' ')).stdin(Stdio::null());
        command
    };
    let ours = || command(site::binary(), "get -A --problems");
    let history = || command(site::binary(), "history -A --runs --since 12h");
    let kubectl = assets::find("kubectl").expect("`seed` needs kubectl");
    let theirs = || command(kubectl.clone(), "get machinedeployments,machinesets,machines -A -o json");

    let offset = server.audit(0).1;
    let table = String::from_utf8(ours().output().unwrap().stdout).unwrap();
    let requests = server.audit(offset).0.len();
    let sick = table.lines().filter(|line| line.contains(" unhealthy ")).count();
    assert_eq!((sick, table.lines().count()), (POOLS / SICK_EVERY, POOLS / SICK_EVERY + 1), "{table}");

    let listed = String::from_utf8(history().output().unwrap().stdout).unwrap();
    assert_eq!(listed.matches(" succeeded ").count(), POOLS);
    let rounds: Vec<[Usage; 3]> = (0..ROUNDS)
        .map(|_| {
            [
                measure_with_exit(&mut ours(), 3),
                measure_with_exit(&mut theirs(), 0),
                measure_with_exit(&mut history(), 0),
            ]
        })
        .collect();
    println!("{POOLS} pools of {MACHINES_OF_A_POOL} machines in {SHOOTS} namespaces, median of {ROUNDS}:");
    let [ours, theirs, of_history] = [(0, "mcmctl"), (1, "kubectl"), (2, "mcmctl history")].map(|(turn, name)| {
        let mut usages: Vec<&Usage> = rounds.iter().map(|round| &round[turn]).collect();
        usages.sort_by_key(|usage| usage.took);
        let Usage { took, cpu, .. } = usages[ROUNDS / 2];
        let peak = usages.iter().map(|usage| usage.peak_mib).fold(0.0, f64::max);
        println!("  {name}: {took:.2?}, CPU {cpu:.2?}, highest memory {peak:.1} MiB");
        *took
    });
    println!("  mcmctl against kubectl: {:.2}x, with {requests} requests", ours.div_duration_f64(theirs));
    println!("  history against get: {:.2}x", of_history.div_duration_f64(ours));
}
