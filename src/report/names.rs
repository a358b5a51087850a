//! Shorter names for a terminal. Gardener begins the name of a pool with its namespace, and the names of its class, its
//! sets and its machines with the pool's.

use super::output::line::Line;
use crate::model::pool::PoolId;

/// What to leave out of the front of a name.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    Nothing,
    /// Commands take what is left of the name of a pool or a machine.
    Namespace,
    /// An ellipsis stands for it.
    Pool,
}

impl Cut {
    pub fn apply(self, pool: &PoolId, name: &str) -> String {
        let after = |prefix: &str| name.strip_prefix(prefix)?.strip_prefix('-').filter(|rest| !rest.is_empty());
        match (self, after(&pool.name), after(&pool.place.namespace)) {
            (Self::Pool, Some(rest), _) => format!("…-{rest}"),
            (Self::Pool | Self::Namespace, _, Some(rest)) => rest.to_owned(),
            _ => name.to_owned(),
        }
    }

    /// No command takes a class's name in part, so an ellipsis always shows that it was cut.
    pub fn apply_to_class(self, pool: &PoolId, class: &str) -> String {
        let short = if self == Self::Nothing { class.to_owned() } else { Self::Pool.apply(pool, class) };
        if short == class || short.starts_with('…') { short } else { format!("…-{short}") }
    }
}

/// The table with the least cut that fits the terminal. Whole names can be copied for kubectl, and a pipe gets those.
pub fn fitted(terminal: Option<usize>, table: impl Fn(Cut) -> Vec<Line>) -> Vec<Line> {
    let fits = |lines: &Vec<Line>| {
        terminal.is_none_or(|width| lines.iter().all(|line| console::measure_text_width(&line.text) <= width))
    };
    [Cut::Nothing, Cut::Namespace].into_iter().map(&table).find(fits).unwrap_or_else(|| table(Cut::Pool))
}
