//! The conditions of a Node, which the machine controller copies to its Machine.

use crate::model::objects::condition::Condition;

/// The conditions that make a machine unhealthy unless its `nodeConditions` name others.
const WATCHED_BY_DEFAULT: &str = "KernelDeadlock,ReadonlyFilesystem,DiskPressure,NetworkUnavailable";

/// The conditions that keep a machine from running, in words.
pub fn failing(conditions: &[Condition], watched: Option<&str>, phase: &str) -> String {
    if matches!(phase, "Running" | "Terminating") {
        return String::new();
    }
    let is_watched = |kind: &str| watched.unwrap_or(WATCHED_BY_DEFAULT).split(',').any(|name| name == kind);
    let fails = |condition: &&Condition| match condition.kind.as_str() {
        "Ready" => condition.status != "True",
        kind => is_watched(kind) && condition.status != "False",
    };
    let mut failing: Vec<String> = conditions.iter().filter(fails).map(Condition::describe).collect();
    // A flag of the controller can watch more conditions, and nothing on the Machine says which.
    if failing.is_empty() && phase == "Unknown" {
        let is_raised = |condition: &&Condition| condition.kind != "Ready" && condition.status != "False";
        failing.extend(conditions.iter().filter(is_raised).map(Condition::describe));
    }
    failing.join(", ")
}
