//! The rows of `get`: how each pool stands, and whether it needs someone.

mod follow;
mod health;
mod list;
mod packed;
mod row;
mod waits;

pub use self::follow::Follower;
pub use self::list::list;
pub use self::row::{Query, Row};
