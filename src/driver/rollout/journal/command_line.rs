//! Spells what was asked as a command line.
//!
//! It is made from the goal and not from the process's arguments, so it has no connection flag and no `--check` command.

use std::time::Duration;

use heck::ToKebabCase;
use serde_json::{Value, json};

use crate::model::stored::record::{Criteria, Options};
use crate::model::values::duration;
use crate::model::values::text::quoted;
use crate::plan::gates;
use crate::plan::goal::{Goal, Intent, Selection};

pub fn of(goal: &Goal) -> String {
    let switches = [
        switch("skip-check", goal.skip_check),
        switch("skip-while", goal.skip_while),
        switch("take-over", goal.take_over),
        switch("skip-busy", goal.skips_busy),
        switch("allow-managed", goal.allow_managed),
    ];
    let flags = flags(&goal.options).into_iter().chain(switches).flatten();
    [of_intent(&goal.intent)].into_iter().chain(flags).collect::<Vec<_>>().join(" ")
}

/// The command with what says its target, and none of its options.
pub fn of_intent(intent: &Intent) -> String {
    let (name, flag) = match intent {
        Intent::Class(class) => ("rolling-update", valued("class", Some(class))),
        Intent::Manifest(_) => ("rolling-update", valued("filename", Some("..."))),
        Intent::Restart(None) => ("rolling-update", switch("restart", true)),
        Intent::Restart(id) => ("rolling-update", valued("restart", id.as_ref())),
        Intent::Abort => ("rolling-update", switch("rollback", true)),
        Intent::Rollback(revision) => ("rollback", valued("to-revision", *revision)),
        Intent::Resume { revision, approval } => {
            ("resume", valued("revision", *revision).or(valued("approval", approval.as_ref())))
        }
        Intent::Pause { stale } => ("pause", switch("stale", *stale)),
        Intent::Release { finish } => ("release", switch("finish", *finish)),
        Intent::Scale(resize) => ("scale", valued("replicas", Some(resize.replicas))),
        Intent::Replace(selection) => ("replace", selected(selection)),
        Intent::Guard { once } => ("guard", switch("once", *once)),
    };
    flag.map_or_else(|| name.to_owned(), |flag| format!("{name} {flag}"))
}

fn selected(selection: &Selection) -> Option<String> {
    let words = match selection {
        Selection::Named { typed, .. } => typed.clone(),
        Selection::Matching(Criteria { older_than, created_before, unhealthy, node_selector, limit }) => {
            let flags = [
                span("older-than", *older_than),
                valued("created-before", *created_before),
                switch("unhealthy", *unhealthy),
                valued("node-selector", node_selector.as_ref()),
                valued("limit", *limit),
            ];
            flags.into_iter().flatten().collect()
        }
    };
    (!words.is_empty()).then(|| words.join(" "))
}

/// A flag is stored under its own name, with `Ms` behind it if it is a duration.
fn flags(options: &Options) -> Vec<Option<String>> {
    // Unlike JSON's, this mapping keeps the order in which the flags are declared.
    let stored: serde_yaml::Mapping =
        serde_yaml::to_value(options).and_then(serde_yaml::from_value).unwrap_or_default();
    let spell = |(key, value): (&serde_yaml::Value, &serde_yaml::Value)| {
        let key = key.as_str()?;
        let name = key.trim_end_matches("Ms").to_kebab_case();
        match json!(value) {
            _ if key.ends_with("Ms") => span(&name, value.as_u64().map(Duration::from_millis)),
            _ if gates::commands(options).any(|flag| flag == name) => valued(&name, Some("...")),
            Value::Bool(is_on) => Some(format!("--{}{name}", if is_on { "" } else { "no-" })),
            Value::String(text) => valued(&name, Some(text)),
            Value::Array(values) => {
                Some(values.iter().filter_map(|value| valued(&name, value.as_str())).collect::<Vec<_>>().join(" "))
            }
            number => valued(&name, Some(number)),
        }
    };
    stored.iter().map(spell).collect()
}

fn switch(name: &str, is_given: bool) -> Option<String> {
    is_given.then(|| format!("--{name}"))
}

fn valued(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    Some(format!("--{name}={}", quoted(&value?.to_string())))
}

fn span(name: &str, value: Option<Duration>) -> Option<String> {
    valued(name, value.map(duration::brief))
}
