//! Running mcmctl, and asking a site what became of it.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{RecvTimeoutError, channel};

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::site::{Options, Site, rolling};
use crate::support::{PATIENCE, until};

static EVENTS: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
    jsonschema::validator_for(&serde_json::from_str(include_str!("../../docs/events.schema.json")).unwrap()).unwrap()
});

pub struct Running(Option<Child>);

pub struct Ran {
    pub out: String,
    pub err: String,
}

pub fn start(command: &mut Command, words: &str) -> Running {
    // Tests started under `nohup` would pass on an ignored SIGHUP, which mcmctl leaves ignored.
    // SAFETY: the closure only calls `signal`, which is safe between fork and exec, and installs no handler.
    unsafe { command.pre_exec(|| Ok(signal(Signal::SIGHUP, SigHandler::SigDfl).map(drop)?)) };
    Running(Some(command.args(words.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
}

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    fn pid(&mut self) -> Pid {
        Pid::from_raw(self.child().id() as i32)
    }

    pub fn signal(mut self, signal: Signal) -> Self {
        kill(self.pid(), signal).unwrap();
        self
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) -> Ran {
        // A run that hangs is killed, so that its test fails with its output.
        let (pid, (waiting, ended)) = (self.pid(), channel::<()>());
        std::thread::spawn(move || {
            if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                kill(pid, Signal::SIGKILL).unwrap();
            }
        });
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        drop(waiting);
        let ran =
            Ran { out: String::from_utf8(output.stdout).unwrap(), err: String::from_utf8(output.stderr).unwrap() };
        assert_eq!(output.status.code(), Some(code), "\n{}{}", ran.out, ran.err);
        assert!(
            !ran.out.contains("-secret") && !ran.err.contains("-secret"),
            "a credential was printed:\n{}{}",
            ran.out,
            ran.err
        );
        ran
    }
}

/// `kill -9`, unless it has ended.
impl Drop for Running {
    fn drop(&mut self) {
        self.0.take().map(crate::support::server::Process);
    }
}

impl Ran {
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "{text:?} is not in:\n{}{}", self.out, self.err);
        self
    }

    /// The events of `-o json`, each checked against the published schema.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let events: Vec<Value> = self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        events.iter().for_each(|event| assert!(EVENTS.is_valid(event), "the schema refuses {event}"));
        assert!(!EVENTS.is_valid(&json!({"event": "result", "time": events[0]["time"], "pool": null})));
        events
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        self.events().into_iter().rfind(|event| event["event"] == "result").unwrap()
    }
}

/// A site with the deployment `pool` on the class `v1`.
pub fn deployment(
    server: &Server,
    replicas: usize,
    surge: impl Into<Value>,
    unavailable: impl Into<Value>,
) -> Site<'_> {
    let site = Site::new(server, Options::default());
    site.add("MachineDeployment", &["pool"], replicas, "v1", &rolling(surge, unavailable));
    site
}

pub fn bare(server: &Server, replicas: usize) -> Site<'_> {
    let site = Site::new(server, Options::default());
    site.add("MachineSet", &["pool"], replicas, "v1", &json!({}));
    site
}

impl Site<'_> {
    pub fn start(&self, words: &str) -> Running {
        start(&mut self.mcmctl(), words)
    }

    /// Runs a command that must not write to the namespace.
    #[track_caller]
    pub fn read_only(&self, command: &mut Command, words: &str, code: i32) -> Ran {
        let (_, offset) = self.server.audit(0);
        let ran = start(command, words).exits(code);
        let is_write = |entry: &Value| {
            let ours = entry["userAgent"].as_str().unwrap_or_default().starts_with("mcmctl/")
                && entry["user"]["username"] != "controller";
            ours && entry["objectRef"]["namespace"] == *self.namespace
                && !["get", "list", "watch"].contains(&entry["verb"].as_str().unwrap())
        };
        assert_eq!(self.server.audit(offset).0.into_iter().find(is_write), None, "`{words}` wrote");
        ran
    }

    #[track_caller]
    pub fn idle(&self, words: &str, code: i32) -> Ran {
        self.read_only(&mut self.mcmctl(), words, code)
    }

    pub fn await_running(&self, class: &str, count: usize) {
        until("machines run", || self.referee.read(|log| log.running(class)) >= count);
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        self.api.get(&self.path(plural))["items"].as_array().unwrap().clone()
    }

    pub fn pool(&self) -> Value {
        self.api.get(&self.path("machinedeployments/pool"))
    }

    pub fn patch_pool(&self, patch: Value) {
        self.api.patch(&self.path("machinedeployments/pool"), &patch);
    }

    /// The Nodes of this site's Machines, on the given server.
    pub fn nodes_on(&self, server: &Server) -> Vec<Value> {
        let api = server.api();
        let node = |machine: &Value| {
            api.try_get(&format!("/api/v1/nodes/{}", machine["metadata"]["name"].as_str().unwrap())).ok()
        };
        self.list("machines").iter().filter_map(node).collect()
    }

    /// Waits for the referee to see exactly these machines, and checks that nothing of a rollout is left.
    /// Returns the peak, the floor, and the numbers created and deleted.
    #[track_caller]
    pub fn settled(&self, class: &str, replicas: usize) -> [usize; 4] {
        until("the pool has settled", || {
            self.referee.read(|log| (log.running(class), log.total()) == (replicas, replicas))
        });
        for mut object in
            [self.list("machinedeployments"), self.list("machinesets"), self.nodes_on(self.server)].concat()
        {
            object["metadata"]["managedFields"].take();
            let text = object.to_string();
            for mark in ["mcmctl/rollout", "mcmctl/fence", "External", "PreferNoSchedule", "scale-down-disabled"] {
                assert!(!text.contains(mark), "{mark} is left on {text}");
            }
        }
        self.referee.read(|log| log.figures)
    }
}
