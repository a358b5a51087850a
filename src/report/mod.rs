//! Turns events into bars, plain lines or JSON, and results into tables.
//!
//! Everything that is printed passes through [`Console`], which makes cluster text inert and never waits for a reader.

pub mod bar_labels;
mod findings;
mod forecast;
mod heartbeat;
mod lines;
mod names;
pub mod output;
mod preview;
mod sinks;
mod steps;
pub mod tables;
mod ui;

pub use self::output::console::{Console, Stream};
pub use self::output::invocation::Invocation;
pub use self::output::line::{Line, Tone};
pub use self::output::log::show_decisions;
pub use self::sinks::sink::Mode;
pub use self::ui::Ui;
