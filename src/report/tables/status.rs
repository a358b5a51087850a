//! The results of `status` and `history`, for people.

use super::grid::{field, or_none, state, table};
use super::{review, runs};
use crate::driver::inspect::{SetStatus, Status};
use crate::model::pool::{PoolId, State};
use crate::model::stored::history::Revision;
use crate::model::values::{Time, duration};
use crate::report::forecast;
use crate::report::names::{Cut, fitted};
use crate::report::output::line::Line;

/// `terminal` is the width of the terminal, if the lines go to one.
pub fn status(status: &Status, terminal: Option<usize>, now: Time) -> Vec<Line> {
    let pool = &status.summary;

    let driver = match (pool.state, pool.driver.as_deref()) {
        (State::Paused, _) => "; the controller follows its replicas and replaces nothing".to_owned(),
        (State::Released, _) => "; the controller drives it".to_owned(),
        (State::Held, driver) => driver.map(|holder| format!("; driven by mcmctl ({holder})")).unwrap_or_default(),
    };
    let mut lines = Vec::from_iter(review::alarm(&status.review));
    lines.extend([
        field("Pool:", &format!("{} in {}", pool.pool, pool.namespace)),
        field("State:", &format!("{}{driver}", state(pool))),
        field("Target:", &format!("class {}, revision {}", pool.class, pool.revision)),
        field("Machines:", &pool.counts.describe()),
        field("Bounds:", &format!("floor {}, ceiling {}", or_none(pool.floor), or_none(pool.ceiling))),
    ]);
    lines.extend(pool.window.iter().flat_map(|window| {
        let specs =
            window.windows.iter().cloned().chain(window.blackouts.iter().map(|blackout| format!("not {blackout}")));
        let countdown =
            window.opens_at.map(|opens| format!(" (in {})", duration::age(opens.since(now)))).unwrap_or_default();
        [field("Window:", &format!("{}{countdown}", window.message))]
            .into_iter()
            .chain(specs.map(|spec| field("", &spec)))
    }));
    lines.extend(pool.lock.as_ref().map(|lock| field("Lock:", &lock.to_string())));
    lines.extend(pool.managed_by.map(|manager| field("Managed:", &format!("by {manager}"))));
    lines.extend(pool.guard.as_ref().and_then(|guard| guard.holder.as_ref()).map(|holder| field("Guard:", holder)));
    for set in &status.sets {
        for machine in set.machines.iter().filter(|machine| machine.named) {
            let (name, phase, node) = (&machine.name, &machine.phase, or_none(machine.node.as_ref()));
            let age = duration::age(now.since(machine.created));
            lines.push(field("Machine:", &format!("{name} is {phase}, {age} old, class {}, Node {node}", set.class)));
        }
    }
    lines.extend(review::render(&status.review, now));
    let last_run = pool.last_run.as_ref().filter(|_| status.review.change.is_none());
    lines.extend(last_run.map(|run| field("Last run:", &runs::in_brief(run, now))));
    lines.extend(status.stopped.iter().map(|stop| runs::stop(stop, now)).map(|(name, text)| field(name, &text)));
    lines.extend(status.waiting_for.iter().map(|cause| field("Waiting:", &cause.message)));
    lines.extend(status.notes.iter().map(|note| field("Note:", note)));
    lines.push(Line::plain(""));
    lines.extend(fitted(terminal, |cut| {
        table(&["NAME", "STATUS", "AGE", "NODE"], status.sets.iter().flat_map(|set| tree(&pool.id, set, cut, now)))
    }));
    let forecast: Vec<Line> = status.forecast.iter().flat_map(forecast::render).collect();
    if !forecast.is_empty() {
        lines.push(Line::plain(""));
        lines.extend(forecast);
    }
    lines
}

fn tree(pool: &PoolId, set: &SetStatus, cut: Cut, now: Time) -> Vec<Vec<String>> {
    let revision = set.revision.map(|revision| format!(", revision {revision}")).unwrap_or_default();
    let role = format!("{}{}", if set.target { "target" } else { "old" }, if set.frozen { ", frozen" } else { "" });
    let head = vec![
        format!("{} ({}{revision})", cut.apply(pool, &set.name), cut.apply_to_class(pool, &set.class)),
        format!("{role}, {} desired", set.replicas),
        String::new(),
        String::new(),
    ];
    let machines = set.machines.iter().enumerate().map(|(index, machine)| {
        let branch = if index + 1 == set.machines.len() { "└─" } else { "├─" };
        let age = duration::age(now.since(machine.created));
        let words =
            [machine.phase.as_str()].into_iter().chain(machine.drain).chain(machine.node_conditions.iter().copied());
        let state = words.collect::<Vec<_>>().join(", ");
        let node = machine.node.as_ref().map(|node| cut.apply(pool, node));
        vec![format!("{branch} {}", cut.apply(pool, &machine.name)), state, age, or_none(node)]
    });
    [head].into_iter().chain(machines).collect()
}

pub fn history(
    pool: &PoolId,
    revisions: &[Revision],
    current: Option<u64>,
    terminal: Option<usize>,
    now: Time,
) -> Vec<Line> {
    let row = |entry: &Revision, cut: Cut| {
        vec![
            entry.revision.to_string(),
            cut.apply(pool, &entry.machine_set),
            cut.apply_to_class(pool, entry.template.class()),
            duration::age(now.since(entry.created)),
            if Some(entry.revision) == current { "*" } else { "" }.to_owned(),
            or_none(entry.change_cause.as_ref()),
        ]
    };
    let header = ["REVISION", "SET", "CLASS", "AGE", "CURRENT", "CHANGE-CAUSE"];
    fitted(terminal, |cut| table(&header, revisions.iter().map(|entry| row(entry, cut))))
}
