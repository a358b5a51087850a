//! A model of a provider: it boots and tears down Machines and their Nodes, in seeded times.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::cluster::Change;
use crate::cluster::error::ApiResult;
use crate::cluster::link::Link;
use crate::cluster::mirror::Mirror;
use crate::cluster::task::Task;
use crate::model::keys;
use crate::model::kind::Kind;
use crate::model::machine::Machine;
use crate::model::object::Object;
use crate::model::request::{Request, Verb};
use crate::model::selector::Selector;

pub const QUOTA_MESSAGE: &str =
    "Cloud provider message - machine codes error: code = [ResourceExhausted] message = [quota exceeded]";
const CREATION_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug)]
pub struct Climate {
    pub seed: u64,
    /// The shortest and the longest time.
    pub boot: (Duration, Duration),
    pub teardown: (Duration, Duration),
    /// How long a machine of the class `flaps` stays healthy. With `None`, no class is faulty; otherwise
    /// `never-ready`, `quota` and `stuck-drain` fail too, as their names say.
    pub flaps_after: Option<Duration>,
    /// What each Node has besides its name and its provider's ID.
    pub node: Value,
}

impl Climate {
    /// The times of a public cloud.
    pub fn realistic() -> Self {
        let seconds = |low, high| (Duration::from_secs(low), Duration::from_secs(high));
        Self {
            seed: 1,
            boot: seconds(90, 180),
            teardown: seconds(30, 90),
            flaps_after: Some(Duration::from_secs(45)),
            node: json!({}),
        }
    }

    /// The time that the n-th machine of a class takes to boot, the same in every run.
    pub fn boot_time(&self, ordinal: u64) -> Duration {
        self.pick(self.boot, 2 * ordinal)
    }

    pub fn teardown_time(&self, ordinal: u64) -> Duration {
        self.pick(self.teardown, 2 * ordinal + 1)
    }

    fn pick(&self, (low, high): (Duration, Duration), draw: u64) -> Duration {
        low + (high - low).mul_f64(fastrand::Rng::with_seed(self.seed.rotate_left(32) ^ draw).f64())
    }
}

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
enum Stage {
    Boot,
    Ill,
    Teardown,
}

struct Cloud {
    control: Rc<Link>,
    /// The cluster that the Nodes join.
    target: Rc<Link>,
    climate: Climate,
}

/// Starts the cloud for one namespace. It runs until the task is dropped.
pub async fn start(control: &Rc<Link>, target: &Rc<Link>, namespace: &str, climate: Climate) -> ApiResult<Task> {
    let mirror = Mirror::new(control, namespace);
    let mut changes = mirror.tap();
    mirror.load(Kind::Machine, Selector::default()).await?;
    let cloud = Rc::new(Cloud { control: control.clone(), target: target.clone(), climate });
    Ok(Task::spawn(async move {
        let _watch = mirror.follow();
        let mut busy: HashMap<String, (Stage, Task)> = HashMap::new();
        let mut ordinals: HashMap<(String, Stage), u64> = HashMap::new();
        while let Some(change) = changes.recv().await {
            let machine = match change {
                Change::Updated(Object::Machine(machine)) => machine,
                Change::Deleted(object) => {
                    busy.remove(&object.meta().uid);
                    continue;
                }
                _ => continue,
            };
            let stage = match machine.phase.as_str() {
                _ if machine.meta.deleted.is_some() => Stage::Teardown,
                "" | "Pending" | "CrashLoopBackOff" => Stage::Boot,
                "Unknown" => Stage::Ill,
                _ => {
                    if busy.get(&machine.meta.uid).is_some_and(|(stage, _)| *stage == Stage::Ill) {
                        busy.remove(&machine.meta.uid);
                    }
                    continue;
                }
            };
            if busy.get(&machine.meta.uid).is_none_or(|(current, _)| *current != stage) {
                let ordinal = ordinals.entry((machine.class.clone(), stage)).or_default();
                *ordinal += 1;
                let (cloud, ordinal, uid) = (cloud.clone(), *ordinal, machine.meta.uid.clone());
                // A write fails only if the Machine has gone first.
                let work = Task::spawn(async move { drop(cloud.work(&machine, stage, ordinal).await) });
                busy.insert(uid, (stage, work));
            }
        }
    }))
}

impl Cloud {
    async fn work(&self, machine: &Machine, stage: Stage, ordinal: u64) -> ApiResult<()> {
        let fault = if self.climate.flaps_after.is_some() { machine.class.as_str() } else { "" };
        match stage {
            Stage::Boot => self.boot(machine, fault, Instant::now() + self.climate.boot_time(ordinal)).await,
            Stage::Ill => {
                sleep(HEALTH_TIMEOUT).await;
                self.set_phase(machine, "Failed", "HealthCheck", "Failed", "The machine did not recover").await
            }
            Stage::Teardown => {
                let takes =
                    if fault == "stuck-drain" { machine.drain_timeout } else { self.climate.teardown_time(ordinal) };
                sleep(takes).await;
                let node =
                    Request::new(Kind::Node, "", machine.node().unwrap_or(machine.name()), Verb::Delete(json!({})));
                self.target.find(&node).await?;
                self.patch(machine, json!({"metadata": {"finalizers": null}})).await
            }
        }
    }

    async fn boot(&self, machine: &Machine, fault: &str, ready_at: Instant) -> ApiResult<()> {
        let (name, id) = (machine.name(), provider_id(machine.name()));
        let metadata = json!({"finalizers": [keys::FINALIZER], "labels": {keys::NODE: name}});
        self.patch(machine, json!({"metadata": metadata, "spec": {"providerID": id}})).await?;
        if let "quota" | "never-ready" = fault {
            match fault {
                "quota" => self.set_phase(machine, "CrashLoopBackOff", "Create", "Failed", QUOTA_MESSAGE).await?,
                _ => self.set_phase(machine, "Pending", "Create", "Processing", "Creating the machine").await?,
            }
            sleep(CREATION_TIMEOUT).await;
            return self.set_phase(machine, "Failed", "Create", "Failed", "The machine did not join in time").await;
        }
        sleep_until(ready_at).await;
        let mut node = self.climate.node.clone();
        json_patch::merge(
            &mut node,
            &json!({"metadata": {"name": name}, "spec": {"providerID": node_provider_id(name)}}),
        );
        // A Node that exists already will do.
        self.target.send(&Request::create(Kind::Node, "", node)).await.ok();
        self.set_phase(machine, "Running", "Create", "Successful", "The machine joined the cluster").await?;
        if let Some(healthy_for) = self.climate.flaps_after.filter(|_| fault == "flaps") {
            sleep(healthy_for).await;
            self.set_phase(machine, "Unknown", "HealthCheck", "Processing", "The Node is not ready").await?;
        }
        Ok(())
    }

    async fn patch(&self, machine: &Machine, patch: Value) -> ApiResult<()> {
        self.control.send(&Request::merge(Kind::Machine, &machine.meta, patch)).await.map(drop)
    }

    async fn set_phase(
        &self,
        machine: &Machine,
        phase: &str,
        operation: &str,
        state: &str,
        why: &str,
    ) -> ApiResult<()> {
        let patch = phase_patch(phase, operation, state, why, self.control.now());
        self.control.send(&Request::merge(Kind::Machine, &machine.meta, patch).to("status")).await.map(drop)
    }
}
