//! Runs the operator's commands: `--check`, `--verify`, `--while` and `--notify`.

use std::collections::VecDeque;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::timeout;

use crate::model::event::name_of_command;
use crate::model::objects::meta::text;
use crate::model::pool::PoolId;
use crate::model::problem::list_some;
use crate::model::values::duration;
use crate::plan::step::{Batch, CheckFailure};

/// How much of the end of the output is kept.
const OUTPUT_KEPT: usize = 16 * 1024;

/// The codes with which a shell says that a command is not executable, and that it was not found.
const NOT_RUN: [i32; 2] = [126, 127];
const NOTIFY_LIMIT: Duration = Duration::from_secs(30);
const BRAKE_LIMIT: Duration = Duration::from_secs(10);
const LAST_WORDS_SHOWN: usize = 200;

pub struct Checked {
    pub result: Result<(), CheckFailure>,
    pub output: String,
}

/// What a command has done instead of succeeding.
pub struct Mishap {
    pub what: String,
    /// The last line of its output. It may hold anything, so it is shown and never stored.
    pub last_words: Option<String>,
}

/// Ends the check's whole process group, also when the run is dropped.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            // The group is gone already if the check left no child.
            killpg(Pid::from_raw(id as i32), Signal::SIGKILL).ok();
        }
    }
}

/// Whatever carries out the operator's commands.
#[async_trait(?Send)]
pub trait Checker {
    async fn run(&self, command: &str, namespace: &str, pool: &PoolId, batch: &Batch) -> Checked;

    /// Gives the command this line on its standard input.
    async fn notify(&self, command: &str, line: &str) -> Result<(), Mishap>;
    async fn ask_brake(&self, command: &str, pool: &PoolId, class: &str) -> Result<(), Mishap>;
}

/// Runs the command through `/bin/sh`.
pub struct Shell;

#[async_trait(?Send)]
impl Checker for Shell {
    async fn run(&self, command: &str, namespace: &str, pool: &PoolId, batch: &Batch) -> Checked {
        let mut output = VecDeque::new();
        let limit = batch.timeout.unwrap_or(Duration::MAX);
        let check = format!("the {} of {}", name_of_command(batch.flag), list_some(batch.machines.iter(), 3));
        let of_batch = [
            ("MCMCTL_STAGE", text(&json!(batch.stage)).to_owned()),
            ("MCMCTL_MACHINES", batch.machines.join(" ")),
            ("MCMCTL_NODES", batch.nodes.join(" ")),
        ];
        let environment = [about(namespace, pool, &batch.class), of_batch].concat();
        let result = match timeout(limit, execute(command, &environment, "", &mut output)).await {
            Ok(Ok(status)) if status.success() => Ok(()),
            Ok(Ok(status)) if status.code().is_some_and(|code| NOT_RUN.contains(&code)) => {
                Err(CheckFailure::NotRun(format!("{check} could not be run ({status})")))
            }
            Ok(Ok(status)) => Err(CheckFailure::Verdict(format!("{check} failed ({status})"))),
            Ok(Err(error)) => Err(CheckFailure::NotRun(format!("{check} could not be run ({error})"))),
            Err(_) => Err(CheckFailure::Verdict(format!("{check} did not end within {}", duration::brief(limit)))),
        };
        Checked { result, output: String::from_utf8_lossy(output.make_contiguous()).into_owned() }
    }

    async fn notify(&self, command: &str, line: &str) -> Result<(), Mishap> {
        succeed_within(NOTIFY_LIMIT, command, &[], line).await
    }

    async fn ask_brake(&self, command: &str, pool: &PoolId, class: &str) -> Result<(), Mishap> {
        succeed_within(BRAKE_LIMIT, command, &about(&pool.place.namespace, pool, class), "").await
    }
}

fn about(namespace: &str, pool: &PoolId, class: &str) -> [(&'static str, String); 3] {
    [("MCMCTL_NAMESPACE", namespace.to_owned()), ("MCMCTL_POOL", pool.to_string()), ("MCMCTL_CLASS", class.to_owned())]
}

async fn succeed_within(
    limit: Duration,
    command: &str,
    environment: &[(&str, String)],
    input: &str,
) -> Result<(), Mishap> {
    let mut output = VecDeque::new();
    let what = match timeout(limit, execute(command, environment, input, &mut output)).await {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("has failed ({status})"),
        Ok(Err(error)) => format!("could not be run ({error})"),
        Err(_) => format!("did not end within {}", duration::brief(limit)),
    };
    let output = String::from_utf8_lossy(output.make_contiguous());
    Err(Mishap { what, last_words: output.lines().last().map(|line| line.chars().take(LAST_WORDS_SHOWN).collect()) })
}

async fn execute(
    command: &str,
    environment: &[(&str, String)],
    input: &str,
    output: &mut VecDeque<u8>,
) -> std::io::Result<ExitStatus> {
    let (reader, writer) = std::io::pipe()?;
    // What comes from the cluster reaches the command only through its environment and its input.
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .envs(environment.iter().cloned())
        .stdin(Stdio::piped())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    let group = Group(child.id());
    if let Some(mut stdin) = child.stdin.take() {
        // A command need not read it.
        stdin.write_all(input.as_bytes()).await.ok();
    }
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut collect = async || {
        let mut chunk = [0; 4096];
        while let Ok(length @ 1..) = reader.read(&mut chunk).await {
            output.extend(&chunk[..length]);
            output.drain(..output.len().saturating_sub(OUTPUT_KEPT));
        }
    };
    // A child of the check may keep the pipe open, so its end is not waited for.
    let status = tokio::select! {
        status = child.wait() => status,
        () = collect() => child.wait().await,
    };
    drop(group);
    timeout(Duration::from_millis(200), collect()).await.ok();
    status
}
