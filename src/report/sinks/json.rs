//! `-o json`: one object a line.

use serde_json::json;

use super::sink::{About, Mode, Sink};
use crate::model::event::Event;
use crate::report::output::console::Stream;

pub struct Json;

impl Sink for Json {
    fn hear(&self, event: &Event, about: &About) {
        if about.mode != Mode::Json || !about.admits(event, Stream::Out) {
            return;
        }
        let mut object = json!(event);
        object["time"] = json!(about.time.with_millis());
        object["pool"] = json!(about.label);
        if let Some(namespace) = about.namespace {
            object["namespace"] = json!(namespace);
        }
        if about.is_simulated {
            object["simulated"] = json!(true);
        }
        about.console.json_line(object);
    }
}
