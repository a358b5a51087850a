//! An API server with kube-scheduler and kube-controller-manager beside it, so that evictions and budgets are real.

use crate::support::assets;
use crate::support::server::{Process, Server};

const SCHEDULER: &str = "kube-scheduler";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

pub struct PodCluster {
    _programs: [Process; 2],
    pub server: Server,
}

/// Why no such cluster can be started here, if that is so.
pub fn what_is_missing() -> Option<String> {
    if let Some(program) = [SCHEDULER, CONTROLLER_MANAGER].into_iter().find(|program| assets::find(program).is_none()) {
        return Some(format!("{program} is not on PATH or in the folder that KUBEBUILDER_ASSETS names"));
    }
    (!assets::api_server_can_drain()).then(|| "kube-apiserver is older than 1.22".to_owned())
}

impl PodCluster {
    pub fn start() -> Self {
        let server = Server::start();
        // Port 0 turns a program's own server off.
        let shared_flags = format!(
            "--kubeconfig={} --bind-address=127.0.0.1 --secure-port=0 --leader-elect=false",
            server.kubeconfig("admin").display()
        );
        // The controller of the Nodes' life cycle is left out, because the stand-in kubelets send no heartbeats.
        let controller_flags = "--controllers=deployment,replicaset,disruption --kube-api-qps=200 --kube-api-burst=400";
        let spawn = |program: &str, flags: &str| {
            server.spawn(&assets::find(program).unwrap(), &format!("{shared_flags} {flags}"))
        };
        Self { _programs: [spawn(SCHEDULER, ""), spawn(CONTROLLER_MANAGER, controller_flags)], server }
    }
}
