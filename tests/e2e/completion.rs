//! Completion in real shells, each on a terminal of its own: a line is typed, and Tab is pressed once.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::libc;
use nix::pty::{Winsize, openpty};
use tempfile::TempDir;

use crate::run::deployment;
use crate::support::server::{Process, Server};
use crate::support::site::Site;
use crate::support::until;

/// Each shell with its tests.
pub const TESTS: &[(&str, &[crate::Test])] = &[
    ("bash", &crate::tests![bash_completes_names_and_paths]),
    ("zsh", &crate::tests![zsh_completes_names_and_paths, zsh_completes_however_the_script_is_loaded]),
    ("fish", &crate::tests![fish_completes_names_and_paths]),
];

/// What is typed before the Tab, and the last word that the command then gets. `$NS` is the pool's namespace, and `$WORK`
/// the current folder. Neither is exported. The kubeconfig in the home folder leads to another namespace.
const CASES: [(&str, &str); 27] = [
    ("rolli", "rolling-update"),
    ("--sandbox rolli", "rolling-update"),
    ("rollback --to-r", "--to-revision"),
    ("resume --on-failure=r", "--on-failure=rollback"),
    ("status p", "pool"),
    ("status mcd/p", "mcd/pool"),
    ("status 'p", "pool"),
    ("rolling-update pool --class q", "quota"),
    ("rolling-update --restart p", "pool"),
    ("rollback pool --to-revision ", "1"),
    ("get --context t", "test"),
    ("get -n kube-sys", "kube-system"),
    ("get -nkube-sys", "-nkube-system"),
    // Neither the pools of another namespace nor the file `plan.yaml` are offered.
    ("-n default status p", "p"),
    ("-ndefault status p", "p"),
    ("-n 'default' status p", "p"),
    ("--kubeconfig ~/other -n $NS status p", "pool"),
    ("--kubeconfig=$WORK/other --namespace=\"$NS\" status p", "pool"),
    ("--context 'test' status p", "pool"),
    ("--kubeconfig other --context=arn:aws:e", "--context=arn:aws:eks"),
    ("rolling-update -f pl", "plan.yaml"),
    ("rolling-update -f two", "two words.yaml"),
    ("get --kubeconfig ./ot", "./other"),
    ("get --target-kubeconfig=ot", "--target-kubeconfig=other"),
    ("--sandbox=pl", "--sandbox=plan.yaml"),
    ("guard --all --check ./checks/sm", "./checks/smoke.sh"),
    ("get --kubeconfig $WORK/ot", "$WORK/other"),
];

pub fn is_installed(shell: &str) -> bool {
    isolated(shell).arg("--version").output().is_ok()
}

fn isolated(shell: &str) -> Command {
    let folder = Path::new(env!("CARGO_BIN_EXE_mcmctl")).parent().unwrap();
    let mut command = Command::new(shell);
    command.env_clear().env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    command
}

/// A terminal's two ends: ours, and the shell's. They are copies, which no child inherits, so the shell ends with the test.
fn new_terminal() -> (File, File) {
    let pty = openpty(&Winsize { ws_row: 50, ws_col: 300, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    (pty.master.try_clone().unwrap().into(), pty.slave.try_clone().unwrap().into())
}

struct Terminal {
    keyboard: File,
    /// The shell's home and current folder.
    home: TempDir,
    _shell: Process,
}

impl Terminal {
    fn open(site: &Site, shell: &str, flags: &[&str], setup: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("checks")).unwrap();
        for name in ["plan.yaml", "two words.yaml", "checks/smoke.sh"] {
            fs::write(home.path().join(name), "").unwrap();
        }
        let mut other: serde_json::Value = serde_yaml::from_slice(&fs::read(&site.kubeconfig).unwrap()).unwrap();
        other["contexts"][0]["context"]["namespace"] = "default".into();
        other["contexts"][0]["name"] = "arn:aws:eks".into();
        other["current-context"] = "arn:aws:eks".into();
        std::os::unix::fs::symlink(site.kubeconfig.with_file_name("certs"), home.path().join("certs")).unwrap();
        fs::write(home.path().join("other"), other.to_string()).unwrap();
        // It stands in for the command on a completed line, and notes its last word.
        let note = r#"for word; do :; done; printf %s "$word" > draft; mv draft noted"#;
        fs::write(home.path().join("note"), note).unwrap();

        let (keyboard, device) = new_terminal();
        let mut command = isolated(shell);
        command.args(flags).current_dir(&home).env("HOME", home.path()).env("TERM", "dumb");
        command.env("KUBECONFIG", &site.kubeconfig);
        command.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap()).stderr(device);
        // SAFETY: the closure makes two system calls, which give the shell its terminal, and both are safe after a fork.
        unsafe {
            command.pre_exec(|| {
                nix::unistd::setsid()?;
                Ok(nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY as _, 0)).map(drop)?)
            })
        };
        let shell = Process(command.spawn().unwrap());
        // A shell stops when nobody reads what it draws.
        let mut screen = keyboard.try_clone().unwrap();
        std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));

        let mut terminal = Self { keyboard, home, _shell: shell };
        terminal.enter(&format!("{}; sh note ready", setup.replace("NAMESPACE", &site.namespace)));
        terminal
    }

    /// Types a line that runs `note`, and returns the word that was noted.
    fn enter(&mut self, keys: &str) -> String {
        let noted = self.home.path().join("noted");
        self.keyboard.write_all(format!("{keys}\n").as_bytes()).unwrap();
        until(&format!("the shell has run {keys:?}"), || noted.exists());
        let word = fs::read_to_string(&noted).unwrap();
        fs::remove_file(noted).unwrap();
        word.replace(self.home.path().to_str().unwrap(), "$WORK")
    }

    fn complete(&mut self, line: &str) -> String {
        const TO_START_OF_LINE: char = '\x01';
        self.enter(&format!("mcmctl {line}\t{TO_START_OF_LINE}sh note "))
    }

    fn completes_every_case(&mut self) {
        let completed = CASES.map(|(line, expected)| (line, self.complete(line), expected));
        let wrong: Vec<_> = completed.iter().filter(|(_, word, expected)| word != expected).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

fn site_with_a_revision(server: &Server) -> Site<'_> {
    let site = deployment(server, 0, 1, 0);
    site.idle("status pool --watch", 0);
    site
}

fn bash_completes_names_and_paths(server: &Server) {
    let setup = "NS=NAMESPACE WORK=$HOME; source <(mcmctl completion bash)";
    Terminal::open(&site_with_a_revision(server), "bash", &["--norc"], setup).completes_every_case();
}

fn zsh_completes_names_and_paths(server: &Server) {
    let setup = "NS=NAMESPACE WORK=$HOME; autoload compinit; compinit -i; source <(mcmctl completion zsh)";
    Terminal::open(&site_with_a_revision(server), "zsh", &["-f"], setup).completes_every_case();
}

fn zsh_completes_however_the_script_is_loaded(server: &Server) {
    let site = site_with_a_revision(server);
    for setup in [
        "mcmctl completion zsh > checks/_mcmctl; fpath+=(~/checks); autoload compinit; compinit -u",
        "source <(mcmctl completion zsh)",
        "eval \"$(mcmctl completion zsh)\"; compinit -i",
    ] {
        let mut terminal = Terminal::open(&site, "zsh", &["-f"], setup);
        assert_eq!(terminal.complete("status p"), "pool", "the first Tab after {setup}");
        assert_eq!(terminal.complete("rolli"), "rolling-update", "the second Tab after {setup}");
    }
}

fn fish_completes_names_and_paths(server: &Server) {
    let setup = "set NS NAMESPACE; set WORK $HOME; mcmctl completion fish | source";
    // Without its configuration, fish does not set about reading every man page.
    let flags = ["--no-config", "--init-command", "fish_default_key_bindings"];
    Terminal::open(&site_with_a_revision(server), "fish", &flags, setup).completes_every_case();
}
