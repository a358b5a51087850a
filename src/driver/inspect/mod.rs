//! How pools stand, for `get` and `status`.

mod notes;
pub mod rows;
mod status;
mod summary;
pub mod watch;

pub use self::status::{SetStatus, Status, load_surroundings, open, status};
pub use self::summary::Summary;
