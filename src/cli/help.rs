//! What `-h` leaves to `--help`, and the defaults that a command has of its own.

use clap::{Arg, Command};

/// Of the flags under a heading, `-h` shows these, in words that fit one line. They state no default, since that differs
/// from command to command.
const MOST_USED: [(&str, &str); 12] = [
    ("selector", "The pools whose labels match"),
    ("all", "Every pool of the namespace"),
    ("all_namespaces", "The pools of every namespace"),
    ("max_surge", "How many extra machines may exist"),
    ("max_unavailable", "How many machines may be unavailable"),
    ("canary", "Prove this many new machines first"),
    ("soak", "How long the canary must stay healthy"),
    ("check", "A shell command that tests new machines"),
    ("no_drain", "Do not move or check the Pods first"),
    ("target_kubeconfig", "The cluster with the Nodes, if another"),
    ("namespace", "The namespace of the pools"),
    ("sandbox", "Use a simulated cluster"),
];

/// Cuts `-h` down to the command's own flags, the most used of the shared ones, and one example.
pub fn with_brief_form(command: Command, program: &str) -> Command {
    let whole = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let examples = whole.find("Examples:").map_or("", |start| &whole[start..]);
    let first_example = examples.split("\n\n").next().unwrap_or_default();
    let is_root = command.has_subcommands();
    let pointer = if is_root {
        format!("`{program} --help` has every global flag, and the exit codes.")
    } else {
        "`--help` has every flag, the defaults and all the examples.".to_owned()
    };
    command.mut_args(brief_flag).after_help(format!("{first_example}\n\n{pointer}")).after_long_help(whole)
}

fn brief_flag(flag: Arg) -> Arg {
    if flag.get_help_heading().is_none() {
        return flag;
    }
    let Some((_, brief)) = MOST_USED.iter().find(|(id, _)| flag.get_id() == id) else {
        return flag.hide_short_help(true);
    };
    let whole = flag.get_long_help().or(flag.get_help()).cloned().unwrap_or_default();
    flag.help(*brief).long_help(whole)
}

/// For `mut_args`: has shared flags state these defaults in place of their usual ones.
pub fn with_defaults(defaults: &'static [(&str, &str)]) -> impl FnMut(Arg) -> Arg {
    move |flag| {
        let Some((_, default)) = defaults.iter().find(|(id, _)| flag.get_id() == id) else { return flag };
        let usual = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let meaning = usual.split(" [default").next().unwrap_or_default();
        flag.help(format!("{meaning} [default: {default}]"))
    }
}
