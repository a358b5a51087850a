//! The flags that every command takes: which cluster, and what output.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use clap_complete::ArgValueCandidates;

use super::complete;
use crate::model::duration;
use crate::model::pool::parse_name;

#[derive(Args, Default)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Global {
    /// The kubeconfig file, in place of KUBECONFIG and ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME", add = ArgValueCandidates::new(complete::contexts))]
    pub context: Option<String>,
    /// The namespace of the pools, in place of the context's
    #[arg(short, long, global = true, value_name = "NAME", value_parser = parse_name)]
    #[arg(add = ArgValueCandidates::new(complete::namespaces))]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; may repeat
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// The time allowed for one request; 0 is no limit [default: 20s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = request_timeout)]
    pub request_timeout: Option<Duration>,
    /// The kubeconfig of the cluster that the Nodes are in, if that is another one
    #[arg(long, global = true, value_name = "FILE")]
    pub target_kubeconfig: Option<PathBuf>,
    /// The context of the cluster that the Nodes are in
    #[arg(long, global = true, value_name = "NAME", add = ArgValueCandidates::new(complete::contexts))]
    pub target_context: Option<String>,
    /// The output format
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Log each request to standard error
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Use a simulated cluster: the built-in fleet, or the objects of a `kubectl get -o yaml` dump
    #[arg(long, global = true, value_name = "FILE", require_equals = true)]
    pub sandbox: Option<Option<PathBuf>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

/// Like kubectl, takes a bare number as seconds.
fn request_timeout(text: &str) -> Result<Duration, String> {
    text.parse::<u32>().map_or_else(|_| duration::parse(text), |seconds| Ok(Duration::from_secs(seconds.into())))
}

/// Rewrites kubectl's `-v=6`, `-v 6` and `--v=6`. mcmctl has one level.
pub fn accept_kubectl_verbosity(arguments: &mut Vec<OsString>) {
    let mut index = 1;
    while let Some(word) = arguments.get(index).map(|word| word.to_string_lossy().into_owned()) {
        let next = arguments.get(index + 1).and_then(|next| next.to_str());
        let (level, words) = match word.strip_prefix("--v").or_else(|| word.strip_prefix("-v")) {
            Some("") => (next, 2),
            rest => (rest.map(|rest| rest.trim_start_matches('=')), 1),
        };
        match level.and_then(|level| level.parse::<u8>().ok()) {
            Some(0) => drop(arguments.drain(index..index + words)),
            Some(_) => drop(arguments.splice(index..index + words, ["--verbose".into()])),
            None => index += 1,
        }
    }
}

impl Global {
    /// The start of a command that reaches the same pools.
    pub fn invocation(&self, program: &str) -> String {
        let quoted = |text: &str| match text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c)) {
            true => text.to_owned(),
            false => format!("'{}'", text.replace('\'', r"'\''")),
        };
        let path = |path: &PathBuf| quoted(&path.to_string_lossy());
        let flags = [
            self.sandbox
                .as_ref()
                .map(|dump| dump.as_ref().map_or("--sandbox".to_owned(), |dump| format!("--sandbox={}", path(dump)))),
            self.kubeconfig.as_ref().map(|file| format!("--kubeconfig {}", path(file))),
            self.context.as_ref().map(|context| format!("--context {}", quoted(context))),
            self.namespace.as_ref().map(|namespace| format!("-n {namespace}")),
            self.target_kubeconfig.as_ref().map(|file| format!("--target-kubeconfig {}", path(file))),
            self.target_context.as_ref().map(|context| format!("--target-context {}", quoted(context))),
        ];
        [program.to_owned()].into_iter().chain(flags.into_iter().flatten()).collect::<Vec<_>>().join(" ")
    }
}
