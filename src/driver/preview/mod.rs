//! `--dry-run`: loads the live pool into the sandbox, and runs the real planner on it.

mod drains;
mod gauge;
mod previews;

pub use self::previews::Previews;
