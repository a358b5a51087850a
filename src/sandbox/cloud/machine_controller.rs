//! What MCM's machine controller writes on a Machine and its Node in each stage of their life.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::climate::Climate;
use super::likeness::POOL_NAME;
use crate::cluster::{ApiResult, Connection, Mirror};
use crate::model::objects::meta::items;
use crate::model::objects::{Kind, Machine, Set, keys};
use crate::model::request::{Request, Verb};
use crate::sandbox::images::{TAINTED_CLASS, image_of};

pub const QUOTA_MESSAGE: &str =
    "Cloud provider message - machine codes error: code = [ResourceExhausted] message = [quota exceeded]";
const CREATION_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// The pause between two steps of the controller on one Machine.
const STEP: Duration = Duration::from_secs(5);
/// The pause before a refused eviction is tried again.
pub const EVICTION_RETRY: Duration = Duration::from_secs(20);
const REFUSAL: &str = "VM deletion failed due to - machine codes error: code = [Unavailable] \
    message = [the VM has deletion protection]. However, will re-try in the next resync. Initiate VM deletion";

pub fn phase_patch(phase: &str, operation: &str, state: &str, description: &str, now: impl serde::Serialize) -> Value {
    let last = json!({"type": operation, "state": state, "description": description, "lastUpdateTime": now});
    json!({"status": {"currentStatus": {"phase": phase, "lastUpdateTime": now}, "lastOperation": last}})
}

/// The ID that the machine controller gives a Machine.
pub fn provider_id(machine: &str) -> String {
    format!("sandbox:///region/{machine}")
}

/// The ID that the same VM has on its Node. As on the public clouds, only the last segment is the same.
pub fn node_provider_id(machine: &str) -> String {
    format!("sandbox:///zone-a/{machine}")
}

/// The stages of a Machine's life that the cloud has work in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    Boot,
    Ill,
    Teardown,
}

pub struct Cloud {
    pub control: Rc<Connection>,
    /// The cluster that the Nodes join.
    pub target: Rc<Connection>,
    /// The Machines and their sets.
    pub mirror: Rc<Mirror>,
    /// The Nodes and their Pods, if the climate has them drained.
    pub workloads: Option<Rc<Mirror>>,
    pub climate: Climate,
}

/// A Node's conditions as the controller copies them to its Machine, with `Ready` last.
pub fn node_conditions(ready: bool) -> Value {
    let readiness = match ready {
        true => json!({"type": "Ready", "status": "True"}),
        false => json!({"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": "no network"}),
    };
    json!([{"type": "DiskPressure", "status": "False"}, readiness])
}

/// Gives a Node the labels, annotations and taints of a `nodeTemplate`.
pub fn apply_node_template(node: &mut Value, template: &Value) {
    for field in ["labels", "annotations"] {
        if template["metadata"][field].is_object() {
            json_patch::merge(&mut node["metadata"][field], &template["metadata"][field]);
        }
    }
    for taint in items(&template["spec"]["taints"]) {
        let mut taints = items(&node["spec"]["taints"]).to_vec();
        taints.retain(|other| other["key"] != taint["key"] || other["effect"] != taint["effect"]);
        taints.push(taint.clone());
        node["spec"]["taints"] = json!(taints);
    }
}

fn node_request(machine: &Machine, verb: Verb) -> Request {
    Request::new(Kind::Node, "", machine.node().unwrap_or(machine.name()), verb)
}

impl Cloud {
    pub(super) async fn work(&self, machine: &Machine, stage: Stage, ordinal: u64) -> ApiResult<()> {
        let fault = if self.climate.flaps_after.is_some() { image_of(&machine.class) } else { "" };
        match stage {
            Stage::Boot => self.boot(machine, fault, Instant::now() + self.climate.boot_time(ordinal)).await,
            Stage::Ill => {
                sleep(HEALTH_TIMEOUT).await;
                let why = "The machine did not recover";
                self.report(machine, ["Failed", "HealthCheck", "Failed", why], None).await.map(drop)
            }
            Stage::Teardown => self.tear_down(machine, fault, self.climate.teardown_time(ordinal)).await,
        }
    }

    async fn boot(&self, machine: &Machine, fault: &str, ready_at: Instant) -> ApiResult<()> {
        let name = machine.name();
        let mut created = json!({"metadata": {"finalizers": [keys::FINALIZER]}});
        if !matches!(fault, "no-secret" | "quota") {
            created["metadata"]["labels"] = json!({keys::NODE: name});
            created["spec"] = json!({"providerID": provider_id(name)});
        }
        self.patch(machine, created).await?;

        let pending = ["Pending", "Create", "Processing", "Creating the machine"];
        let (stuck_as, conditions) = match fault {
            // Without the user data the controller gives up before it has written any status.
            "no-secret" => return Ok(()),
            "quota" => (["CrashLoopBackOff", "Create", "Failed", QUOTA_MESSAGE], None),
            "never-ready" => (pending, None),
            "node-not-ready" => {
                self.register_node(machine, json!({"status": {"conditions": node_conditions(false)}}), ready_at).await;
                (pending, Some(node_conditions(false)))
            }
            "critical-components" => {
                let taint = json!({"key": "node.gardener.cloud/critical-components-not-ready", "effect": "NoSchedule"});
                self.register_node(machine, json!({"spec": {"taints": [taint]}}), ready_at).await;
                (pending, Some(node_conditions(true)))
            }
            _ => return self.join(machine, fault, ready_at).await,
        };
        self.report(machine, stuck_as, conditions).await?;
        sleep(CREATION_TIMEOUT).await;
        let why = if fault == "quota" { QUOTA_MESSAGE } else { "The machine failed to join the cluster in time" };
        self.report(machine, ["Failed", "Create", "Failed", why], None).await.map(drop)
    }

    async fn register_node(&self, machine: &Machine, peculiarities: Value, at: Instant) {
        sleep_until(at).await;
        let name = machine.name();
        let pool = machine.meta.labels.get(POOL_NAME).map_or("", String::as_str);
        let identity = json!({"metadata": {"name": name}, "spec": {"providerID": node_provider_id(name)}});
        let mut node = self.climate.node.clone();
        for part in self.climate.likenesses.get(pool).into_iter().chain([&identity, &peculiarities]) {
            json_patch::merge(&mut node, part);
        }
        // A Node that exists already will do.
        self.target.send(&Request::create(Kind::Node, "", node)).await.ok();
    }

    async fn join(&self, machine: &Machine, fault: &str, ready_at: Instant) -> ApiResult<()> {
        let taints = (fault == TAINTED_CLASS).then(|| json!([{"key": "dedicated", "effect": "NoSchedule"}]));
        self.register_node(machine, json!({"spec": {"taints": taints}}), ready_at).await;
        let running = ["Running", "Create", "Successful", "The machine joined the cluster"];
        self.report(machine, running, Some(node_conditions(true))).await?;
        let joined_at = Instant::now();

        sleep(STEP.min(self.climate.boot.1)).await;
        self.copy_node_template(machine).await?;

        if let Some(healthy_for) = self.climate.flaps_after.filter(|_| fault == "flaps") {
            sleep_until(joined_at + healthy_for).await;
            let conditions = node_conditions(false);
            let why = format!("The machine is unhealthy. Node conditions: {conditions}");
            self.report(machine, ["Unknown", "HealthCheck", "Processing", &why], Some(conditions)).await?;
        }
        Ok(())
    }

    /// Follows a change of a set's `nodeTemplate`, which replaces no machine.
    pub(super) async fn update_nodes_of(&self, set: &Set) -> ApiResult<()> {
        sleep(STEP.min(self.climate.boot.1)).await;
        let machines: Vec<Machine> = self.mirror.snapshot().members(set).healthy().cloned().collect();
        for machine in &machines {
            self.copy_node_template(machine).await?;
        }
        Ok(())
    }

    async fn copy_node_template(&self, machine: &Machine) -> ApiResult<()> {
        let set = machine.meta.controller().and_then(|owner| self.mirror.snapshot().sets.get(&owner.name).cloned());
        let template = set.as_ref().map(|set| &set.template.json()["spec"]["nodeTemplate"]);
        let Some(template) = template.filter(|template| !template.is_null()) else { return Ok(()) };
        // The patch repeats the Node's resource version, so it fails if someone else has changed the taints meanwhile.
        while let Some(mut node) = self.target.find(&node_request(machine, Verb::Get)).await? {
            apply_node_template(&mut node, template);
            match self.target.send(&node_request(machine, Verb::MergePatch(node))).await {
                Err(error) if error.is_stale() => {}
                other => return other.map(drop),
            }
        }
        Ok(())
    }

    async fn tear_down(&self, machine: &Machine, fault: &str, takes: Duration) -> ApiResult<()> {
        let began = Instant::now();
        let stored = self.report(machine, ["Terminating", "Delete", "Processing", "Initiate node drain"], None).await?;
        self.target.find(&node_request(machine, Verb::MergePatch(json!({"spec": {"unschedulable": true}})))).await?;
        let forced_after = match stored["spec"]["maxEvictRetries"].as_u64() {
            Some(retries) => machine.drain_timeout.min(STEP + EVICTION_RETRY * retries as u32),
            None => machine.drain_timeout,
        };
        self.drain(machine.node().unwrap_or(machine.name()), forced_after).await?;
        sleep_until(began + if fault == "stuck-drain" { forced_after } else { takes }).await;
        if fault == "stuck-delete" {
            return self.report(machine, ["Terminating", "Delete", "Failed", REFUSAL], None).await.map(drop);
        }
        self.target.find(&node_request(machine, Verb::Delete(json!({})))).await?;
        self.patch(machine, json!({"metadata": {"finalizers": null}})).await
    }

    async fn patch(&self, machine: &Machine, patch: Value) -> ApiResult<()> {
        self.control.send(&Request::merge(Kind::Machine, &machine.meta, patch)).await.map(drop)
    }

    /// Writes a Machine's status, and returns the Machine as it is stored.
    async fn report(
        &self,
        machine: &Machine,
        [phase, operation, state, description]: [&str; 4],
        conditions: Option<Value>,
    ) -> ApiResult<Value> {
        let mut patch = phase_patch(phase, operation, state, description, self.control.now());
        if let Some(conditions) = conditions {
            patch["status"]["conditions"] = conditions;
        }
        self.control.send(&Request::merge(Kind::Machine, &machine.meta, patch).to("status")).await
    }
}
