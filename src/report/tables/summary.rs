//! The table that ends a run over several pools, and the lines below it.

use std::time::Duration;

use super::grid::table;
use crate::model::event::{NamespaceCounts, PoolSummary, Summary, Total};
use crate::model::problem::{counted, machines};
use crate::model::values::duration;
use crate::report::output::line::{Line, Tone};
use crate::report::preview;

pub fn render(summary: &Summary, is_terminal: bool) -> Vec<Line> {
    if summary.pools.is_empty() {
        return vec![Line::plain("no pool needed anything")];
    }
    let header = ["NAMESPACE", "POOL", "RESULT", "EXIT"];
    let header = if summary.pools[0].namespace.is_some() { &header[..] } else { &header[1..] };
    let mut lines = vec![Line::plain("")];
    lines.extend(table(header, summary.pools.iter().map(|entry| row(entry, &summary.pools, is_terminal))));
    if let Some(counts) = summary.namespaces {
        // After a night's run the errors themselves are hours further up.
        lines.push(Line::plain(""));
        lines.extend(summary.pools.iter().filter_map(reason));
        lines.push(Line::plain(describe_namespaces(counts)));
    }
    lines.extend(summary.total.as_ref().map(|total| Line::new(Tone::Heading, describe_total(total))));
    lines.extend(summary.hints.iter().map(|hint| Line::new(Tone::Hint, hint)));
    lines
}

/// The name without the namespace that Gardener puts in front, if that has a column and the rest names no other pool.
fn short_name(entry: &PoolSummary, all: &[PoolSummary]) -> Option<String> {
    let short = entry.pool.replacen(&format!("/{}-", entry.namespace.as_ref()?), "/", 1);
    let is_taken = all.iter().any(|other| other.namespace == entry.namespace && other.pool == short);
    (!is_taken).then_some(short)
}

fn row(entry: &PoolSummary, all: &[PoolSummary], is_terminal: bool) -> Vec<String> {
    let name = short_name(entry, all).filter(|_| is_terminal).unwrap_or_else(|| entry.pool.clone());
    let result = serde_json::json!(entry.result).as_str().unwrap_or("not started, untouched").to_owned();
    let exit = entry.exit_code.map_or("-".to_owned(), |code| code.to_string());
    entry.namespace.clone().into_iter().chain([name, result, exit]).collect()
}

fn reason(entry: &PoolSummary) -> Option<Line> {
    Some(Line::plain(format!("[{}] {}", entry.namespace.as_ref()?, entry.reason.as_ref()?)))
}

fn describe_namespaces(
    NamespaceCounts { done, failed, interrupted, unreachable, closed, not_started }: NamespaceCounts,
) -> String {
    let parts = [
        (done, "done"),
        (failed, "failed"),
        (interrupted, "interrupted"),
        (unreachable, "unreachable"),
        (closed, "waiting for a window"),
        (not_started, "not started"),
    ];
    let all = counted(parts.iter().map(|(count, _)| count).sum(), "namespace");
    let present = parts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
    format!("{all}: {}", present.collect::<Vec<_>>().join(", "))
}

fn describe_total(total: &Total) -> String {
    let time = match total.estimated_seconds {
        Some(seconds) => format!("about {}", duration::brief(Duration::from_secs(seconds))),
        None => "duration unknown".to_owned(),
    };
    let windows = total.in_windows.map(|fit| format!(", in {}", preview::describe_windows(fit))).unwrap_or_default();
    format!(
        "Total: {} to replace in {}; {time}{windows}",
        machines(total.machines_to_replace),
        counted(total.pools, "pool")
    )
}
