//! Where events go. `docs/architecture.md` shows how to add a sink.

mod bars;
mod json;
mod names;
pub mod sink;
mod text;

use self::sink::Sink;

/// Each hears every event, in this order, and knows itself whether the command has asked for it.
pub fn all() -> Vec<Box<dyn Sink>> {
    vec![Box::new(json::Json), Box::new(names::Names), Box::new(bars::Bars::default()), Box::new(text::Text)]
}
