//! The formats of `-o`, and printing a result in one of them.

use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;

use crate::report::{Line, Ui};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

/// Prints a result as one document, or as lines for people.
pub fn print(ui: &Ui, output: Option<Format>, document: &impl Serialize, lines: impl FnOnce() -> Vec<Line>) {
    match output {
        Some(Format::Json) => ui.console.json_indented(json!(document)),
        Some(Format::Yaml) => ui.console.yaml(json!(document)),
        _ => lines().iter().for_each(|line| ui.console.out(line)),
    }
}
