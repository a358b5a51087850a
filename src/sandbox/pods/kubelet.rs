//! Starts and ends the Pods of each Node that is ready.

use std::time::Duration;

use serde_json::{Value, json};

use super::Kubernetes;
use super::agenda::{Act, Chore};
use super::fields::{is_active, is_node_ready, is_pending, is_terminating, key_of, name_of, node_of, workload_of};
use crate::cluster::Cluster;
use crate::model::objects::Kind;
use crate::model::objects::meta::{count, items, text};
use crate::model::request::{Request, Verb};
use crate::sandbox::CONTROLLER_DELAY;
use crate::sandbox::images::{BAD_CLASS, CRASHING_CLASS, DAEMON_CRASHING_CLASS, image_of};
use crate::sandbox::server::store::Entry;

/// A container of this image starts nowhere.
pub const BAD_IMAGE: &str = "never-ready";
/// On a Pod: the number of seconds for which it runs before it has done its work.
pub const RUNS_FOR: &str = "sandbox.mcmctl/runs-for";
/// On a Pod: the number of seconds that it takes to end, even if that is more than its grace period.
pub const STOPS_IN: &str = "sandbox.mcmctl/stops-in";
/// On a Node: its Pods run, and none of them is ready.
pub const BREAKS_PODS: &str = "sandbox.mcmctl/breaks-pods";
const USUAL_JOB: Duration = Duration::from_secs(5 * 60);
const CRASHES_AFTER: Duration = Duration::from_secs(8);
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

fn seconds_in(pod: &Value, annotation: &str) -> Option<Duration> {
    text(&pod["metadata"]["annotations"][annotation])
        .parse::<u32>()
        .ok()
        .map(|seconds| Duration::from_secs(seconds.into()))
}

fn breaks_pods(node: &Value) -> bool {
    node["metadata"]["annotations"][BREAKS_PODS].is_string()
}

fn restarts(pod: &Value) -> u32 {
    count(&pod["status"]["containerStatuses"][0]["restartCount"])
}

impl Kubernetes {
    pub(super) fn kubelet_sees_pod(&mut self, Entry { before, after: pod, removed, .. }: &Entry) {
        if *removed || node_of(pod).is_empty() {
            return;
        }
        let is_new_here = before.as_deref().is_none_or(|before| node_of(before).is_empty());
        let is_of_job = || workload_of(pod).is_some_and(|owner| owner.kind == "Job");
        if is_terminating(pod) {
            let grace = Duration::from_secs(pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0));
            self.plan(pod, Act::End, seconds_in(pod, STOPS_IN).unwrap_or(self.climate.pod_stop.min(grace)));
        } else if is_pending(pod) && is_new_here {
            self.plan(pod, Act::Start, self.climate.pod_start);
        } else if pod["status"]["phase"] == "Running"
            && let Some(work) = seconds_in(pod, RUNS_FOR).or_else(|| is_of_job().then_some(USUAL_JOB))
        {
            self.plan(pod, Act::Complete, work);
        }
    }

    pub(super) fn kubelet_sees_node(&mut self, Entry { before, after: node, removed, .. }: &Entry) {
        let health = |node: &Value| (is_node_ready(node), breaks_pods(node));
        if !removed && before.as_deref().map_or((false, false), health) == health(node) {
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

    pub(super) fn act_as_kubelet(&mut self, key: &str, uid: &str, act: Act) {
        let Some(pod) = &self.census.pods.get(key).filter(|pod| pod["metadata"]["uid"] == uid).cloned() else { return };
        let is_alive = self.census.places.get(node_of(pod)).is_some_and(|place| place.is_ready);
        let is_running = is_alive && is_active(pod);
        match act {
            Act::Collect => self.remove(pod),
            Act::End if is_alive => self.remove(pod),
            Act::Start if is_running => self.start(pod, restarts(pod)),
            Act::Restart if is_running => self.start(pod, restarts(pod) + 1),
            Act::Crash if is_running => {
                self.report(pod, false, back_off_status(pod));
                let back_off = FIRST_BACK_OFF.saturating_mul(2_u32.saturating_pow(restarts(pod)));
                self.plan(pod, Act::Restart, back_off.min(LONGEST_BACK_OFF));
            }
            Act::Complete if is_running => self.report(pod, false, json!({"phase": "Succeeded"})),
            Act::LoseTouch if !is_alive => self.report(pod, false, json!({})),
            _ => {}
        }
    }

    fn remove(&self, pod: &Value) {
        // A Job's Pod in a dump has a finalizer, which the Job's controller would take off.
        self.write(Kind::Pod, pod, Verb::MergePatch(json!({"metadata": {"finalizers": null}})));
        self.write(Kind::Pod, pod, Verb::Delete(json!({"gracePeriodSeconds": 0})));
    }

    fn start(&mut self, pod: &Value, restarts: u32) {
        let (container, has_faults) = (&pod["spec"]["containers"][0], self.climate.flaps_after.is_some());
        let machine =
            self.sandbox.apply(&Request::get(Kind::Machine, &self.namespace, node_of(pod))).unwrap_or_default();
        let image = if has_faults { image_of(text(&machine["spec"]["class"]["name"])) } else { "" };
        let is_daemon = workload_of(pod).is_some_and(|owner| owner.kind == "DaemonSet");
        if image == BAD_CLASS && !is_daemon || has_faults && container["image"] == BAD_IMAGE {
            return self.report(pod, false, back_off_status(pod));
        }
        let node = self.census.places.get(node_of(pod)).and_then(|place| place.node.as_deref());
        let crashes = image == if is_daemon { DAEMON_CRASHING_CLASS } else { CRASHING_CLASS };
        // A container without a probe is ready whenever it runs.
        let is_ready = !node.is_some_and(breaks_pods) && (!crashes || container["readinessProbe"].is_null());
        let is_worth_telling = restarts > 0 || !is_ready;
        let containers = is_worth_telling
            .then(|| json!([{"name": text(&container["name"]), "ready": is_ready, "restartCount": restarts}]));
        self.report(pod, is_ready, json!({"phase": "Running", "containerStatuses": containers}));
        if crashes {
            self.plan(pod, Act::Crash, CRASHES_AFTER);
        }
    }

    /// Writes the status, with a Ready condition that keeps its time unless it has changed.
    fn report(&self, pod: &Value, is_ready: bool, mut status: Value) {
        let (readiness, now) = (if is_ready { "True" } else { "False" }, self.sandbox.now());
        let is_unchanged = |before: &&Value| before["type"] == "Ready" && before["status"] == readiness;
        let unchanged = items(&pod["status"]["conditions"]).iter().find(is_unchanged).cloned();
        let ready =
            unchanged.unwrap_or_else(|| json!({"type": "Ready", "status": readiness, "lastTransitionTime": now}));
        status["conditions"] = json!([ready]);
        if is_pending(pod) {
            status["startTime"] = json!(now);
        }
        self.write_status(Kind::Pod, pod, status);
    }
}

fn back_off_status(pod: &Value) -> Value {
    let (name, state) =
        (text(&pod["spec"]["containers"][0]["name"]), json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    json!({"phase": "Running", "containerStatuses": [{"name": name, "ready": false, "restartCount": restarts(pod), "state": state}]})
}
