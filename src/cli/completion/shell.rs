//! The scripts for the shells, and the answer to a script's call.

use std::ffi::{OsStr, OsString};
use std::io::Write;

use clap::ValueEnum;
use clap_complete::CompleteEnv;
use clap_complete::env::{Bash, EnvCompleter, Fish, Powershell, Zsh};

const VARIABLE: &str = "MCMCTL_COMPLETE";

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
}

pub fn script(shell: Shell) -> std::io::Result<String> {
    let completer: &dyn EnvCompleter = match shell {
        Shell::Bash => &Bash,
        Shell::Zsh => &Zsh,
        Shell::Fish => &Fish,
        Shell::Powershell => &Powershell,
    };
    let mut script = Vec::new();
    completer.write_registration(VARIABLE, "mcmctl", "mcmctl", "mcmctl", &mut script)?;
    Ok(String::from_utf8_lossy(&script).into_owned())
}

/// Answers a shell, or kubectl through the link `kubectl_complete-mcm`. Returns whether that was what the call was for.
pub fn answer_if_asked(called: &OsStr, arguments: &[OsString], definition: fn() -> clap::Command) -> bool {
    if called != "kubectl_complete-mcm" {
        return CompleteEnv::with_factory(definition).var(VARIABLE).try_complete(arguments, None).unwrap_or(true);
    }
    let candidates = clap_complete::engine::complete(&mut definition(), arguments.to_vec(), arguments.len() - 1, None);
    let lines = candidates.iter().flatten().map(|candidate| format!("{}\n", candidate.get_value().display()));
    // The last line is kubectl's directive not to offer file names.
    std::io::stdout().write_all(lines.chain([":4\n".to_owned()]).collect::<String>().as_bytes()).ok();
    true
}
