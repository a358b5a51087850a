//! Completes the commands that messages suggest, so that they work as printed.
//!
//! The rest of the program writes a suggestion in backquotes, beginning with `mcmctl` or `kubectl`, and with none of
//! the flags that choose the cluster or the user.
//! `mcmctl ... FLAG` stands for the command as it was typed, with that flag.

use serde_json::Value;

use crate::model::values::names::fill_in_namespace;

const SHELL_COMMANDS: [&str; 4] = ["--check CMD", "--verify CMD", "--while CMD", "--notify CMD"];

/// How this run was called. Each list holds flags that are already quoted for a shell.
#[derive(Clone, Default)]
pub struct Invocation {
    /// `mcmctl`, or `kubectl mcm` for the plugin.
    pub program: String,
    pub own_flags: Vec<String>,
    /// The namespace, if `-n` or a manifest chose it and not the context.
    pub namespace: Option<String>,
    /// The namespace that a command with no `-n` works in.
    pub default_namespace: String,
    /// Whether the run is about several namespaces, so that each part of a document says which it is about.
    pub spans_namespaces: bool,
    /// What kubectl needs to reach MCM's objects.
    pub control_flags: Vec<String>,
    /// What kubectl needs to reach the Nodes and their Pods.
    pub target_flags: Vec<String>,
    /// The Nodes are known to be in another cluster, which this run does not name.
    pub lacks_node_cluster: bool,
    /// The arguments as they were typed, quoted.
    pub typed: Vec<String>,
}

impl Invocation {
    pub fn bare(program: &str) -> Self {
        Self { program: program.to_owned(), ..Self::default() }
    }

    /// The same call, narrowed to one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), spans_namespaces: false, ..self.clone() }
    }

    pub fn complete(&self, text: &str) -> String {
        let mut pieces = text.split('`');
        let before_any_quote = pieces.next().map(str::to_owned);
        let completed = pieces.map(|piece| self.complete_command(piece));
        before_any_quote.into_iter().chain(completed).collect::<Vec<_>>().join("`")
    }

    /// Completes the suggestions in a document. A pool's template is the user's data, and is left as it is.
    pub fn complete_document(&self, document: &mut Value) {
        if let Some(namespace) = document["namespace"].as_str().filter(|_| self.spans_namespaces) {
            return self.in_namespace(namespace).complete_document(document);
        }
        match document {
            Value::String(text) => *text = self.complete(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.complete_document(item)),
            Value::Object(fields) => {
                let ours = fields.iter_mut().filter(|(name, _)| *name != "template");
                ours.for_each(|(name, value)| match value {
                    Value::String(command) if name == "command" => *command = self.complete_command(command),
                    _ => self.complete_document(value),
                });
            }
            _ => {}
        }
    }

    fn complete_command(&self, command: &str) -> String {
        if let Some(flag) = command.strip_prefix("mcmctl ... ").filter(|_| !self.typed.is_empty()) {
            return self.typed_with(flag);
        }
        if let Some(rest) = command.strip_prefix("mcmctl manifest ") {
            let kubectl: String = self.control_flags.iter().map(|flag| format!(" {flag}")).collect();
            return format!("{} manifest {}", self.program, rest.replace("| kubectl", &format!("| kubectl{kubectl}")));
        }

        let asked_for =
            |flag: &str| (self.lacks_node_cluster && !command.contains("...")).then(|| format!("{flag} FILE"));
        let (program, flags, rest) = match command.split_once(' ') {
            Some(("mcmctl", rest)) => {
                let namespace = self.namespace.iter().map(|namespace| format!("-n {namespace}"));
                let flags = self.own_flags.iter().cloned().chain(asked_for("--target-kubeconfig")).chain(namespace);
                (self.program.as_str(), flags.collect(), rest)
            }
            Some(("kubectl", rest)) if names_a_kind_of_mcm(rest) => ("kubectl", self.control_flags.clone(), rest),
            Some(("kubectl", rest)) => (
                "kubectl",
                asked_for("--kubeconfig").map_or_else(|| self.target_flags.clone(), |flag| vec![flag]),
                rest,
            ),
            _ => return command.to_owned(),
        };

        let flags: String = flags.iter().map(|flag| format!(" {flag}")).collect();
        if self.spans_namespaces {
            return format!("{program}{flags} {rest}");
        }
        let namespace = self.namespace.as_ref().unwrap_or(&self.default_namespace);
        format!("{program}{} {rest}", fill_in_namespace(&flags, namespace))
    }

    /// The typed command with one more flag, and without those that contradict it. A shell command may hold a secret, and is not repeated.
    fn typed_with(&self, added: &str) -> String {
        let contradicted: &[&str] = match added.split(' ').next() {
            Some("--no-drain") => &["--drain", "--drain-timeout", "--keep-drained", "--surge-pods", "--verify"],
            Some("--target-kubeconfig") => &["--target-kubeconfig", "--target-context"],
            _ => &[],
        };

        let (mut kept, mut words) = (vec![self.program.as_str()], self.typed.iter());
        while let Some(word) = words.next() {
            let name = word.trim_start_matches('\'').split('=').next().unwrap_or_default();
            let placeholder =
                SHELL_COMMANDS.into_iter().find(|placeholder| placeholder.strip_suffix(" CMD") == Some(name));
            if placeholder.is_none() && !contradicted.contains(&name) {
                kept.push(word);
                continue;
            }
            if !["--drain", "--surge-pods"].contains(&name) && !word.contains('=') {
                words.next();
            }
            kept.extend(placeholder.filter(|_| !contradicted.contains(&name)));
        }
        format!("{} {added}", kept.join(" "))
    }
}

fn names_a_kind_of_mcm(words: &str) -> bool {
    const KINDS: [&str; 5] = ["machinedeployment", "machineset", "machineclass", "machine", "lease"];
    let is_kind = |word: &str| KINDS.iter().any(|kind| matches!(word.strip_prefix(kind), Some("" | "s" | "es")));
    words.split([' ', '/', ',']).any(is_kind)
}
