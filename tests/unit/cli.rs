//! The command-line definition, and the files that are generated from it.
//!
//! `MCMCTL_BLESS=1 cargo test --test unit cli` writes them anew.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use clap::{Arg, Command, Parser};

use mcmctl::testkit::cli::completion::shell::{Shell, script};
use mcmctl::testkit::cli::definition::{Cli, definition};
use mcmctl::testkit::cli::global;

fn commands() -> Vec<Command> {
    let mut root = definition("mcmctl").disable_help_subcommand(true);
    root.build();
    [root.clone()].into_iter().chain(root.get_subcommands().cloned()).collect()
}

/// The flag and its meaning, as a row of a table.
fn row(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let lists_values = arg.get_action().takes_values() && !arg.is_hide_possible_values_set();
    let values = arg.get_possible_values().into_iter().filter(|_| lists_values);
    let values: Vec<String> = values.map(|value| format!("`{}`", value.get_name())).collect();
    let values = if values.is_empty() { String::new() } else { format!(". One of {}", values.join(", ")) };
    let meaning = arg.get_long_help().or(arg.get_help()).unwrap().to_string().replace("\n\n", ". ");
    let cells = [format!("`{short}{arg}`"), format!("{meaning}{values}")];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

fn rows(command: &Command) -> Vec<(&Arg, String)> {
    let is_listed = |arg: &&Arg| {
        !arg.is_hide_set() && arg.get_id() != "help" && (command.has_subcommands() || !arg.is_global_set())
    };
    command.get_arguments().filter(is_listed).map(|arg| (arg, row(arg))).collect()
}

fn table<'a>(rows: impl Iterator<Item = &'a String>) -> String {
    let rows: String = rows.map(String::as_str).collect();
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") }
}

fn reference() -> String {
    let commands = commands();
    let of = |name: &str| rows(commands.iter().find(|command| command.get_name() == name).unwrap());
    let (of_rollback, of_resume) = (of("rollback"), of("resume"));
    let is_shared =
        |(arg, row): &&(&Arg, String)| !arg.is_positional() && of_resume.iter().any(|(_, other)| other == row);
    let shared: Vec<&String> = of_rollback.iter().filter(is_shared).map(|(_, row)| row).collect();

    let mut page =
        "# Command reference\n\nGenerated from the command-line definition. `mcmctl COMMAND --help` prints the same.\n"
            .to_owned();
    for command in &commands {
        let about = command.get_long_about().or(command.get_about()).unwrap();
        let (name, usage) = (command.get_bin_name().unwrap_or("mcmctl"), command.clone().render_usage());
        write!(page, "\n## {name}\n\n{about}\n\n```text\n{usage}\n```\n\n").unwrap();
        let (common, own): (Vec<_>, Vec<_>) = rows(command).into_iter().partition(|(_, row)| shared.contains(&row));
        page += &table(own.iter().map(|(_, row)| row));
        let names: Vec<String> = common.iter().map(|(arg, _)| format!("`--{}`", arg.get_long().unwrap())).collect();
        if names.len() > shared.len() / 2 {
            page += "It also takes the [shared flags](#shared-flags).\n\n";
        } else if !names.is_empty() {
            write!(page, "Of the [shared flags](#shared-flags) it takes {}.\n\n", names.join(", ")).unwrap();
        }
        write!(page, "```text\n{}\n```\n", command.get_after_long_help().unwrap()).unwrap();
    }
    write!(page, "\n## Shared flags\n\n{}", table(shared.into_iter()).trim_end()).unwrap();
    page + "\n"
}

/// clap_mangen's own synopsis leaves out the flags' values, and it describes no flag that `-h` hides.
fn man_page(command: Command) -> clap_mangen::Man {
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let usage_words: Vec<&str> = usage.split([' ', '|', '<', '>', '[']).collect();
    let is_in_usage = |flag: &Arg| flag.get_long().is_some_and(|long| usage_words.contains(&&*format!("--{long}")));
    let mut flags: Vec<&Arg> = command.get_arguments().filter(|flag| !flag.is_positional()).collect();
    flags.retain(|flag| !flag.is_hide_set() && !is_in_usage(flag));
    flags.sort_by_key(|flag| flag.get_display_order());
    let optional = |flag: &&Arg| match flag.get_short() {
        Some(short) => format!("[-{short}|{flag}]"),
        None => format!("[{flag}]"),
    };
    let synopsis = usage.replace("[OPTIONS]", &flags.iter().map(optional).collect::<Vec<_>>().join(" "));
    clap_mangen::Man::new(command.override_usage(synopsis).mut_args(|flag| flag.hide_short_help(false)))
}

#[test]
fn the_man_synopsis_has_each_flag_once_with_its_value() {
    for command in commands() {
        let mut roff = Vec::new();
        man_page(command.clone()).render_synopsis_section(&mut roff).unwrap();
        let synopsis = String::from_utf8(roff).unwrap().replace("\\-", "-");
        for flag in command.get_arguments().filter(|flag| !flag.is_hide_set() && !flag.is_positional()) {
            let ends_there = |ending: &char| synopsis.matches(&format!("{flag}{ending}")).count();
            let mentions: usize = [']', '|', '>', ' ', '\n'].iter().map(ends_there).sum();
            assert_eq!(mentions, 1, "{flag} in {synopsis}");
        }
    }
}

/// What `mcmctl WORDS` prints on a terminal of 80 columns.
fn help(words: &[&str]) -> String {
    let arguments = ["mcmctl"].iter().chain(words).filter(|word| !word.is_empty());
    definition("mcmctl").term_width(80).try_get_matches_from(arguments).unwrap_err().to_string()
}

#[test]
fn the_brief_help_fits_two_screens_and_the_long_one_has_every_flag() {
    const TWO_SCREENS: usize = 48;
    for (index, command) in commands().iter().enumerate() {
        let name = if index == 0 { "" } else { command.get_name() };
        let (brief, long) = (help(&[name, "-h"]), help(&[name, "--help"]));
        let rows: usize = brief.lines().map(|line| line.chars().count().div_ceil(80).max(1)).sum();
        assert!(rows <= TWO_SCREENS, "{rows} rows:\n{brief}");
        assert!(brief.contains("Examples:"), "{brief}");
        for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
            assert!(long.contains(&flag.to_string()), "{flag} is not in:\n{long}");
        }
    }
}

#[test]
fn a_shared_flag_states_the_default_of_its_command() {
    for (command, flag, default) in [
        ("rolling-update", "min-ready", "[default: the pool's minReadySeconds]"),
        ("rolling-update", "drain", "or the rollout began with --no-drain"),
        ("replace", "min-ready", "[default: 0]"),
        ("replace", "canary", "or else none]"),
        ("replace", "max-surge", "at least 1]"),
        ("guard", "min-ready", "[default: 0]"),
        ("guard", "canary", "[default: 1]"),
        ("guard", "max-surge", "or else the deployment's]"),
    ] {
        let long = help(&[command, "--help"]);
        let heading = format!("      --{flag}");
        let heads_entry =
            |entry: &&str| entry.lines().any(|line| line == heading || line.starts_with(&format!("{heading} ")));
        let entry = long.split("\n\n").find(heads_entry).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(entry.ends_with(default) && entry.matches("[default").count() <= 1, "{command}: {entry}");
    }
}

#[test]
fn generated_files_are_current() {
    let mut files = BTreeMap::from([("completions/mcmctl.ps1".to_owned(), script(Shell::Powershell).unwrap())]);
    files.insert("docs/reference.md".to_owned(), reference());
    for command in commands() {
        let (man, mut page) = (man_page(command), Vec::new());
        man.render(&mut page).unwrap();
        // A flag that is hyphenated at the end of a line can be neither searched for nor copied.
        let page = String::from_utf8(page).unwrap().replace(".SH NAME", ".nh\n.SH NAME");
        files.insert(format!("docs/man/{}", man.get_filename()), page);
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
        let help = command.get_after_long_help().unwrap().to_string();
        let examples: Vec<&str> = help
            .lines()
            .filter(|line| !line.contains("# "))
            .filter_map(|line| Some(&line[line.find("mcmctl ")?..]))
            .filter(|line| !line.contains("is driving"))
            .collect();
        assert!(!examples.is_empty(), "{}", command.get_name());
        for example in examples {
            let cli =
                Cli::try_parse_from(shlex::split(example.split([')', '>', '|']).next().unwrap()).unwrap()).unwrap();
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
        ("rolling-update -A --restart=a", "needs -l or --all"),
        ("rolling-update -A --all --restart", "needs an ID"),
        ("rolling-update -A --all --class v2", "only with --restart"),
        ("rolling-update -A p --restart=a", "cannot be used with"),
        ("rolling-update -A --all -n x --restart=a", "leave one of them out"),
        ("rolling-update --all --restart=a --max-failures 1", "needs -A"),
        ("replace -A --unhealthy", "needs -l or --all"),
        ("replace -A --all", "--older-than or --unhealthy"),
        ("pause -A --all", "only with --stale"),
        ("pause -A --stale", "needs -l or --all"),
        ("resume -A --all", "only with --approval"),
        ("resume --approval null", "not an approval"),
        ("resume --approval=", "not an approval"),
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
