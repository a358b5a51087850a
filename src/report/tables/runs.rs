//! Who has done what to a pool, for people.

use super::grid::table;
use crate::driver::inspect::{RunSummary, StopSummary};
use crate::model::problem::counted;
use crate::model::values::{Time, duration};
use crate::report::output::line::{Line, Tone};

/// A row for each run. What is too long for a column stands beneath it.
pub fn list(runs: &[RunSummary]) -> Vec<Line> {
    let row = |run: &RunSummary| {
        let took = run.ended.map_or("-".to_owned(), |ended| duration::age(ended.since(run.started)));
        vec![run.started.to_string(), took, run.result.clone(), run.who()]
    };
    let mut rows = table(&["STARTED", "TOOK", "RESULT", "USER"], runs.iter().map(row)).into_iter();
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
    let details = [
        ("Command:", Some(&run.command)),
        ("Change:", Some(&run.change)),
        ("Cause:", run.change_cause.as_ref()),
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
    let when = format!("at {} ({} ago)", stop.at, duration::age(now.since(stop.at)));
    match (stop.pause_asked, &stop.by) {
        (true, Some(who)) => ("Paused:", format!("by {who} {when}")),
        (true, None) => ("Paused:", format!("with spec.paused {when}")),
        (false, Some(who)) => ("Stopped:", format!("{when}, in a run of {who}")),
        (false, None) => ("Stopped:", when),
    }
}
