//! The words for each event.

use super::output::line::{Line, Tone, clauses};
use super::sinks::sink::About;
use super::tables::summary;
use super::{findings, forecast, preview, steps};
use crate::model::event::{Event, Finding, Report, Verdict, name_of_command};
use crate::model::problem::{Exit, list_some};
use crate::model::values::{Bounds, duration};

pub fn render(event: &Event, about: &About) -> Vec<Line> {
    let line = |tone: Tone, text: &str| {
        Line::new(tone, about.label.map_or_else(|| text.to_owned(), |pool| format!("{pool}: {text}")))
    };
    let one = |tone: Tone, text: String| line(tone, &text).in_clauses();
    match event {
        Event::Connected { context, server, namespace } => {
            one(Tone::Aside, format!("context {context}, server {server}, namespace {namespace}"))
        }
        Event::Finding(Finding { ends_run: true, .. }) => Vec::new(),
        Event::Finding(finding) => {
            vec![line(Tone::Warning, &findings::sentence(finding)), Line::new(Tone::Hint, &finding.hint)]
        }
        Event::Start { machine_set, created, change, revision, bounds, replacing, .. } => {
            let Bounds { desired, floor, ceiling } = bounds;
            let set = if *created { "created" } else { "continuing with" };
            let rolling = format!("{change}, revision {revision}; {set} the set {machine_set}");
            let rolling = match replacing.as_deref() {
                Some([]) => "no machine is left to remove".to_owned(),
                Some(names) => format!("to go: {}", list_some(names.iter(), 5)),
                None => rolling,
            };
            let limits = format!("{desired} desired; floor {floor} available, ceiling {ceiling} machines");
            vec![line(Tone::Plain, &rolling), line(Tone::Plain, &limits)]
        }
        Event::Scale(step) if !about.has_bars() => one(Tone::Plain, format!("scaled {}", steps::describe(step))),
        Event::Scale(_) => Vec::new(),
        Event::Step { message } | Event::Drain { message, .. } | Event::Window { message, .. } => {
            one(Tone::Plain, message.clone())
        }
        Event::Waiting { message, lasted: Some(lasted), .. } => {
            one(Tone::Plain, format!("still waiting after {}: {}", duration::age(*lasted), clauses(message)[0]))
        }
        Event::Waiting { message, counts, lasted: None } => {
            one(Tone::Plain, format!("{}; {message}", counts.describe()))
        }
        Event::Check { command, machines, passed, output, .. } => {
            let check = name_of_command(command);
            let names = list_some(machines.iter(), 5);
            if *passed {
                return one(Tone::Plain, format!("the {check} passed for {names}"));
            }
            let ending = if output.trim().is_empty() { " with no output" } else { ":" };
            let quoted = output.lines().map(|line| Line::new(Tone::Aside, format!("  | {line}")));
            [line(Tone::Warning, &format!("the {check} failed for {names}{ending}"))]
                .into_iter()
                .chain(quoted)
                .collect()
        }
        // Each watch retries by itself, so an outage would fill the log.
        Event::Retry { attempt, .. } if !attempt.is_power_of_two() => Vec::new(),
        Event::Retry { message, attempt, delay_seconds } => {
            one(Tone::Warning, format!("{message}; retry {attempt} in {delay_seconds:.1}s"))
        }
        Event::Warning { message } => one(Tone::Warning, message.clone()),
        Event::Result(report) => result(report, about),
        Event::Summary(all) => summary::render(all, about.console.terminal_width().is_some()),
    }
}

fn result(report: &Report, about: &About) -> Vec<Line> {
    let preview = report.preview.as_ref().filter(|preview| preview.has_steps());
    let mut lines = Vec::new();
    if let Some(pool) = about.label.filter(|_| about.has_several_pools && preview.is_some()) {
        lines.extend([Line::plain(""), Line::new(Tone::Heading, format!("== {pool} =="))]);
    }
    lines.extend(preview.map(preview::render).unwrap_or_default());
    lines.extend(report.forecast.iter().flat_map(forecast::render));
    let message = &report.message;
    // What stops a rollout is told by a part that knows only its cause. Any other result names its pool by itself.
    let is_stop = matches!(report.result, Verdict::Failed | Verdict::RolledBack | Verdict::Interrupted);
    let needs_name = is_stop || about.has_several_pools && report.exit_code != 0;
    let mut text = match about.label {
        Some(pool) if report.state.is_some() && needs_name => format!("{pool}: {message}"),
        _ => message.clone(),
    };
    let touched =
        !matches!(report.result, Verdict::Refused | Verdict::Succeeded | Verdict::Unchanged | Verdict::Skipped);
    if let Some(state) = report.state.filter(|_| touched && report.replicas.is_none()) {
        text = format!("{text}; the pool {} {}", if report.dry_run { "would be" } else { "is" }, state.word());
    }
    if report.dry_run {
        text.push_str(" (dry run)");
    }
    if about.is_simulated && report.exit_code == 0 {
        text.push_str(" (simulated)");
    }
    let tone = match report.exit_code {
        0 if report.result == Verdict::Skipped => Tone::Warning,
        0 => Tone::Good,
        code if code == Exit::Closed.code() => Tone::Warning,
        _ => Tone::Error,
    };
    lines.extend(Line::new(tone, text).in_clauses());
    lines.extend(report.hints.iter().map(|hint| Line::new(Tone::Hint, hint)));
    lines
}
