//! What the models of Kubernetes have to do, and when.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::model::pods::WorkloadId;

/// Pods and budgets are named `NAMESPACE/NAME`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Chore {
    Schedule(String),
    RetryUnscheduled,
    /// The UID keeps the act from reaching a StatefulSet's next Pod, which has the same name.
    Kubelet {
        pod: String,
        uid: String,
        act: Act,
    },
    Reconcile(WorkloadId),
    StartDaemons(String),
    UpdateBudget(String),
}

/// What befalls a Pod on its Node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Act {
    Start,
    /// Its container exits, and is started again after a back-off.
    Crash,
    Restart,
    /// A task has done its work.
    Complete,
    /// A terminating Pod has stopped.
    End,
    /// Its Node has ceased to be ready.
    LoseTouch,
    /// Its Node is gone.
    Collect,
}

#[derive(Default)]
pub struct Agenda {
    /// Chores that are due at the same time keep the order in which they were added.
    by_time: BTreeMap<(Instant, u64), Chore>,
    pending: HashSet<Chore>,
    added: u64,
}

impl Agenda {
    /// A chore that is on the agenda already keeps its time.
    pub fn add(&mut self, delay: Duration, chore: Chore) {
        if self.pending.insert(chore.clone()) {
            self.added += 1;
            self.by_time.insert((Instant::now() + delay, self.added), chore);
        }
    }

    /// Waits for the first chore to be due. If the wait is given up, the chore stays on the agenda.
    pub async fn next_due(&mut self) -> Chore {
        let Some(first) = self.by_time.first_entry() else { return std::future::pending().await };
        sleep_until(first.key().0).await;
        let chore = first.remove();
        self.pending.remove(&chore);
        chore
    }
}
