//! How pools stand, for `get` and `status`.

mod notes;
pub mod rows;
mod runs;
pub mod selection;
mod status;
mod summary;
pub mod watch;

pub use self::runs::{RunSummary, StopSummary, runs};
pub use self::status::{SetStatus, Status};
pub use self::summary::Summary;
