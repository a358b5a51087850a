//! Starts and ends the Pods of each Node that is ready.

use std::time::Duration;

use serde_json::{Value, json};

use super::Kubernetes;
use super::agenda::{Act, Chore};
use super::fields::{is_active, is_node_ready, is_pending, is_terminating, key_of, name_of, node_of, workload_of};
use crate::cluster::Cluster;
use crate::model::objects::kind::Kind;
use crate::model::objects::meta::items;
use crate::model::objects::meta::text;
use crate::model::request::{Request, Verb};
use crate::sandbox::CONTROLLER_DELAY;
use crate::sandbox::images::{BAD_CLASS, image_of};
use crate::sandbox::server::store::Entry;

/// A container of this image starts nowhere.
pub const BAD_IMAGE: &str = "never-ready";
/// The annotation that gives the number of seconds for which a Job's Pod runs.
pub const RUNS_FOR: &str = "sandbox.mcmctl/runs-for";
const USUAL_JOB: Duration = Duration::from_secs(5 * 60);

impl Kubernetes {
    pub(super) fn kubelet_sees_pod(&mut self, Entry { before, after: pod, removed, .. }: &Entry) {
        if *removed || node_of(pod).is_empty() {
            return;
        }
        let is_new_here = before.as_deref().is_none_or(|before| node_of(before).is_empty());
        if is_terminating(pod) {
            let grace = Duration::from_secs(pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0));
            self.plan(pod, Act::End, self.climate.pod_stop.min(grace));
        } else if is_pending(pod) && is_new_here {
            self.plan(pod, Act::Start, self.climate.pod_start);
        } else if pod["status"]["phase"] == "Running" && workload_of(pod).is_some_and(|owner| owner.kind == "Job") {
            let seconds = text(&pod["metadata"]["annotations"][RUNS_FOR]).parse::<u32>();
            self.plan(pod, Act::Complete, seconds.map_or(USUAL_JOB, |seconds| Duration::from_secs(seconds.into())));
        }
    }

    pub(super) fn kubelet_sees_node(&mut self, Entry { before, after: node, removed, .. }: &Entry) {
        let was_ready = before.as_deref().is_some_and(is_node_ready);
        if !removed && was_ready == is_node_ready(node) {
            return;
        }
        for pod in self.census.pods_on(name_of(node)) {
            let act = match is_node_ready(node) {
                _ if *removed => Act::Collect,
                true if is_terminating(&pod) => Act::End,
                true => Act::Start,
                false => Act::LoseTouch,
            };
            self.plan(&pod, act, CONTROLLER_DELAY);
        }
    }

    fn plan(&mut self, pod: &Value, act: Act, delay: Duration) {
        self.agenda.add(delay, Chore::Kubelet { pod: key_of(pod), uid: text(&pod["metadata"]["uid"]).to_owned(), act });
    }

    pub(super) fn act_as_kubelet(&self, key: &str, uid: &str, act: Act) {
        let Some(pod) = self.census.pods.get(key).filter(|pod| pod["metadata"]["uid"] == uid) else { return };
        let is_alive = self.census.places.get(node_of(pod)).is_some_and(|place| place.is_ready);
        let remove = || {
            // A Job's Pod in a dump has a finalizer, which the Job's controller would take off.
            self.write(Kind::Pod, pod, Verb::MergePatch(json!({"metadata": {"finalizers": null}})));
            self.write(Kind::Pod, pod, Verb::Delete(json!({"gracePeriodSeconds": 0})));
        };
        let not_ready = json!([{"type": "Ready", "status": "False"}]);
        let mut status = match act {
            Act::Collect => return remove(),
            Act::End if is_alive => return remove(),
            Act::Start if is_alive && is_active(pod) => self.status_after_start(pod),
            Act::Complete if is_alive && is_active(pod) => json!({"phase": "Succeeded", "conditions": not_ready}),
            Act::LoseTouch if !is_alive => json!({"conditions": not_ready}),
            _ => return,
        };
        let ready = &mut status["conditions"][0];
        let is_unchanged = |before: &&Value| before["type"] == "Ready" && before["status"] == ready["status"];
        let before = items(&pod["status"]["conditions"]).iter().find(is_unchanged);
        ready["lastTransitionTime"] =
            before.map_or_else(|| json!(self.sandbox.now()), |before| before["lastTransitionTime"].clone());
        self.write_status(Kind::Pod, pod, status);
    }

    fn status_after_start(&self, pod: &Value) -> Value {
        let container = &pod["spec"]["containers"][0];
        let machine = self.sandbox.apply(&Request::get(Kind::Machine, &self.namespace, node_of(pod)));
        let is_on_bad_class =
            machine.is_ok_and(|machine| image_of(text(&machine["spec"]["class"]["name"])) == BAD_CLASS);
        let has_faults = self.climate.flaps_after.is_some();
        if has_faults && (is_on_bad_class || container["image"] == BAD_IMAGE) {
            let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
            let containers = json!([{"name": text(&container["name"]), "ready": false, "state": state}]);
            let conditions = json!([{"type": "Ready", "status": "False"}]);
            return json!({"phase": "Running", "conditions": conditions, "containerStatuses": containers});
        }
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": null})
    }
}
