//! What `-h` leaves to `--help`, and the defaults that a command has of its own.

use clap::{Arg, Command};

use crate::model::values::wording::{Brief, Defaults};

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
    let name = command.get_name().to_owned();
    command
        .mut_args(|flag| brief_flag(with_default_of(&name, flag)))
        .after_help(format!("{first_example}\n\n{pointer}"))
        .after_long_help(whole)
}

fn brief_flag(flag: Arg) -> Arg {
    if flag.get_help_heading().is_none() {
        return flag;
    }
    let Some(&Brief(brief)) = flag.get() else {
        return flag.hide_short_help(true);
    };
    let whole = flag.get_long_help().or(flag.get_help()).cloned().unwrap_or_default();
    flag.help(brief).long_help(whole)
}

fn with_default_of(command: &str, flag: Arg) -> Arg {
    let own = flag.get().and_then(|Defaults(defaults)| defaults.iter().find(|(name, _)| *name == command));
    let Some((_, default)) = own else { return flag };
    let usual = flag.get_help().map(ToString::to_string).unwrap_or_default();
    let meaning = usual.split(" [default").next().unwrap_or_default();
    flag.help(format!("{meaning} [default: {default}]"))
}
