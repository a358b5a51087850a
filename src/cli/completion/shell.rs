//! The scripts for the shells, and the answer to a script's call.
//!
//! The scripts for bash, zsh and fish call `MCMCTL_COMPLETE=at:N mcmctl -- WORDS`, where N counts from 0 to the word
//! under the cursor. They get the answer that kubectl wants from a plugin: a candidate on each line, with its help after a
//! tab, and then a directive. PowerShell's script is clap's, and so is the answer to it.

use std::ffi::{OsStr, OsString};
use std::io::Write;

use clap::{Arg, Command, ValueEnum, ValueHint};
use clap_complete::env::{EnvCompleter, Powershell};
use clap_complete::{ArgValueCompleter, CompleteEnv, CompletionCandidate};

use super::words;

const VARIABLE: &str = "MCMCTL_COMPLETE";
/// The directives. Paths are left to the shell, which knows how to quote them and what `~` and `$HOME` stand for.
const OFFER_PATHS: &str = ":0";
const OFFER_NO_PATHS: &str = ":4";

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
}

pub fn script(shell: Shell) -> std::io::Result<String> {
    Ok(match shell {
        Shell::Bash => include_str!("../../../completions/mcmctl.bash").to_owned(),
        Shell::Zsh => include_str!("../../../completions/_mcmctl").to_owned(),
        Shell::Fish => include_str!("../../../completions/mcmctl.fish").to_owned(),
        Shell::Powershell => {
            let mut script = Vec::new();
            Powershell.write_registration(VARIABLE, "mcmctl", "mcmctl", "mcmctl", &mut script)?;
            String::from_utf8_lossy(&script).into_owned()
        }
    })
}

/// Answers a shell, or kubectl through the link `kubectl_complete-mcm`. Returns whether that was what the call was for.
pub fn answer_if_asked(called: &OsStr, arguments: &[OsString], definition: fn() -> Command) -> bool {
    let cursor = if called == "kubectl_complete-mcm" {
        Some(arguments.len() - 1)
    } else {
        std::env::var(VARIABLE).ok().and_then(|request| request.strip_prefix("at:")?.parse().ok())
    };
    let Some(cursor) = cursor else {
        let folder = std::env::current_dir().ok();
        let completer = CompleteEnv::with_factory(definition).var(VARIABLE);
        return completer.try_complete(arguments, folder.as_deref()).unwrap_or(true);
    };
    let lines: String = answer(definition(), &words::typed(), cursor).iter().map(|line| format!("{line}\n")).collect();
    std::io::stdout().write_all(lines.as_bytes()).ok();
    true
}

fn answer(definition: Command, words: &[String], cursor: usize) -> Vec<String> {
    let mut definition = definition.mut_args(mark_paths).mut_subcommands(|command| command.mut_args(mark_paths));
    // clap's completion would take the word after `--sandbox` for its value, although that has to follow an `=`.
    let earlier = words.iter().take(cursor).filter(|word| !takes_value_only_after_equals(&definition, word));
    let current = words.get(cursor).cloned().unwrap_or_default();
    let line: Vec<OsString> = earlier.chain([&current]).map(OsString::from).collect();
    let last = line.len() - 1;
    let candidates = clap_complete::engine::complete(&mut definition, line, last, None).unwrap_or_default();
    if candidates.iter().any(|candidate| candidate.get_id().is_some_and(|id| id == OFFER_PATHS)) {
        return vec![OFFER_PATHS.to_owned()];
    }
    candidates.iter().map(describe).chain([OFFER_NO_PATHS.to_owned()]).collect()
}

/// Has a flag that takes a path offer one candidate, which stands for them all.
fn mark_paths(flag: Arg) -> Arg {
    if flag.get_value_hint() != ValueHint::AnyPath {
        return flag;
    }
    flag.add(ArgValueCompleter::new(|_: &OsStr| vec![CompletionCandidate::new("").id(Some(OFFER_PATHS.to_owned()))]))
}

fn takes_value_only_after_equals(definition: &Command, word: &str) -> bool {
    let mut flags = definition.get_subcommands().chain([definition]).flat_map(Command::get_arguments);
    flags.any(|flag| flag.is_require_equals_set() && flag.get_long() == word.strip_prefix("--"))
}

fn describe(candidate: &CompletionCandidate) -> String {
    let value = candidate.get_value().display();
    match candidate.get_help() {
        Some(help) => format!("{value}\t{}", help.to_string().lines().next().unwrap_or_default()),
        None => value.to_string(),
    }
}
