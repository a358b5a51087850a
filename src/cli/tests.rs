//! The command-line definition, and the files that are generated from it.
//!
//! `MCMCTL_BLESS=1 cargo test --lib cli` writes them anew.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use clap::{Command, CommandFactory, Parser};

use super::completion::shell::{Shell, script};
use super::definition::Cli;
use super::global;

fn commands() -> Vec<Command> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    [root.clone()].into_iter().chain(root.get_subcommands().cloned()).collect()
}

fn reference() -> String {
    let mut page =
        "# Command reference\n\nGenerated from the command-line definition. `mcmctl COMMAND --help` prints the same.\n"
            .to_owned();
    for (index, mut command) in commands().into_iter().enumerate() {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let usage = command.render_usage().to_string();
        write!(page, "\n## {}\n\n{about}\n\n```text\n{usage}\n```\n\n", command.get_bin_name().unwrap_or("mcmctl"))
            .unwrap();
        let is_listed =
            |arg: &&clap::Arg| !arg.is_hide_set() && arg.get_id() != "help" && (index == 0 || !arg.is_global_set());
        for (row, arg) in command.get_arguments().filter(is_listed).enumerate() {
            page.push_str(if row == 0 { "| Argument | Meaning |\n|---|---|\n" } else { "" });
            let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
            let values = arg.get_possible_values().into_iter().filter(|_| arg.get_action().takes_values());
            let values: Vec<String> = values.map(|value| format!("`{}`", value.get_name())).collect();
            let values = if values.is_empty() { String::new() } else { format!(". One of {}", values.join(", ")) };
            let cells = [format!("`{short}{arg}`"), format!("{}{values}", arg.get_help().unwrap())];
            writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | ")).unwrap();
        }
        write!(page, "\n```text\n{}\n```\n", command.get_after_help().unwrap()).unwrap();
    }
    page.replace("\n\n\n", "\n\n")
}

#[test]
fn generated_files_are_current() {
    let scripts = [
        (Shell::Bash, "mcmctl.bash"),
        (Shell::Zsh, "_mcmctl"),
        (Shell::Fish, "mcmctl.fish"),
        (Shell::Powershell, "mcmctl.ps1"),
    ];
    let mut files =
        BTreeMap::from(scripts.map(|(shell, name)| (format!("completions/{name}"), script(shell).unwrap())));
    files.insert("docs/reference.md".to_owned(), reference());
    for command in commands() {
        let (man, mut page) = (clap_mangen::Man::new(command), Vec::new());
        man.render(&mut page).unwrap();
        files.insert(format!("docs/man/{}", man.get_filename()), String::from_utf8(page).unwrap());
    }
    for (name, content) in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&name);
        if std::env::var_os("MCMCTL_BLESS").is_some() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, &content).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).is_ok_and(|stored| stored == content),
            "{name} is outdated; run with MCMCTL_BLESS=1"
        );
    }
}

#[test]
fn every_command_has_examples_that_parse() {
    for command in commands() {
        let help = command.get_after_help().unwrap().to_string();
        let examples: Vec<&str> = help
            .lines()
            .filter(|line| !line.contains("# "))
            .filter_map(|line| Some(&line[line.find("mcmctl ")?..]))
            .filter(|line| !line.contains("is driving"))
            .collect();
        assert!(!examples.is_empty(), "{}", command.get_name());
        for example in examples {
            let cli = Cli::try_parse_from(example.split([')', '>']).next().unwrap().split_whitespace()).unwrap();
            assert_eq!(cli.command.check_usage(&cli.global), Ok(()), "{example}");
        }
    }
}

#[test]
fn wrong_usage_names_its_cause() {
    let cases = [
        ("rolling-update p --image x", "use --class"),
        ("rolling-update p", "--class"),
        ("rolling-update --class v2", "name a POOL"),
        ("rolling-update p --class v2 --restart", "cannot be used with"),
        ("rolling-update p --restart=", "an ID has"),
        ("rolling-update deploy/p --restart", "not a kind of pool"),
        ("rolling-update p --restart --max-surge=-1", "cannot be negative"),
        ("rolling-update p --restart --max-unavailable 150%", "more than 100%"),
        ("rolling-update p --restart --canary 0", "at least one"),
        ("rolling-update p --restart --check=", "empty"),
        ("rolling-update p --restart --timeout 1M", "months"),
        ("rolling-update p --restart --dry-run=server", "client"),
        ("rolling-update p --restart -o wide", "-o json"),
        ("scale p --replicas -1", "cannot be negative"),
        ("scale a b --replicas 1 --resource-version 3", "for one pool"),
        ("get --as-group g", "needs --as"),
    ];
    for (line, cause) in cases {
        let said = match Cli::try_parse_from(format!("mcmctl {line}").split(' ')) {
            Ok(cli) => cli.command.check_usage(&cli.global).unwrap_err().message,
            Err(error) => error.to_string(),
        };
        assert!(said.contains(cause), "{line}: {said}");
    }
}

#[test]
fn kubectl_habits_are_accepted() {
    for (line, verbose) in [
        ("get -v=6", 1),
        ("get -v 6", 1),
        ("-v6 get", 1),
        ("get --v=0", 0),
        ("status -v pool", 1),
        ("rolling-update p --restart --poll-interval 3s --dry-run=none", 0),
    ] {
        let mut words = format!("mcmctl {line}").split(' ').map(Into::into).collect();
        global::accept_kubectl_verbosity(&mut words);
        assert_eq!(Cli::try_parse_from(words).unwrap().global.verbose, verbose, "{line}");
    }
}
