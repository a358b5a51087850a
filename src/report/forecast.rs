//! The words for a forecast.

use super::output::line::{Line, Tone};
use crate::model::forecast::{Forecast, RiskKind};
use crate::model::problem::{counted, list_some, machines};

/// Of each kind. A large cluster can have hundreds.
const RISKS_SHOWN: usize = 3;

pub fn render(forecast: &Forecast) -> Vec<Line> {
    if forecast.pods_to_move == 0 {
        return Vec::new();
    }
    let heading = format!(
        "Forecast: {} {}{} would move {}",
        if forecast.is_of_shrink { "removing" } else { "replacing" },
        machines(forecast.machines_to_replace),
        if forecast.drain { "" } else { " through MCM's drains" },
        counted(forecast.pods_to_move, "Pod"),
    );
    let mut lines = vec![Line::new(Tone::Heading, heading)];
    if !forecast.spared.is_empty() {
        lines.push(Line::plain(format!(
            "  {:<10}no Pod would be missing of {}",
            "spared",
            list_some(forecast.spared.iter(), RISKS_SHOWN)
        )));
    }
    if forecast.risks.is_empty() {
        lines.push(Line::plain(
            "  no budget blocks a drain, no workload goes down, nothing is lost, and every Pod fits",
        ));
    }
    for risks in forecast.risks.chunk_by(|one, next| one.kind == next.kind) {
        let label = label(risks[0].kind);
        lines.extend(risks.iter().take(RISKS_SHOWN).map(|risk| Line::plain(format!("  {label:<10}{}", risk.message))));
        let left_out = risks.len().saturating_sub(RISKS_SHOWN);
        if left_out > 0 {
            lines.push(Line::plain(format!("  {:<10}and {left_out} more; -o json has them all", "")));
        }
    }
    lines
}

fn label(kind: RiskKind) -> &'static str {
    match kind {
        RiskKind::BlockedByBudget => "blocked",
        RiskKind::LocalData => "pinned",
        RiskKind::NoRoom => "no room",
        RiskKind::SingleReplica => "down",
        RiskKind::SingleNode => "one Node",
        RiskKind::NoController | RiskKind::RunningJob | RiskKind::EmptyDir => "lost",
        RiskKind::Unknown => "unknown",
    }
}
