//! What the tables have in common.

use crate::driver::inspect::Summary;
use crate::model::pool::State;
use crate::model::values::text::inert;
use crate::model::values::{Time, duration};
use crate::report::output::line::{Line, Tone};

/// Columns three spaces apart, as kubectl prints them.
pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<Line> {
    let header = header.iter().map(|name| (*name).to_owned()).collect();
    let rows: Vec<Vec<String>> =
        [header].into_iter().chain(rows).map(|row| row.iter().map(|cell| inert(cell)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        Line::plain(cells.collect::<Vec<_>>().join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn diff_lines(diff: &str) -> Vec<Line> {
    let tone = |line: &str| match line.chars().next() {
        Some('+') => Tone::Added,
        Some('-') => Tone::Removed,
        _ => Tone::Plain,
    };
    diff.lines().map(|line| Line::new(tone(line), line)).collect()
}

pub(super) fn or_none(value: Option<impl ToString>) -> String {
    value.map_or("<none>".to_owned(), |value| value.to_string())
}

pub(super) fn state(summary: &Summary) -> &'static str {
    match summary.state {
        State::Held if summary.abandoned => "held (abandoned)",
        State::Held if summary.held_on_purpose => "held (on purpose)",
        State::Released if summary.is_unpaused => "released (stopped)",
        State::Released if summary.has_dead_guard() => "released (guard is dead)",
        State::Released if summary.rolling => "released (rolling)",
        State::Released if summary.guard.is_some() => "released (guarded)",
        state => state.word(),
    }
}

/// One line of `status`. A line with no name continues the one above.
pub(super) fn field(name: &str, value: &str) -> Line {
    Line::plain(format!("{name:<10}{value}"))
}

/// Such as `at 2026-01-01T02:00:00Z (5m ago)`.
pub(super) fn when(time: Time, now: Time) -> String {
    format!("at {time} ({} ago)", duration::age(now.since(time)))
}
