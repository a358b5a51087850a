//! Records what is done to a world, and what the planner decides in answer.

use std::cell::RefCell;
use std::rc::Rc;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::Sandbox;
use tokio::time::Instant;
use tracing::subscriber::DefaultGuard;

use super::decisions;
use super::page::{self, Entry, Moment, SetState};
use crate::world::referee::{class, is_running, name, objects, replicas};
use crate::world::{Client, Run, World};

pub struct Story {
    pub world: Rc<World>,
    recorder: Rc<Recorder>,
    _listening: DefaultGuard,
}

struct Recorder {
    sandbox: Sandbox,
    began: Instant,
    moments: RefCell<Vec<Moment>>,
}

impl Recorder {
    fn note(&self, entry: Entry) {
        let moment = Moment { time: self.began.elapsed(), sets: sets_in(&self.sandbox), entry };
        self.moments.borrow_mut().push(moment);
    }
}

fn sets_in(sandbox: &Sandbox) -> Vec<SetState> {
    let store = sandbox.store();
    let mut sets = Vec::new();
    for set in objects(&store, Kind::Set) {
        let uid = &set["metadata"]["uid"];
        let is_owned = |machine: &&serde_json::Value| machine["metadata"]["ownerReferences"][0]["uid"] == *uid;
        let machines: Vec<_> = objects(&store, Kind::Machine).filter(is_owned).collect();
        sets.push(SetState {
            uid: uid.to_string(),
            name: name(set),
            class: class(set).to_owned(),
            replicas: replicas(set),
            running: machines.iter().filter(|machine| is_running(machine)).count(),
            terminating: machines.iter().filter(|machine| machine["metadata"]["deletionTimestamp"].is_string()).count(),
        });
    }
    sets
}

impl Story {
    pub fn begin(world: Rc<World>, opening: &str) -> Self {
        let recorder =
            Rc::new(Recorder { sandbox: world.sandbox.clone(), began: Instant::now(), moments: RefCell::default() });
        recorder.note(Entry::Remark(opening.to_owned()));
        let listener = recorder.clone();
        let _listening = decisions::listen(move |decision| listener.note(Entry::Decision(decision)));
        Self { world, recorder, _listening }
    }

    /// Tells the reader of something that happens outside mcmctl.
    pub fn remark(&self, text: &str) {
        self.recorder.note(Entry::Remark(text.to_owned()));
    }

    pub fn start(&self, command: &str) -> Client {
        self.recorder.note(Entry::Command(command.to_owned()));
        self.world.start(command)
    }

    /// Waits for the command's end, which must be with this exit code.
    pub async fn end(&self, client: Client, code: u8) {
        self.note_exit(client.end().await, code);
    }

    pub async fn run(&self, command: &str, code: u8) {
        self.end(self.start(command), code).await;
    }

    pub async fn press_ctrl_c(&self, client: Client) {
        self.remark("The operator presses Ctrl-C.");
        self.note_exit(client.interrupt().await, 130);
    }

    fn note_exit(&self, run: Run, code: u8) {
        let run = run.exits(code);
        let from_error_on = run.err.lines().skip_while(|line| !line.starts_with("error:"));
        let error: Vec<&str> = from_error_on.take_while(|line| !line.starts_with("hint:")).map(str::trim).collect();
        let last_words =
            if error.is_empty() { run.out.lines().last().unwrap_or_default().to_owned() } else { error.join("; ") };
        self.recorder.note(Entry::Exit { code, last_words });
    }

    pub fn transcript(&self) -> String {
        page::write(&self.recorder.moments.borrow())
    }
}
