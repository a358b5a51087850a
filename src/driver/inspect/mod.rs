//! How pools stand, for `get` and `status`.

mod notes;
mod review;
pub mod rows;
mod runs;
pub mod selection;
mod status;
mod summary;
pub mod watch;
mod windows;

pub use self::review::{CanaryPod, Review};
pub use self::runs::{RunSummary, StopSummary, runs_of_all};
pub use self::status::{SetStatus, Status};
pub use self::summary::{Summary, add_last_runs};
