//! `-o name`: the names of the pools that came out well.

use super::sink::{About, Mode, Sink};
use crate::model::event::{Event, Verdict};
use crate::report::output::line::Line;

pub struct Names;

impl Sink for Names {
    fn hear(&self, event: &Event, about: &About) {
        if let (Mode::Names, Some(pool), Event::Result(report)) = (about.mode, about.pool, event)
            && report.exit_code == 0
            && report.result != Verdict::Skipped
        {
            about.console.out(&Line::plain(pool.qualified()));
        }
    }
}
