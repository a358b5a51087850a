//! How text reaches standard output and standard error.

pub mod console;
pub mod invocation;
pub mod line;
pub mod log;
pub mod outlet;
pub mod screen;
mod stamps;
