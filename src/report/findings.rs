//! The words for what preflight has found, with each warning once however many pools it is about.

use super::output::line::{Line, Tone};
use crate::model::event::Finding;
use crate::model::pool::PoolId;
use crate::model::problem::list_some;

const POOLS_NAMED: usize = 3;

/// One warning, and the pools that have it.
struct Shared<'a> {
    finding: &'a Finding,
    pools: Vec<String>,
}

pub fn sentence(finding: &Finding) -> String {
    let effect = if finding.stops { "a real run stops here" } else { "the run goes on" };
    format!("{} ({effect})", finding.message)
}

/// Warnings that share a hint stand together, with the hint after the last of them.
pub fn render(findings: &[(PoolId, Finding)], pool_count: usize) -> Vec<Line> {
    let mut warnings: Vec<Shared> = Vec::new();
    for (pool, finding) in findings {
        let has_this_hint = |warning: &Shared| warning.finding.hint == finding.hint;
        match warnings.iter_mut().find(|warning| has_this_hint(warning) && warning.finding.message == finding.message) {
            Some(warning) => warning.pools.push(pool.to_string()),
            None => {
                let place = warnings.iter().rposition(has_this_hint).map_or(warnings.len(), |last| last + 1);
                warnings.insert(place, Shared { finding, pools: vec![pool.to_string()] });
            }
        }
    }
    let mut lines = Vec::new();
    for group in warnings.chunk_by(|one, next| one.finding.hint == next.finding.hint) {
        for Shared { finding, pools } in group {
            let subject = match pools.len() {
                count @ 2.. if count == pool_count => format!("all {count} pools"),
                _ => list_some(pools.iter(), POOLS_NAMED),
            };
            lines.push(Line::new(Tone::Warning, format!("{subject}: {}", sentence(finding))));
        }
        lines.push(Line::new(Tone::Hint, &group[0].finding.hint));
    }
    lines
}
