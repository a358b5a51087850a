//! The results that people read as tables.

mod grid;
pub mod pools;
mod review;
pub mod runs;
mod status;
pub mod summary;

pub use self::grid::diff_lines;
pub use self::status::{history, status};
