//! MCM's own drain, which begins only when the Machine has been deleted, and is forced in the end.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::machine_controller::{Cloud, EVICTION_RETRY};
use crate::cluster::ApiResult;
use crate::model::objects::Kind;
use crate::model::pods::Pod;
use crate::model::request::{Request, Verb};

const LOOK_EVERY: Duration = Duration::from_secs(1);

impl Cloud {
    /// Returns when the Node has no Pod left to move. After `limit` the Pods are deleted whatever their budgets say.
    pub(super) async fn drain(&self, node: &str, limit: Duration) -> ApiResult<()> {
        let Some(workloads) = &self.workloads else { return Ok(()) };
        let began = Instant::now();
        loop {
            let left: Vec<Pod> = workloads.snapshot().pods.to_move(node).cloned().collect();
            if left.is_empty() {
                return Ok(());
            }
            let is_alive = workloads.snapshot().nodes.get(node).is_some_and(|node| node.is_ready);
            if !is_alive || began.elapsed() >= limit {
                return self.force_out(&left).await;
            }
            // Pods with volumes leave one at a time.
            let with_volumes = left.iter().find(|pod| pod.shape.has_volumes);
            let due = left.iter().filter(|pod| !pod.shape.has_volumes).chain(with_volumes);
            let mut was_refused = false;
            for pod in due.filter(|pod| !pod.is_terminating()) {
                was_refused |= self.target.cluster.send(&eviction(pod)).await.is_err();
            }
            sleep(if was_refused { EVICTION_RETRY } else { LOOK_EVERY }).await;
        }
    }

    async fn force_out(&self, pods: &[Pod]) -> ApiResult<()> {
        for (namespace, name) in pods.iter().map(Pod::namespace_and_name) {
            let at_once = Verb::Delete(json!({"gracePeriodSeconds": 0}));
            self.target.find(&Request::new(Kind::Pod, namespace, name, at_once)).await?;
        }
        Ok(())
    }
}

fn eviction(pod: &Pod) -> Request {
    let (namespace, name) = pod.namespace_and_name();
    let body =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name}});
    Request::new(Kind::Pod, namespace, name, Verb::Create(body)).to("eviction")
}
