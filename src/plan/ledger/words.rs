//! Says what a workload is short of, in the cluster's own words.

use std::time::Duration;

use super::account::{Account, MovedPod};
use crate::model::pods::pod::STEADY_AFTER;
use crate::model::pods::{Pod, PodPhase, WorkloadName};
use crate::model::problem::counted;
use crate::model::values::{Time, duration};

/// A Pod that has not become ready in this time is worth a line of its own.
pub const LONGEST_START: Duration = Duration::from_secs(2 * 60);

impl Account<'_> {
    /// Whether it is short for more than a Pod's ordinary start.
    pub fn is_in_trouble(&self, now: Time) -> bool {
        let is_late = |moved: &MovedPod| now.since(moved.pod.meta.created) >= LONGEST_START && !moved.is_settling();
        let has_bad_pod = self.awaited().any(|moved| moved.has_broken() || is_late(moved));
        let is_refused = self.turned_away.is_some() && self.has_homeless_pod() || self.rejected.is_some();
        self.is_short() && (has_bad_pod || is_refused)
    }

    pub fn describe(&self) -> String {
        self.describe_as(self.name, &self.detail())
    }

    pub fn describe_as(&self, name: Option<&WorkloadName>, detail: &str) -> String {
        let name = name.map_or_else(|| "a workload".to_owned(), WorkloadName::to_string);
        match self.out {
            0 => format!("{name} has {} of its {} Pods ready; {detail}", self.up, self.up + self.away()),
            out => format!("{name} keeps {} serving until replaced; {detail}", counted(out as usize, "old Pod")),
        }
    }

    fn detail(&self) -> String {
        // The newest is the replacement. An older one may stand for a Pod that was down from the start.
        let telling = self.awaited().max_by_key(|moved| (moved.has_broken(), moved.pod.meta.created));
        let rejected = self.rejected.filter(|_| telling.is_none_or(|moved| moved.pod.phase == PodPhase::Pending));
        if let Some(MovedPod { pod, .. }) = rejected {
            return format!("the kubelet of {} has rejected {}: {}", pod.node, pod.name(), pod.trouble);
        }
        match (telling, &self.turned_away) {
            (Some(moved), Some(refusal)) if moved.pod.node.is_empty() => {
                format!("{} has no Node, and {refusal}: {}", moved.pod.name(), moved.pod.trouble)
            }
            (Some(moved), _) => describe_pod(moved.pod),
            (None, _) if self.lacks_new_pods() => "it has made no new Pod".to_owned(),
            (None, _) if self.living < self.noted.ready => "its old Pod is still in its grace period".to_owned(),
            (None, _) => "a Pod that was not moved has ceased to be ready".to_owned(),
        }
    }
}

pub fn describe_pod(pod: &Pod) -> String {
    let (name, node, trouble) = (pod.name(), &pod.node, &pod.trouble);
    if node.is_empty() {
        return format!("{name} has no Node: {trouble}");
    }
    let restarts = match pod.restarts {
        0 => String::new(),
        count => format!(", after {}", counted(count as usize, "restart")),
    };
    match pod.is_ready() {
        true => format!("{name} on {node} has yet to stay ready for {}{restarts}", duration::brief(STEADY_AFTER)),
        false => format!("{name} on {node} is not ready{restarts}: {trouble}"),
    }
}
