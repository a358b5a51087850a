//! Judges what a rollout costs the workloads of a namespace, whoever drives it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::watch::Watch;

/// Workloads are told apart by their Pods' label `app`. A terminating Pod is not ready.
#[derive(Clone, Default)]
pub struct PodLog {
    /// By UID, the workload of each Pod that is not terminating, and whether the Pod is ready.
    living: HashMap<String, (String, bool)>,
    /// The UIDs of the Pods that were there when the figures began.
    originals: HashSet<String>,
    /// The fewest ready Pods that each workload has had.
    pub lowest: BTreeMap<String, usize>,
    /// The fewest that all of them have had together.
    pub lowest_in_all: usize,
    /// How many Pods have been removed, in whatever way.
    pub evicted: usize,
    /// How many of those had themselves taken the place of an evicted Pod.
    pub evicted_twice: usize,
}

impl PodLog {
    pub fn ready(&self, app: &str) -> usize {
        self.living.values().filter(|(owner, is_ready)| owner == app && *is_ready).count()
    }

    pub fn ready_in_all(&self) -> usize {
        self.living.values().filter(|(_, is_ready)| *is_ready).count()
    }

    fn note(&mut self, event: &str, pod: &Value) {
        let uid = pod["metadata"]["uid"].as_str().unwrap();
        let app = pod["metadata"]["labels"]["app"].as_str().unwrap();
        if event != "DELETED" && pod["metadata"]["deletionTimestamp"].is_null() {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            let is_ready = conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
            self.living.insert(uid.to_owned(), (app.to_owned(), is_ready));
        } else if self.living.remove(uid).is_some() {
            self.evicted += 1;
            self.evicted_twice += usize::from(!self.originals.contains(uid));
        }
        let ready = self.ready(app);
        self.lowest.entry(app.to_owned()).and_modify(|lowest| *lowest = ready.min(*lowest));
        self.lowest_in_all = self.lowest_in_all.min(self.ready_in_all());
    }
}

pub struct PodReferee {
    log: Arc<Mutex<PodLog>>,
    _watch: Watch,
}

impl PodReferee {
    pub fn start(kubeconfig: &Path, namespace: &str) -> Self {
        let log = Arc::<Mutex<PodLog>>::default();
        let (shared, path) = (log.clone(), format!("/api/v1/namespaces/{namespace}/pods"));
        let watch = Watch::start(kubeconfig, path, move |event, pod| shared.lock().unwrap().note(event, pod));
        Self { log, _watch: watch }
    }

    pub fn log(&self) -> PodLog {
        self.log.lock().unwrap().clone()
    }

    /// Starts the figures anew from the present.
    pub fn reset(&self) {
        let mut log = self.log.lock().unwrap();
        *log = PodLog {
            living: log.living.clone(),
            originals: log.living.keys().cloned().collect(),
            lowest: log.living.values().map(|(app, _)| (app.clone(), log.ready(app))).collect(),
            lowest_in_all: log.ready_in_all(),
            evicted: 0,
            evicted_twice: 0,
        };
    }
}
