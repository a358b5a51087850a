//! Watches the Machines and their sets, and starts the cloud's work on each as it falls due.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::climate::Climate;
use super::machine_controller::{Cloud, Stage};
use crate::cluster::{ApiResult, Change, Connection, Mirror, Task};
use crate::model::objects::{Kind, Machine, Object, Set};
use crate::model::values::Selector;

struct Dispatcher {
    cloud: Rc<Cloud>,
    /// By the UID of each Machine: the stage that it was last seen in, and the work of that stage.
    work: HashMap<String, (Stage, Task)>,
    /// How many Machines of each class have entered each stage. The count chooses a Machine's seeded time.
    ordinals: HashMap<(String, Stage), u64>,
    /// By the UID of each set: its `nodeTemplate` as last seen, and the work of copying a change to its Nodes.
    node_templates: HashMap<String, (Value, Option<Task>)>,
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
    let workloads = climate.drains_pods.then(|| Mirror::new(target, ""));
    if let Some(workloads) = &workloads {
        workloads.load(Kind::Node, Selector::default()).await?;
        workloads.load(Kind::Pod, Selector::default()).await?;
    }
    let (control, target) = (control.clone(), target.clone());
    let cloud = Rc::new(Cloud { control, target, mirror: mirror.clone(), workloads, climate });
    Ok(Task::spawn(async move {
        let _watches = (mirror.follow(), cloud.workloads.as_ref().map(Mirror::follow));
        let mut dispatcher =
            Dispatcher { cloud, work: HashMap::new(), ordinals: HashMap::new(), node_templates: HashMap::new() };
        while let Some(change) = changes.recv().await {
            match change {
                Change::Updated(Object::Machine(machine)) => dispatcher.machine_changed(machine),
                Change::Updated(Object::Set(set)) => dispatcher.set_changed(set),
                Change::Deleted(object) => dispatcher.forget(&object.meta().uid),
                _ => {}
            }
        }
    }))
}

impl Dispatcher {
    fn machine_changed(&mut self, machine: Rc<Machine>) {
        let uid = machine.meta.uid.clone();
        let earlier_stage = self.work.get(&uid).map(|(stage, _)| *stage);
        let Some(stage) = stage_of(&machine) else {
            // A Machine that has recovered must not be declared failed.
            if earlier_stage == Some(Stage::Ill) {
                self.work.remove(&uid);
            }
            return;
        };
        if earlier_stage == Some(stage) {
            return;
        }
        let ordinal = self.ordinals.entry((machine.class.clone(), stage)).or_default();
        *ordinal += 1;
        let (cloud, ordinal) = (self.cloud.clone(), *ordinal);
        // A write fails only if the Machine has gone first.
        let work = Task::spawn(async move { drop(cloud.work(&machine, stage, ordinal).await) });
        self.work.insert(uid, (stage, work));
    }

    fn set_changed(&mut self, set: Rc<Set>) {
        let template = &set.template.json()["spec"]["nodeTemplate"];
        let (seen, work) = self.node_templates.entry(set.meta.uid.clone()).or_insert_with(|| (template.clone(), None));
        if seen != template {
            *seen = template.clone();
            let cloud = self.cloud.clone();
            *work = Some(Task::spawn(async move { drop(cloud.update_nodes_of(&set).await) }));
        }
    }

    fn forget(&mut self, uid: &str) {
        self.node_templates.remove(uid);
        self.work.remove(uid);
    }
}

/// `None` while the cloud has nothing to do for the Machine.
fn stage_of(machine: &Machine) -> Option<Stage> {
    match machine.phase.as_str() {
        _ if machine.meta.deleted.is_some() => Some(Stage::Teardown),
        "" | "Pending" | "CrashLoopBackOff" => Some(Stage::Boot),
        "Unknown" => Some(Stage::Ill),
        _ => None,
    }
}
