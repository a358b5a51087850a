//! Follows a namespace's Machines and sets in the API server's own streams, whoever drives them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::Value;
use tokio::sync::oneshot;

use super::api::{MCM, client, runtime};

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
    _stop: oneshot::Sender<()>,
}

impl Referee {
    /// The namespace must have no Machine yet.
    pub fn start(kubeconfig: &Path, namespace: &str) -> Self {
        let (log, (stop, stopped), (ready, is_ready)) =
            (Arc::<Mutex<Log>>::default(), oneshot::channel(), mpsc::channel());
        let (shared, kubeconfig, base) = (log.clone(), kubeconfig.to_owned(), format!("{MCM}/namespaces/{namespace}"));
        std::thread::spawn(move || {
            runtime().block_on(async {
                let client = client(&kubeconfig).await;
                let follow = async |plural: &str| {
                    // The server ends a watch that falls behind, so it is taken up again where it was.
                    let mut version = "0".to_owned();
                    let watch = |version: &str| {
                        http::Request::get(format!("{base}/{plural}?watch=true&resourceVersion={version}"))
                            .body(Vec::new())
                    };
                    while let Ok(stream) = client.request_stream(watch(&version).unwrap()).await {
                        ready.send(()).ok();
                        let mut lines = std::pin::pin!(stream.lines());
                        while let Some(Ok(line)) = lines.next().await {
                            let event: Value = serde_json::from_str(&line).unwrap();
                            event["object"]["metadata"]["resourceVersion"]
                                .as_str()
                                .expect(&line)
                                .clone_into(&mut version);
                            shared.lock().unwrap().note(event["type"].as_str().unwrap(), &event["object"]);
                        }
                    }
                };
                tokio::select! { _ = stopped => {}, () = follow("machines") => {}, () = follow("machinesets") => {} }
            });
        });
        is_ready.iter().take(2).for_each(drop);
        Self { log, _stop: stop }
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
