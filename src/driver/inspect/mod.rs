//! How pools stand, for `get` and `status`.

mod notes;
pub mod rows;
pub mod selection;
mod status;
mod summary;
pub mod watch;

pub use self::status::{SetStatus, Status};
pub use self::summary::Summary;
