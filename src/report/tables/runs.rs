//! Who has done what to a pool, for people.

use super::grid::{table, when};
use crate::driver::inspect::{RunSummary, StopSummary};
use crate::model::problem::counted;
use crate::model::values::{Time, duration};
use crate::report::output::line::{Line, Tone};

/// Which of the columns that tell pools apart are shown.
#[derive(Clone, Copy)]
pub struct Columns {
    pub namespace: bool,
    pub pool: bool,
}

/// A row for each run. What is too long for a column stands beneath it.
pub fn list(runs: &[RunSummary], columns: Columns) -> Vec<Line> {
    let left_out = usize::from(!columns.namespace) + usize::from(!columns.pool);
    let row = |run: &RunSummary| {
        let took = run.ended.map_or("-".to_owned(), |ended| duration::age(ended.since(run.started)));
        [run.namespace.clone(), run.pool.clone(), run.started.to_string(), took, run.result.clone(), run.who()]
            [left_out..]
            .to_vec()
    };
    let mut rows = table(&["NAMESPACE", "POOL", "STARTED", "TOOK", "RESULT", "USER"][left_out..], runs.iter().map(row))
        .into_iter();
    let mut lines = Vec::from_iter(rows.next());
    for (run, row) in runs.iter().zip(rows) {
        lines.push(row);
        lines.extend(details(run));
    }
    lines
}

fn details(run: &RunSummary) -> Vec<Line> {
    let repeats =
        (run.repeats > 0).then(|| format!("{} ended the same way", counted(run.repeats as usize, "earlier run")));
    let approval = run.approval.as_ref().map(|approval| format!("by the approval {approval}"));
    let details = [
        ("Command:", Some(&run.command)),
        ("Change:", Some(&run.change)),
        ("Cause:", run.change_cause.as_ref()),
        ("Allowed:", approval.as_ref()),
        ("Ended:", run.message.as_ref()),
        ("Repeats:", repeats.as_ref()),
    ];
    details
        .into_iter()
        .filter_map(|(name, text)| Some(Line::new(Tone::Aside, format!("  {name:<9}{}", text?))))
        .collect()
}

/// The name and the text of the line that `status` has for a stop.
pub fn stop(stop: &StopSummary, now: Time) -> (&'static str, String) {
    let when = when(stop.at, now);
    match (stop.pause_asked, &stop.by) {
        (true, Some(who)) => ("Paused:", format!("by {who} {when}")),
        (true, None) => ("Paused:", format!("with spec.paused {when}")),
        (false, Some(who)) => ("Stopped:", format!("{when}, in a run of {who}")),
        (false, None) => ("Stopped:", when),
    }
}

/// A pool's last run in one line.
pub fn in_brief(run: &RunSummary, now: Time) -> String {
    let age = duration::age(now.since(run.ended.unwrap_or(run.started)));
    let why =
        run.message.as_deref().filter(|_| run.exit_code != Some(0)).and_then(|message| message.split("; ").next());
    let why = why.map(|why| format!(": {why}")).unwrap_or_default();
    format!("{} {age} ago, by {} ({}){why}", run.result, run.who(), run.change)
}
