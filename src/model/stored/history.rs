//! A pool's revisions: a deployment's are its sets, and a bare set carries its own in an annotation.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::format;
use crate::model::objects::{Set, Template, keys};
use crate::model::problem::Problem;
use crate::model::values::Time;

const VERSION: u64 = 1;
const KEPT: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub revision: u64,
    pub machine_set: String,
    pub created: Time,
    pub template: Template,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change_cause: Option<String>,
    /// Whether a rollback made it.
    #[serde(default)]
    pub rollback: bool,
    /// The numbers that a deployment's set had before it was reused.
    #[serde(skip)]
    pub earlier: Vec<u64>,
    /// Its rollout was given up before it ended, so it is nothing to go back to.
    #[serde(skip)]
    pub given_up: bool,
}

impl Revision {
    pub fn of(set: &Set, revision: u64) -> Self {
        Self {
            revision,
            machine_set: set.name().to_owned(),
            created: set.meta.created,
            template: set.template.with_label(keys::HASH, None),
            change_cause: set.change_cause(),
            rollback: set.meta.number(keys::ROLLBACK_REVISION) == Some(revision),
            earlier: set.earlier_revisions(),
            given_up: set.was_given_up(),
        }
    }
}

/// The revision of this number, or else the one that once had it.
pub fn find(revisions: &[Revision], number: u64) -> Result<&Revision, Problem> {
    let exact = revisions.iter().find(|entry| entry.revision == number);
    exact.or_else(|| revisions.iter().find(|entry| entry.earlier.contains(&number))).ok_or_else(|| {
        let known: Vec<String> = revisions.iter().map(|entry| entry.revision.to_string()).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Problem::new(format!("there is no revision {number}; the known revisions are: {known}"))
    })
}

/// The history of a bare set, oldest first. `docs/stored-data.md` gives its format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub version: u64,
    pub revisions: Vec<Revision>,
    /// The set that this one replaced, by which a finished command is recognised when it runs again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predecessor: Option<String>,
    /// The label that mcmctl added to the set's selector, if it is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_key: Option<String>,
}

impl History {
    /// What the set's annotation says; empty if it has none.
    pub fn stored(set: &Set) -> Result<Self, Problem> {
        let Some(text) = set.meta.annotation(keys::HISTORY) else {
            return Ok(Self { version: VERSION, revisions: Vec::new(), predecessor: None, label_key: None });
        };
        format::open(text, VERSION).map_err(|cause| {
            let (name, namespace) = (set.name(), &set.meta.namespace);
            Problem::new(format!("the history of mcs/{name} {cause}")).hint(format!(
                "to start a new history: `kubectl -n {namespace} annotate machineset {name} {}-`",
                keys::HISTORY
            ))
        })
    }

    /// The stored history, ending with what the set runs now: it may be new to mcmctl, or edited since.
    pub fn of(set: &Set) -> Result<Self, Problem> {
        let mut history = Self::stored(set)?;
        let template = history.plain(&set.template);
        match history.revisions.last_mut() {
            Some(last) if last.template.same_machines(&template) => last.template = template,
            _ => history.push(Revision { template, ..Revision::of(set, 0) }),
        }
        Ok(history)
    }

    /// The template without the label that mcmctl added.
    pub fn plain(&self, template: &Template) -> Template {
        template.with_label(self.label_key.as_deref().unwrap_or(keys::HASH), None)
    }

    /// The number of the revision that a rollout to this template ends on.
    pub fn number_for(&self, template: &Template) -> u64 {
        match self.revisions.last() {
            None => 1,
            Some(last) if last.template.same_machines(template) => last.revision,
            Some(last) => last.revision + 1,
        }
    }

    /// Adds a revision under the next number. One that replaces no machine amends the last.
    pub fn push(&mut self, mut entry: Revision) {
        entry.revision = self.number_for(&entry.template);
        if let Some(amended) = self.revisions.pop_if(|last| last.revision == entry.revision) {
            entry.created = amended.created;
        }
        self.revisions.push(entry);
        self.revisions.drain(..self.revisions.len().saturating_sub(KEPT));
    }

    pub fn encode(&self) -> String {
        json!(self).to_string()
    }

    /// Leaves out the oldest revisions until the rest fit in `room` bytes. The newest always stays.
    pub fn encode_within(mut self, room: usize) -> String {
        while self.revisions.len() > 1 && self.encode().len() > room {
            self.revisions.remove(0);
        }
        self.encode()
    }
}
