//! A pool's last runs: who ran what, and how it ended. `docs/stored-data.md` gives the format.

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;

use super::format::Unreadable;
use crate::model::event::Outcome;
use crate::model::stored::format::{self, is_default};
use crate::model::values::Time;

/// Version 2 has only added fields to version 1.
const VERSION: u64 = 2;
const KEPT: usize = 10;
/// Each text is cut to this many characters.
const LONGEST_TEXT: usize = 1000;
/// Half of what Kubernetes allows for an object's annotations.
const MOST_BYTES: usize = 128 * 1024;

/// The results that no run reports of itself.
pub const ABANDONED: &str = "abandoned";
pub const RUNNING: &str = "running";
/// What is known of an abandoned run.
pub const DIED: &str = "it was killed, or lost its connection to the cluster";

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub id: String,
    pub started: Time,
    /// As the API server names them, if it does.
    pub user: Option<String>,
    /// The process, by its own account. It is also the holder of the pool's Lease while the run lasts.
    pub holder: String,
    pub command: String,
    /// What the rollout changes, in words.
    pub change: String,
    pub change_cause: Option<String>,
    pub restart: Option<String>,
    /// The approval that let it go on from a canary.
    pub approval: Option<String>,
    /// It is shared by the runs of one `replace --limit`, on all of its pools and through all of its retries.
    pub series: Option<String>,
    pub ended: Option<Time>,
    /// Missing until the run has ended.
    pub result: Option<String>,
    pub exit_code: Option<u8>,
    pub message: Option<String>,
    /// How many runs just before this one ended in the same way, and have made room for it.
    #[serde(skip_serializing_if = "is_default")]
    pub repeats: u32,
}

impl Run {
    pub fn end(&mut self, outcome: &Outcome, now: Time) {
        self.ended = Some(now);
        self.result = Some(outcome.verdict.word());
        self.exit_code = Some(outcome.exit.code());
        self.message = Some(outcome.message.clone());
    }

    fn shorten(&mut self) {
        let optional =
            [&mut self.user, &mut self.change_cause, &mut self.restart, &mut self.approval, &mut self.message];
        for text in optional.into_iter().flatten().chain([&mut self.command, &mut self.change]) {
            if let Some((end, _)) = text.char_indices().nth(LONGEST_TEXT) {
                text.truncate(end);
            }
        }
    }

    fn is_repeated_by(&self, next: &Self) -> bool {
        (&self.user, &self.command, &self.change, &self.result, &self.message)
            == (&next.user, &next.command, &next.change, &next.result, &next.message)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    version: u64,
    /// Oldest first.
    pub runs: Vec<Run>,
}

impl Default for Runs {
    fn default() -> Self {
        Self { version: VERSION, runs: Vec::new() }
    }
}

impl Runs {
    pub fn open(text: &str) -> Result<Self, Unreadable> {
        format::open(text, VERSION).map(|stored| Self { version: VERSION, ..stored })
    }

    pub fn find(&self, id: &str) -> Option<&Run> {
        self.runs.iter().find(|run| run.id == id)
    }

    /// Adds the run, or brings its entry up to date.
    pub fn put(&mut self, mut run: Run) {
        run.shorten();
        match self.runs.iter_mut().find(|entry| entry.id == run.id) {
            Some(entry) => *entry = Run { repeats: entry.repeats, ..run },
            None => self.runs.push(run),
        }
    }

    /// Takes in the runs that the pool has had under another name.
    pub fn absorb(&mut self, mut other: Self) {
        other.runs.retain(|run| self.find(&run.id).is_none());
        self.runs.append(&mut other.runs);
        self.runs.sort_by_key(|run| run.started);
    }

    /// Lets the last run stand for the one before it too, if nothing but their times tells them apart.
    pub fn fold_repeat(&mut self) {
        if let [.., before, last] = self.runs.as_mut_slice()
            && before.is_repeated_by(last)
        {
            last.repeats = before.repeats.saturating_add(1);
            self.runs.remove(self.runs.len() - 2);
        }
    }

    /// Leaves out the oldest runs beyond ten, and more of them if the rest would not fit.
    pub fn encode(mut self) -> String {
        loop {
            let text = json!(self).to_string();
            if self.runs.len() <= 1 || self.runs.len() <= KEPT && text.len() <= MOST_BYTES {
                return text;
            }
            self.runs.remove(0);
        }
    }
}
