//! The words for what a dry run foresees.

use std::time::Duration;

use super::output::line::{Line, Tone};
use super::tables::diff_lines;
use super::{forecast, steps};
use crate::model::event::{InWindows, Preview, PreviewStep};
use crate::model::problem::counted;
use crate::model::values::duration;

const STEPS_SHOWN: usize = 24;
const MACHINES_SHOWN: usize = 3;

pub fn render(preview: &Preview) -> Vec<Line> {
    let mut lines = diff_lines(&preview.template_diff);
    lines.push(Line::new(Tone::Heading, "Steps:"));
    for (index, step) in preview.timeline.iter().enumerate().take(STEPS_SHOWN) {
        lines.push(Line::plain(format!("{:>4}. {}", index + 1, describe(step))));
    }
    let left_out = preview.timeline.len().saturating_sub(STEPS_SHOWN);
    if left_out > 0 {
        lines.push(Line::plain(format!("      and {left_out} more; -o json has them all")));
    }
    let first_to_go = match preview.first_to_go.as_slice() {
        [] => "none".to_owned(),
        names => names[..names.len().min(MACHINES_SHOWN)].join(", "),
    };
    let figures = [
        format!("Peak machines:       {}", preview.peak_machines),
        format!("Lowest availability: {}", preview.min_available),
        format!("First to go:         {first_to_go}"),
        format!("Duration:            {}", estimate(preview)),
    ];
    lines.extend(figures.map(Line::plain));
    lines.extend(preview.in_windows.map(|fit| Line::plain(format!("Windows:             {}", describe_windows(fit)))));
    lines.extend(preview.forecast.iter().flat_map(forecast::render));
    lines
}

fn describe(step: &PreviewStep) -> String {
    match step {
        PreviewStep::Scale(step) => format!("scale {}", steps::describe(step)),
        PreviewStep::Wait { message, seconds } => format!("{message} ({})", brief(*seconds)),
        PreviewStep::Step { message } => message.clone(),
    }
}

fn estimate(preview: &Preview) -> String {
    let (Some(likely), Some(slow)) = (preview.estimated_seconds, preview.slow_estimate_seconds) else {
        return "unknown: no machine of this pool shows its boot time".to_owned();
    };
    if !preview.budgets_counted {
        format!("about {}, plus any wait for disruption budgets, which could not be read", brief(likely))
    } else if slow > likely {
        format!("about {}, or {} if the Pods are slow to move", brief(likely), brief(slow))
    } else {
        format!("about {}", brief(likely))
    }
}

fn brief(seconds: u64) -> String {
    duration::brief(Duration::from_secs(seconds))
}

pub fn describe_windows(InWindows { windows, ends_at }: InWindows) -> String {
    format!("{}, ending at about {ends_at}", counted(windows as usize, "window"))
}
