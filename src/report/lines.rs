//! The words for each event.

use super::forecast;
use super::output::line::{Line, Tone};
use super::tables::summary;
use super::{findings, preview, steps};
use crate::model::event::{Event, Finding, Report, Verdict};
use crate::model::problem::list_some;
use crate::model::values::bound::Bounds;

#[derive(Clone, Copy)]
pub struct Style {
    pub simulated: bool,
    /// Whether each scaling step gets a line. With bars it does not.
    pub steps: bool,
    /// Whether each preview gets its pool's name above it.
    pub headings: bool,
    pub is_terminal: bool,
}

pub fn render(pool: Option<&str>, event: &Event, style: Style) -> Vec<Line> {
    let about = |tone: Tone, text: &str| {
        Line::new(tone, pool.map_or_else(|| text.to_owned(), |pool| format!("{pool}: {text}")))
    };
    let one = |tone: Tone, text: String| vec![about(tone, &text)];
    match event {
        Event::Connected { context, server, namespace } => {
            one(Tone::Aside, format!("context {context}, server {server}, namespace {namespace}"))
        }
        Event::Finding(Finding { ends_run: true, .. }) => Vec::new(),
        Event::Finding(finding) => {
            vec![about(Tone::Warning, &findings::sentence(finding)), Line::new(Tone::Hint, &finding.hint)]
        }
        Event::Start { machine_set, created, change, revision, bounds, replacing, .. } => {
            let Bounds { desired, floor, ceiling } = bounds;
            let set = if *created { "created" } else { "continuing with" };
            let rolling = format!("{change}, revision {revision}; {set} the set {machine_set}");
            let rolling = match replacing.as_deref() {
                Some([]) => "no machine is left to remove".to_owned(),
                Some(names) => format!("to go: {}", list_some(names.iter().map(String::as_str), 5)),
                None => rolling,
            };
            let limits = format!("{desired} desired; floor {floor} available, ceiling {ceiling} machines");
            vec![about(Tone::Plain, &rolling), about(Tone::Plain, &limits)]
        }
        Event::Scale(step) if style.steps => one(Tone::Plain, format!("scaled {}", steps::describe(step))),
        Event::Scale(_) => Vec::new(),
        Event::Step { message } | Event::Drain { message, .. } => one(Tone::Plain, message.clone()),
        Event::Waiting { message, counts } => one(Tone::Plain, format!("{}; {message}", counts.describe())),
        Event::Check { machines, passed, output } => {
            let names = list_some(machines.iter().map(String::as_str), 5);
            if *passed {
                return one(Tone::Plain, format!("the check passed for {names}"));
            }
            let ending = if output.trim().is_empty() { " with no output" } else { ":" };
            let quoted = output.lines().map(|line| Line::new(Tone::Aside, format!("  | {line}")));
            [about(Tone::Warning, &format!("the check failed for {names}{ending}"))].into_iter().chain(quoted).collect()
        }
        Event::Retry { message, attempt, delay_seconds } => {
            one(Tone::Warning, format!("{message}; retry {attempt} in {delay_seconds:.1}s"))
        }
        Event::Warning { message } => one(Tone::Warning, message.clone()),
        Event::Result(report) => result(pool, report, style),
        Event::Summary(all) => summary::render(all, style.is_terminal),
    }
}

/// Puts the namespace in front, unless the line has a name that begins with it, as Gardener's names do. A hint belongs
/// to the line above it.
pub fn with_namespace(namespace: Option<&str>, line: Line) -> Line {
    let needs_none = line.tone == Tone::Hint || line.text.is_empty();
    let is_missing = |namespace: &&str| !needs_none && !line.text.contains(&format!("/{namespace}-"));
    match namespace.filter(is_missing) {
        Some(namespace) => Line::new(line.tone, format!("[{namespace}] {}", line.text)),
        None => line,
    }
}

fn result(pool: Option<&str>, report: &Report, style: Style) -> Vec<Line> {
    let preview = report.preview.as_ref().filter(|preview| preview.has_steps());
    let mut lines = Vec::new();
    if let Some(pool) = pool.filter(|_| style.headings && preview.is_some()) {
        lines.extend([Line::plain(""), Line::new(Tone::Heading, format!("== {pool} =="))]);
    }
    lines.extend(preview.map(preview::render).unwrap_or_default());
    lines.extend(report.forecast.iter().flat_map(forecast::render));
    let message = &report.message;
    let names_a_pool = message.contains("mcd/") || message.contains("mcs/");
    let mut text = match pool {
        Some(pool) if report.state.is_some() && !names_a_pool => format!("{pool}: {message}"),
        _ => message.clone(),
    };
    let touched = !matches!(report.result, Verdict::Refused | Verdict::Succeeded | Verdict::Unchanged);
    if let Some(state) = report.state.filter(|_| touched && report.replicas.is_none()) {
        text = format!("{text}; the pool {} {}", if report.dry_run { "would be" } else { "is" }, state.word());
    }
    if report.dry_run {
        text.push_str(" (dry run)");
    }
    if style.simulated && report.exit_code == 0 {
        text.push_str(" (simulated)");
    }
    lines.push(Line::new(if report.exit_code == 0 { Tone::Good } else { Tone::Error }, text));
    lines.extend(report.hints.iter().map(|hint| Line::new(Tone::Hint, hint)));
    lines
}
