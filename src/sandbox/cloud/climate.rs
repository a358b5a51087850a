//! How the simulated cloud behaves: how long it takes, and which classes fail.

use std::time::Duration;

use serde_json::{Value, json};

use super::likeness::{self, Likenesses};
use crate::model::objects::Kind;
use crate::sandbox::server::store::Store;

#[derive(Clone, Debug)]
pub struct Climate {
    pub seed: u64,
    /// The shortest and the longest time.
    pub boot: (Duration, Duration),
    pub teardown: (Duration, Duration),
    /// How long a machine of the class `flaps` stays healthy. With `None`, no class is faulty; otherwise these fail
    /// too, as their names say: `never-ready`, `quota`, `no-secret`, `node-not-ready`, `critical-components`,
    /// `pods-never-ready`, `pods-crash`, `tainted`, `stuck-drain` and `stuck-delete`.
    pub flaps_after: Option<Duration>,
    /// What each Node has besides its name and its provider's ID.
    pub node: Value,
    /// What it has besides, in each pool.
    pub likenesses: Likenesses,
    /// Whether MCM evicts the Pods of a Machine that has been deleted.
    pub drains_pods: bool,
    /// How long a Pod takes to become ready, and to stop.
    pub pod_start: Duration,
    pub pod_stop: Duration,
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
            likenesses: Likenesses::new(),
            drains_pods: false,
            pod_start: Duration::from_secs(15),
            pod_stop: Duration::from_secs(5),
        }
    }

    /// If the cluster has Pods, they are drained, and new Nodes have as much room for them as the old ones.
    pub fn for_pods_in(self, store: &Store) -> Self {
        if store.shared(Kind::Pod).next().is_none() {
            return self;
        }
        Self { likenesses: likeness::of_pools(store), drains_pods: true, ..self }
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
