//! The table of `get`. Under `--watch` it grows, a few rows at a time.

use std::collections::BTreeSet;

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::grid::{or_none, state};
use crate::driver::inspect::rows::Row;
use crate::model::pool::PoolId;
use crate::model::values::text::inert;
use crate::model::values::{Time, duration};
use crate::report::names::Cut;
use crate::report::output::line::Line;

/// Scripts count columns, so a new one goes at the end.
const COLUMNS: [&str; 17] = [
    "NAMESPACE",
    "NAME",
    "CLASS",
    "DESIRED",
    "UPDATED",
    "AVAILABLE",
    "REVISION",
    "STATE",
    "AGE",
    "FLOOR",
    "CEILING",
    "MANAGED-BY",
    "DRIVER",
    "REASON",
    "FOR",
    "UNHEALTHY",
    "OLDEST",
];
const ONLY_WIDE: [&str; 4] = ["FLOOR", "CEILING", "MANAGED-BY", "DRIVER"];
/// The columns that are left out rather than let a row wrap on a terminal, the first soonest.
const DISPENSABLE: [&str; 10] =
    ["AGE", "OLDEST", "REVISION", "CLASS", "STATE", "DESIRED", "UPDATED", "AVAILABLE", "UNHEALTHY", "FOR"];
const GAP: usize = 3;
const NARROW_GAP: usize = 2;
/// A table that grows leaves room for these, so that the usual rows stay in line.
const ROOM: [(&str, usize); 3] = [("STATE", 18), ("REASON", 11), ("FOR", 6)];

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub namespaces: bool,
    pub wide: bool,
    /// Whether more rows will follow.
    pub grows: bool,

    /// The width of the terminal, if the table goes to one.
    pub terminal: Option<usize>,
}

pub struct PoolTable {
    layout: Layout,
    /// The places in [`COLUMNS`] of those that are shown.
    shown: Vec<usize>,
    widths: [usize; COLUMNS.len()],
    gap: usize,
    has_header: bool,
    pools: BTreeSet<PoolId>,
}

impl PoolTable {
    pub fn new(layout: Layout) -> Self {
        let is_shown = |column: &usize| match COLUMNS[*column] {
            "NAMESPACE" => layout.namespaces,
            name => layout.wide || !ONLY_WIDE.contains(&name),
        };
        let least_width = |name: &str| {
            let room = ROOM.iter().find(|(column, _)| layout.grows && *column == name);
            room.map_or(name.len(), |(_, width)| *width)
        };
        let shown = (0..COLUMNS.len()).filter(is_shown).collect();
        Self { layout, shown, widths: COLUMNS.map(least_width), gap: GAP, has_header: false, pools: BTreeSet::new() }
    }

    /// The lines of these rows, under the header if they are the first.
    pub fn add(&mut self, rows: &[Row], now: Time) -> Vec<Line> {
        self.pools.extend(rows.iter().map(|row| row.summary.id.clone()));
        let mut cells: Vec<_> = rows.iter().map(|row| self.cells(row, now)).collect();
        for row in &cells {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = measure_text_width(cell).max(*width);
            }
        }
        if !self.has_header && !rows.is_empty() {
            self.has_header = true;
            self.fit_terminal();
            cells.insert(0, COLUMNS.map(str::to_owned));
        }
        for deleted in rows.iter().filter(|row| row.deleted) {
            self.pools.remove(&deleted.summary.id);
        }
        cells.iter().map(|row| self.line(row)).collect()
    }

    fn fit_terminal(&mut self) {
        let Some(limit) = self.layout.terminal else { return };
        let fits = |table: &Self| {
            table.shown.iter().map(|column| table.widths[*column] + table.gap).sum::<usize>() - table.gap <= limit
        };
        if !fits(self) {
            self.gap = NARROW_GAP;
        }
        for name in DISPENSABLE {
            if !self.layout.wide && !fits(self) {
                self.shown.retain(|column| COLUMNS[*column] != name);
            }
        }
    }

    fn line(&self, cells: &[String]) -> Line {
        let padded = |&column: &usize| pad_str(&cells[column], self.widths[column], Alignment::Left, None);
        let whole = self.shown.iter().map(padded).collect::<Vec<_>>().join(&" ".repeat(self.gap));
        let limit = self.layout.terminal.filter(|_| !self.layout.wide).unwrap_or(usize::MAX);
        Line::plain(truncate_str(whole.trim_end(), limit, "…"))
    }

    fn cells(&self, row: &Row, now: Time) -> [String; COLUMNS.len()] {
        let (pool, id) = (&row.summary, &row.summary.id);
        let cut = if self.layout.terminal.is_some() { Cut::Namespace } else { Cut::Nothing };
        let short_id = id.renamed(if cut == Cut::Nothing { &id.name } else { id.short_name() });
        let age = |time: Time| duration::age(now.since(time));
        let cells = [
            pool.namespace.clone(),
            // A command would take the short name for the pool that really has it.
            if self.pools.contains(&short_id) { id } else { &short_id }.to_string(),
            cut.apply_to_class(id, &pool.class),
            pool.counts.desired.to_string(),
            pool.counts.updated.to_string(),
            pool.counts.available.to_string(),
            pool.revision.to_string(),
            if row.deleted { "deleted" } else { state(pool) }.to_owned(),
            age(pool.created),
            or_none(pool.floor),
            or_none(pool.ceiling),
            or_none(pool.managed_by),
            or_none(pool.driver.as_ref()),
            if row.deleted { "deleted".to_owned() } else { or_none(row.health.reason.map(|reason| reason.word())) },
            or_none(row.health.since.filter(|_| !row.deleted).map(age)),
            row.unhealthy.to_string(),
            or_none(row.oldest_machine.as_ref().map(|oldest| age(oldest.created))),
        ];
        cells.map(|cell| inert(&cell))
    }
}
