//! A model of a provider: it boots and tears down Machines and their Nodes, in seeded times.

mod machine_controller;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

pub use self::machine_controller::{apply_node_template, node_conditions};
use crate::cluster::Change;
use crate::cluster::connection::Connection;
use crate::cluster::error::ApiResult;
use crate::cluster::mirror::Mirror;
use crate::cluster::task::Task;
use crate::model::objects::kind::Kind;
use crate::model::objects::object::Object;
use crate::model::values::selector::Selector;

pub const QUOTA_MESSAGE: &str =
    "Cloud provider message - machine codes error: code = [ResourceExhausted] message = [quota exceeded]";

#[derive(Clone, Debug)]
pub struct Climate {
    pub seed: u64,
    /// The shortest and the longest time.
    pub boot: (Duration, Duration),
    pub teardown: (Duration, Duration),
    /// How long a machine of the class `flaps` stays healthy. With `None`, no class is faulty; otherwise these fail
    /// too, as their names say: `never-ready`, `quota`, `no-secret`, `node-not-ready`, `critical-components`,
    /// `stuck-drain` and `stuck-delete`.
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
    control: Rc<Connection>,
    /// The cluster that the Nodes join.
    target: Rc<Connection>,
    /// The Machines and their sets.
    mirror: Rc<Mirror>,
    climate: Climate,
}

/// Starts the cloud for one namespace. It runs until the task is dropped.
pub async fn start(
    control: &Rc<Connection>,
    target: &Rc<Connection>,
    namespace: &str,
    climate: Climate,
) -> ApiResult<Task> {
    let mirror = Mirror::new(control, namespace);
    let mut changes = mirror.tap();
    mirror.load(Kind::Set, Selector::default()).await?;
    mirror.load(Kind::Machine, Selector::default()).await?;
    let cloud = Rc::new(Cloud { control: control.clone(), target: target.clone(), mirror: mirror.clone(), climate });
    Ok(Task::spawn(async move {
        let _watch = mirror.follow();
        let mut busy: HashMap<String, (Stage, Task)> = HashMap::new();
        let mut ordinals: HashMap<(String, Stage), u64> = HashMap::new();
        // By the UID of each set: its `nodeTemplate` as last seen, and the work of copying a change to its Nodes.
        let mut node_templates: HashMap<String, (Value, Option<Task>)> = HashMap::new();
        while let Some(change) = changes.recv().await {
            let machine = match change {
                Change::Updated(Object::Machine(machine)) => machine,
                Change::Updated(Object::Set(set)) => {
                    let template = &set.template.json()["spec"]["nodeTemplate"];
                    let (seen, work) =
                        node_templates.entry(set.meta.uid.clone()).or_insert_with(|| (template.clone(), None));
                    if seen != template {
                        *seen = template.clone();
                        let cloud = cloud.clone();
                        *work = Some(Task::spawn(async move { drop(cloud.update_nodes_of(&set).await) }));
                    }
                    continue;
                }
                Change::Deleted(object) => {
                    node_templates.remove(&object.meta().uid);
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
