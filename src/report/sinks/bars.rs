//! The live display on a terminal.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use console::{Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::bar_labels::{labels, shorten_names};
use crate::driver::session::Progress;
use crate::model::event::Event;
use crate::model::pool::id::PoolId;
use crate::model::values::duration;
use crate::model::values::text::inert;

/// Each row's name and colour.
const ROWS: [(&str, &str); 4] = [("new", "green"), ("booting", "yellow"), ("old", "blue"), ("draining", "magenta")];
const SPINNER: &str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ";

pub struct Bars {
    display: MultiProgress,
    /// One bar a pool, in place of a block.
    compact: Cell<bool>,
    pools: RefCell<BTreeMap<PoolId, Vec<ProgressBar>>>,
}

fn styled(template: &str) -> ProgressStyle {
    // Without colours the empty part of a bar has to differ in shape.
    let cells = if console::colors_enabled() { "━╸━" } else { "━╸·" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    style.progress_chars(cells).tick_chars(SPINNER)
}

impl Bars {
    pub fn new(display: MultiProgress) -> Self {
        Self { display, compact: Cell::new(false), pools: RefCell::default() }
    }

    pub fn set_compact(&self, compact: bool) {
        self.compact.set(compact);
    }

    pub fn event(&self, pool: &PoolId, event: &Event) {
        if matches!(event, Event::Result(_)) {
            self.remove(self.pools.borrow_mut().remove(pool).unwrap_or_default());
        }
    }

    pub fn clear(&self) {
        self.remove(self.pools.take().into_values().flatten().collect());
    }

    fn remove(&self, bars: Vec<ProgressBar>) {
        for bar in bars {
            bar.finish_and_clear();
            self.display.remove(&bar);
        }
    }

    fn create(&self) -> Vec<ProgressBar> {
        let columns = usize::from(Term::stderr().size().1);
        let templates = if self.compact.get() {
            let width = (columns / 8).clamp(4, 20);
            vec![format!("{{spinner:.cyan}} {{prefix:.bold}} {{bar:{width}.green/238}} {{wide_msg}}")]
        } else {
            let width = columns.saturating_sub(24).clamp(4, 40);
            let rows = ROWS.map(|(name, colour)| format!("  {name:<9}{{bar:{width}.{colour}/238}} {{wide_msg}}"));
            let (head, foot) = ("{prefix:.bold} {wide_msg}".to_owned(), "{spinner:.cyan} {wide_msg}".to_owned());
            [" ".to_owned(), head].into_iter().chain(rows).chain([foot, "  {wide_msg}".to_owned()]).collect()
        };
        templates.iter().map(|template| self.display.add(ProgressBar::new(1).with_style(styled(template)))).collect()
    }

    /// Gives a pool its bars. Its name may be the longest, or resemble another, so every pool is labelled anew.
    fn add(&self, pool: &PoolId, spans_namespaces: bool) {
        let mut pools = self.pools.borrow_mut();
        pools.insert(pool.clone(), self.create());
        let room = usize::from(Term::stderr().size().1) * 2 / 5;
        let labels = labels(&pools.keys().collect::<Vec<_>>(), spans_namespaces, room);
        for (bars, label) in pools.values().zip(labels) {
            bars.iter().for_each(|bar| bar.set_prefix(label.clone()));
        }
    }

    pub fn progress(&self, pool: &PoolId, progress: &Progress, spans_namespaces: bool) {
        if !self.pools.borrow().contains_key(pool) {
            self.add(pool, spans_namespaces);
        }
        let bars = &self.pools.borrow()[pool];
        let shown = |text: &str| inert(&shorten_names(pool, text));
        let Progress { counts, bounds, .. } = progress;
        let awaited = style(shown(&progress.awaited));
        let awaited = if progress.trouble.is_some() { awaited.yellow() } else { awaited.dim() };
        let left = progress.time_left.map(|left| format!(" · about {} left", duration::age(left))).unwrap_or_default();
        let updated = format!("{}/{}", counts.updated, counts.desired);
        let fill = |bar: &ProgressBar, count: u32, message: String| {
            bar.set_message(message);
            bar.update(|state| {
                state.set_len(counts.desired.max(count).max(1).into());
                state.set_pos(count.into());
            });
        };
        match bars.as_slice() {
            [only] => fill(only, counts.updated, format!("{updated}{left} · {awaited}")),
            [gap, head, new, booting, old, draining, foot, drain] => {
                gap.tick();
                let limits = style(format!("(floor {}, ceiling {})", bounds.floor, bounds.ceiling)).dim();
                head.set_message(format!("· {} available {limits}{left}", counts.available));
                fill(new, counts.updated, updated);
                let still_serving = counts.old - counts.evicting - counts.kept;
                let kept =
                    if counts.kept == 0 { String::new() } else { format!(" · {} drained and kept", counts.kept) };
                let going = counts.draining + counts.evicting;
                fill(booting, counts.booting, counts.booting.to_string());
                fill(old, still_serving, format!("{still_serving}{kept}"));
                fill(draining, going, going.to_string());
                fill(foot, 0, awaited.to_string());
                fill(drain, 0, style(shown(progress.drain.as_deref().unwrap_or_default())).dim().to_string());
            }
            _ => {}
        }
    }
}
