//! `--dry-run`: loads the live pool into the sandbox, and runs the real planner on it.

mod drains;
mod gauge;
mod placement;
mod previews;
mod sample;
mod windows;
mod workloads;

pub use self::previews::Previews;
