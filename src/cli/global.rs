//! The flags that every command takes: which cluster, and what output.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};

use super::output::Format;
use crate::model::values::duration;
use crate::model::values::names::parse_name;
use crate::model::values::text::quoted;
use crate::model::values::wording::Brief;
use crate::report::Invocation;

#[derive(Args, Default)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Global {
    /// The kubeconfig file, in place of KUBECONFIG and ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of the pools, in place of the context's
    #[arg(short, long, global = true, value_name = "NAME", value_parser = parse_name)]
    #[arg(add = Brief("The namespace of the pools"))]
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
    /// The kubeconfig of the cluster that the Nodes are in, if that is another one. {namespace} stands for the
    /// pools' namespace
    #[arg(long, global = true, value_name = "FILE", add = Brief("The cluster with the Nodes, if another"))]
    pub target_kubeconfig: Option<PathBuf>,
    /// The context of the cluster that the Nodes are in. {namespace} stands for the pools' namespace
    #[arg(long, global = true, value_name = "NAME")]
    pub target_context: Option<String>,
    /// The output format
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Log each request to standard error; with -vv, each decision of a rollout too
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Put the time, in UTC, in front of each line of progress, warning and error
    #[arg(long, global = true)]
    pub timestamps: bool,
    /// Use a simulated cluster: the built-in fleet, or the objects of a `kubectl get -o yaml` dump
    #[arg(long, global = true, value_name = "FILE", require_equals = true, add = Brief("Use a simulated cluster"))]
    pub sandbox: Option<Option<PathBuf>>,
}

/// Like kubectl, takes a bare number as seconds.
fn request_timeout(text: &str) -> Result<Duration, String> {
    text.parse::<u32>().map_or_else(|_| duration::parse(text), |seconds| Ok(Duration::from_secs(seconds.into())))
}

/// Rewrites kubectl's `-v=6`, `-v 6` and `--v=6`. Any level above 0 counts as one `-v`.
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
    /// The flags that a suggested command needs in order to reach the same objects as the same user.
    pub fn invocation(&self, program: &str, arguments: &[OsString]) -> Invocation {
        let file_flag =
            |name: &str, file: &Option<PathBuf>| file.as_ref().map(|file| flag(name, &file.to_string_lossy()));
        let text_flag = |name: &str, text: &Option<String>| text.as_ref().map(|text| flag(name, text));

        let mut control_flags = Vec::new();
        control_flags.extend(file_flag("--kubeconfig", &self.kubeconfig));
        control_flags.extend(text_flag("--context", &self.context));
        control_flags.extend(text_flag("--as", &self.as_user));
        control_flags.extend(self.as_group.iter().map(|group| flag("--as-group", group)));

        let mut target_flags = control_flags.clone();
        if self.target_kubeconfig.is_some() || self.target_context.is_some() {
            let kubeconfig = self.target_kubeconfig.clone().or_else(|| self.kubeconfig.clone());
            target_flags = Vec::from_iter(file_flag("--kubeconfig", &kubeconfig));
            target_flags.extend(text_flag("--context", &self.target_context));
        }

        let mut own_flags = Vec::from_iter(self.sandbox.as_ref().map(|dump| match dump {
            Some(dump) => format!("--sandbox={}", quoted(&dump.to_string_lossy())),
            None => "--sandbox".to_owned(),
        }));
        own_flags.extend(control_flags.iter().cloned());
        own_flags.extend(file_flag("--target-kubeconfig", &self.target_kubeconfig));
        own_flags.extend(text_flag("--target-context", &self.target_context));
        own_flags.extend(self.request_timeout.map(|limit| flag("--request-timeout", &duration::brief(limit))));

        let (program, namespace) = (program.to_owned(), self.namespace.clone());
        let typed = arguments.iter().skip(1).map(|word| quoted(&word.to_string_lossy())).collect();
        Invocation { program, typed, own_flags, namespace, control_flags, target_flags, ..Invocation::default() }
    }
}

/// A flag with its value, as typed in a shell. A value that looks like a flag has to be joined to its own.
fn flag(name: &str, value: &str) -> String {
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    format!("{name}{separator}{}", quoted(value))
}
