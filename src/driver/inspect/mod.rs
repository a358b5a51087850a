//! How pools stand, for `get` and `status`.

mod list;
mod notes;
mod status;
mod summary;
pub mod watch;

pub use self::list::list;
pub use self::status::{SetStatus, Status, load_surroundings, open, status};
pub use self::summary::Summary;
