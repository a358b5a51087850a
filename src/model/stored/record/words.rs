//! What a rollout changes, in words. A restart keeps its class, so the classes alone do not say.

use super::purpose::Purpose;
use super::rollout::Record;
use crate::model::problem::machines;

impl Record {
    /// The ID of the restart that the rollout carries out.
    pub fn restart_id(&self) -> Option<&str> {
        let id = self.target.template.restart_id().filter(|_| !self.goes_back())?;
        (Some(id) != self.source.template.restart_id()).then_some(id)
    }

    pub fn goes_back(&self) -> bool {
        matches!(self.purpose, Purpose::Abort { .. } | Purpose::Rollback { .. })
    }

    /// Why the rollout was begun. On the way back and in a `replace`, the target's cause is that of an earlier revision.
    pub fn cause(&self) -> Option<String> {
        let of_target = self.target.change_cause.clone().filter(|_| !self.goes_back() && self.replacing.is_none());
        self.begun.as_ref().and_then(|begun| begun.cause.clone()).or(of_target)
    }

    /// Such as `class v1 -> v2`, or `restart cve-1 on class v1`.
    pub fn describe_change(&self) -> String {
        let (source, target) = (&self.source.template, &self.target.template);
        let class = target.class();
        if let Some(replacing) = &self.replacing {
            let giving_up = if self.is_abort() { "giving up the " } else { "" };
            return format!("{giving_up}replacement of {} on class {class}", machines(replacing.count()));
        }
        if source.class() != class {
            return format!("class {} -> {class}", source.class());
        }
        let undone = source.restart_id().filter(|id| self.goes_back() && target.restart_id() != Some(id));
        match (self.restart_id(), undone) {
            (Some(id), _) => format!("restart {id} on class {class}"),
            (None, Some(id)) => format!("undoing the restart {id} on class {class}"),
            (None, None) if self.replaces_machines() => format!("another template on class {class}"),
            (None, None) => format!("the pool stays on class {class}"),
        }
    }

    /// Such as `rollout from class v1 to class v2`, or `replacement of 2 machines`.
    pub fn describe_kind(&self) -> String {
        let (from, to) = (self.source.template.class(), self.target.template.class());
        match &self.replacing {
            Some(replacing) => format!("replacement of {}", machines(replacing.count())),
            None if from == to => format!("rollout ({})", self.describe_change()),
            None => format!("rollout from class {from} to class {to}"),
        }
    }

    /// What tells the new machines from the old, such as `class v2` or `the restart cve-1`.
    pub fn describe_target(&self) -> String {
        let class = self.target.template.class();
        match self.restart_id() {
            Some(id) if class == self.source.template.class() => format!("the restart {id}"),
            _ => format!("class {class}"),
        }
    }
}
