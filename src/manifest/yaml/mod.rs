//! YAML as kubectl reads it, in and out. No other module touches a YAML library.

mod lines;
mod node;
mod read;
mod write;

pub use self::lines::Lines;
pub use self::read::{Document, Error, parse};
pub use self::write::{diff, print};
