//! The live display on a terminal.

use std::cell::RefCell;
use std::collections::BTreeMap;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};

use super::sink::{About, Sink};
use crate::driver::reporter::Progress;
use crate::model::event::Event;
use crate::model::pool::PoolId;
use crate::model::values::duration;
use crate::model::values::text::inert;
use crate::report::bar_labels::{labels, shorten_names};
use crate::report::output::console::Stream;

/// Each row's name and colour.
const ROWS: [(&str, &str); 4] = [("new", "green"), ("booting", "yellow"), ("old", "blue"), ("draining", "magenta")];
const SPINNER: &str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ";

/// The bars are not redrawn while the terminal has this much left to show.
const STALLED_TERMINAL_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct Bars {
    pools: RefCell<BTreeMap<PoolId, Vec<ProgressBar>>>,
}

fn styled(template: &str) -> ProgressStyle {
    // Without colours the empty part of a bar has to differ in shape.
    let cells = if console::colors_enabled() { "━╸━" } else { "━╸·" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    style.progress_chars(cells).tick_chars(SPINNER)
}

impl Sink for Bars {
    /// A pool's result ends its bars, and an error that is about no pool ends them all.
    fn hear(&self, event: &Event, about: &About) {
        let (Event::Result(_), Some(display)) = (event, about.console.live()) else { return };
        let has_ended = |pool: &PoolId, _: &mut _| about.pool.map_or(about.namespace.is_none(), |ended| ended == pool);
        for bar in self.pools.borrow_mut().extract_if(.., has_ended).flat_map(|(_, bars)| bars) {
            bar.finish_and_clear();
            display.remove(&bar);
        }
    }

    fn hear_progress(&self, pool: &PoolId, progress: &Progress, about: &About) {
        if about.has_bars() && about.console.backlog_bytes(Stream::Err) < STALLED_TERMINAL_BYTES {
            self.draw(pool, progress, about);
        }
    }
}

impl Bars {
    /// With several pools, each gets one bar in place of a block.
    fn create(about: &About) -> Vec<ProgressBar> {
        let columns = usize::from(Term::stderr().size().1);
        let templates = if about.has_several_pools {
            let width = (columns / 8).clamp(4, 20);
            vec![format!("{{spinner:.cyan}} {{prefix:.bold}} {{bar:{width}.green/238}} {{wide_msg}}")]
        } else {
            let width = columns.saturating_sub(24).clamp(4, 40);
            let rows = ROWS.map(|(name, colour)| format!("  {name:<9}{{bar:{width}.{colour}/238}} {{wide_msg}}"));
            let (head, foot) = ("{prefix:.bold} {wide_msg}".to_owned(), "{spinner:.cyan} {wide_msg}".to_owned());
            [" ".to_owned(), head].into_iter().chain(rows).chain([foot, "  {wide_msg}".to_owned()]).collect()
        };
        let add = |template: &String| Some(about.console.live()?.add(ProgressBar::new(1).with_style(styled(template))));
        templates.iter().filter_map(add).collect()
    }

    /// Gives a pool its bars. Its name may be the longest, or resemble another, so every pool is labelled anew.
    fn add(&self, pool: &PoolId, about: &About) {
        let mut pools = self.pools.borrow_mut();
        pools.insert(pool.clone(), Self::create(about));
        let room = usize::from(Term::stderr().size().1) * 2 / 5;
        let labels = labels(&pools.keys().collect::<Vec<_>>(), about.console.spans_namespaces(), room);
        for (bars, label) in pools.values().zip(labels) {
            bars.iter().for_each(|bar| bar.set_prefix(label.clone()));
        }
    }

    fn draw(&self, pool: &PoolId, progress: &Progress, about: &About) {
        if !self.pools.borrow().contains_key(pool) {
            self.add(pool, about);
        }
        let bars = &self.pools.borrow()[pool];
        let shown = |text: &str| inert(&shorten_names(pool, text));
        let Progress { counts, bounds, .. } = progress;
        let awaited = style(shown(&progress.awaited));
        let awaited = if progress.is_trouble { awaited.yellow() } else { awaited.dim() };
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
