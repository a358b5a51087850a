//! Follows a namespace's Machines and sets in the API server's own streams, whoever drives them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

use super::api::MCM;
use super::watch::Watch;

#[derive(Clone, Default)]
pub struct Log {
    /// Each Machine's class, and whether it is Running and not being deleted.
    machines: HashMap<String, (String, bool)>,
    running: HashMap<String, usize>,
    /// The most Machines, the fewest running ones, and how many were created and deleted.
    pub figures: [usize; 4],
    /// When a class's number of running machines changed, and to what.
    pub availability: Vec<(Instant, String, usize)>,
    /// When a set of a class changed, and its replicas then.
    pub sizes: Vec<(Instant, String, u64)>,
}

impl Log {
    pub fn running(&self, class: &str) -> usize {
        self.running.get(class).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.machines.len()
    }

    fn note(&mut self, event: &str, object: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if object["kind"] == "MachineSet" {
            let (class, replicas) =
                (text(&object["spec"]["template"]["spec"]["class"]["name"]), object["spec"]["replicas"].as_u64());
            return self.sizes.push((Instant::now(), class, replicas.unwrap_or(0)));
        }
        let (name, class) = (text(&object["metadata"]["name"]), text(&object["spec"]["class"]["name"]));
        let deleted = event == "DELETED";
        let runs = object["status"]["currentStatus"]["phase"] == "Running"
            && object["metadata"]["deletionTimestamp"].is_null()
            && !deleted;
        let before =
            if deleted { self.machines.remove(&name) } else { self.machines.insert(name, (class.clone(), runs)) };
        if runs != before.is_some_and(|(_, ran)| ran) {
            let count = self.running.entry(class.clone()).or_default();
            *count = if runs { *count + 1 } else { *count - 1 };
            self.availability.push((Instant::now(), class, *count));
        }
        let [peak, floor, created, gone] = self.figures;
        let (total, running) = (self.total(), self.running.values().sum());
        self.figures =
            [peak.max(total), floor.min(running), created + usize::from(event == "ADDED"), gone + usize::from(deleted)];
    }
}

pub struct Referee {
    log: Arc<Mutex<Log>>,
    _watches: [Watch; 2],
}

impl Referee {
    /// The namespace must have no Machine yet.
    pub fn start(kubeconfig: &Path, namespace: &str) -> Self {
        let log = Arc::<Mutex<Log>>::default();
        let watches = ["machines", "machinesets"].map(|plural| {
            let (log, path) = (log.clone(), format!("{MCM}/namespaces/{namespace}/{plural}"));
            Watch::start(kubeconfig, path, move |event, object| log.lock().unwrap().note(event, object))
        });
        Self { log, _watches: watches }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Log) -> T) -> T {
        read(&self.log.lock().unwrap())
    }

    /// Starts the figures anew from the present.
    pub fn reset(&self) {
        let mut log = self.log.lock().unwrap();
        log.figures = [log.total(), log.running.values().sum(), 0, 0];
        log.availability.clear();
        log.sizes.clear();
    }
}
