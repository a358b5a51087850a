//! Spells what was asked as a command line.
//!
//! It is made from the goal and not from the process's arguments, so it has no connection flag and no `--check` command.

use std::time::Duration;

use clap::ValueEnum;

use crate::model::stored::record::Criteria;
use crate::model::stored::record::Options;
use crate::model::values::duration;
use crate::plan::goal::{Goal, Intent, Selection};

pub fn of(goal: &Goal) -> String {
    let switches = [
        switch("skip-check", goal.skip_check),
        switch("take-over", goal.take_over),
        switch("allow-managed", goal.allow_managed),
    ];
    let flags = flags(&goal.options).into_iter().chain(switches).flatten();
    [command(&goal.intent)].into_iter().chain(flags).collect::<Vec<_>>().join(" ")
}

fn command(intent: &Intent) -> String {
    let (name, flag) = match intent {
        Intent::Class(class) => ("rolling-update", valued("class", Some(class))),
        Intent::Manifest(_) => ("rolling-update", valued("filename", Some("..."))),
        Intent::Restart(None) => ("rolling-update", switch("restart", true)),
        Intent::Restart(id) => ("rolling-update", valued("restart", id.as_ref())),
        Intent::Abort => ("rolling-update", switch("rollback", true)),
        Intent::Rollback(revision) => ("rollback", valued("to-revision", *revision)),
        Intent::Resume { revision, .. } => ("resume", valued("revision", *revision)),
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
        Selection::Named(names) => names.clone(),
        Selection::Matching(Criteria { older_than, unhealthy }) => {
            [span("older-than", *older_than), switch("unhealthy", *unhealthy)].into_iter().flatten().collect()
        }
    };
    (!words.is_empty()).then(|| words.join(" "))
}

fn flags(options: &Options) -> Vec<Option<String>> {
    vec![
        valued("max-surge", options.max_surge),
        valued("max-unavailable", options.max_unavailable),
        span("min-ready", options.min_ready),
        span("update-period", options.update_period),
        span("timeout", options.timeout),
        span("deadline", options.deadline),
        choice("replace-when", options.replace_when),
        choice("cleanup", options.cleanup),
        valued("canary", options.canary),
        span("soak", options.soak),
        valued("check", options.check.then_some("...")),
        span("check-timeout", options.check_timeout),
        switch("stop-after-canary", options.stop_after_canary),
        choice("on-failure", options.on_failure),
        choice("park", options.park),
        switch("drain", options.drain == Some(true)),
        switch("no-drain", options.drain == Some(false)),
        span("drain-timeout", options.drain_timeout),
        span("keep-drained", options.keep_drained),
        switch("allow-unfenced", options.allow_unfenced),
    ]
}

fn switch(name: &str, is_given: bool) -> Option<String> {
    is_given.then(|| format!("--{name}"))
}

fn valued(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    Some(format!("--{name}={}", value?))
}

fn span(name: &str, value: Option<Duration>) -> Option<String> {
    valued(name, value.map(duration::brief))
}

fn choice(name: &str, value: Option<impl ValueEnum>) -> Option<String> {
    valued(name, Some(value?.to_possible_value()?.get_name()))
}
