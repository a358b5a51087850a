//! The lines of `status` from which a person decides whether a rollout may go on.

use super::grid::{field, when};
use crate::driver::inspect::{CanaryPod, Review};
use crate::model::problem::counted;
use crate::model::values::{Time, duration};
use crate::plan::gates::results::Standing;
use crate::report::{Line, Tone};

const PODS_SHOWN: usize = 5;
const MACHINES_SHOWN: usize = 5;

pub fn alarm(review: &Review) -> Vec<Line> {
    let Some(alarm) = &review.alarm else { return Vec::new() };
    let down = review.canary_pods.iter().flatten().filter(|pod| !pod.ready).take(PODS_SHOWN);
    let headline = Line { tone: Tone::Removed, ..field("Trouble:", alarm) };
    [headline].into_iter().chain(down.map(|pod| field("", &describe_pod(pod)))).collect()
}

pub fn render(review: &Review, now: Time) -> Vec<Line> {
    let mut lines = Vec::from_iter(review.change.as_ref().map(|change| field("Change:", change)));
    lines.extend(review.change_cause.as_ref().map(|cause| field("Cause:", cause)));
    lines.extend(review.begun.as_ref().map(|begun| match &begun.by {
        Some(user) => field("Begun:", &format!("by {user} {}", when(begun.at, now))),
        None => field("Begun:", &format!("by a change of the template, and taken up {}", when(begun.at, now))),
    }));
    lines.extend(under(
        "Gates:",
        review.gates.iter().map(|gate| {
            let result = match gate.result {
                Standing::Passed => "passed",
                Standing::Failed => "failed",
                Standing::NotPassed => "has not passed",
            };
            format!("{} {result}{}", gate.gate, gate.at.map(|at| format!(" {}", when(at, now))).unwrap_or_default())
        }),
    ));
    lines.extend(review.approved.as_ref().map(|approved| {
        field("Approved:", &format!("by {} with {}", approved.by.as_deref().unwrap_or("someone"), approved.approval))
    }));
    lines.extend(review.canary_pods.iter().flat_map(|pods| canary(pods)));
    let kept = review.kept_machines.iter().take(MACHINES_SHOWN).map(|machine| match machine.goes_at {
        Some(time) => format!("{} goes at {time} (in {})", machine.name, duration::age(time.since(now))),
        None => format!("{} stays until the canary has passed", machine.name),
    });
    let left_out = review.kept_machines.len().checked_sub(MACHINES_SHOWN).filter(|count| *count > 0);
    lines.extend(under("Kept:", kept.chain(left_out.map(|count| format!("and {count} more")))));
    lines
}

/// Those that are down have been listed with the alarm, if there is one.
fn canary(pods: &[CanaryPod]) -> Vec<Line> {
    let ready = pods.iter().filter(|pod| pod.ready);
    let count = format!("{} of its {} ready now", ready.clone().count(), counted(pods.len(), "Pod"));
    let left_out = ready.clone().count().checked_sub(PODS_SHOWN).filter(|count| *count > 0);
    let listed = ready.take(PODS_SHOWN).map(describe_pod).chain(left_out.map(|count| format!("and {count} more")));
    under("Canary:", [count].into_iter().chain(listed))
}

fn describe_pod(CanaryPod { name, restarts, reason, .. }: &CanaryPod) -> String {
    let restarts =
        if *restarts == 0 { String::new() } else { format!(", after {}", counted(*restarts as usize, "restart")) };
    match reason {
        Some(reason) => format!("{name} is not ready{restarts}: {reason}"),
        None => format!("{name} is ready{restarts}"),
    }
}

fn under(name: &str, values: impl Iterator<Item = String>) -> Vec<Line> {
    values.enumerate().map(|(index, value)| field(if index == 0 { name } else { "" }, &value)).collect()
}
