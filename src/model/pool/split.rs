//! Shows the one set of a `replace` as two, an old one and a target, so that it can be planned like any rollout.
//!
//! The surge does not come from raising the set, which any reconcile would undo. A chosen machine is *detached* from the
//! set, which then builds another. So a set of 3 with 2 chosen machines, 1 of them detached, has 3 + 1 machines. It is
//! shown as an old set of 2, and a target of 2: the machine that was not chosen, and the new one.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::rc::Rc;

use serde_json::json;

use super::members::Members;
use crate::model::objects::{Machine, Set, keys};
use crate::model::stored::record::Replacing;

/// One of the two. Its JSON is the real set's, and its `replicas` and its machines are its share.
#[derive(Clone, Debug)]
pub struct Part {
    pub set: Set,
    pub members: Members,
}

#[derive(Clone, Debug)]
pub struct Split {
    pub old: Part,
    pub target: Part,
}

/// What there is to split.
pub struct Whole<'a> {
    pub set: &'a Set,
    pub members: &'a Members,
    pub detached: Vec<&'a Rc<Machine>>,
}

impl Whole<'_> {
    fn all(&self) -> impl Iterator<Item = &Rc<Machine>> {
        self.members.shared().chain(self.detached.iter().copied())
    }

    /// The machines that the set has too many, and that MCM is about to delete.
    fn doomed(&self) -> HashSet<&str> {
        let excess = self.members.living().len().saturating_sub(self.set.replicas as usize);
        self.members.living().take(excess).map(Machine::name).collect()
    }

    fn living_detached(&self) -> impl Iterator<Item = &Machine> {
        self.detached.iter().map(|machine| &***machine).filter(|machine| !machine.is_leaving())
    }

    /// Going forwards, the old machines are the chosen ones. MCM would delete any other before one that it preserves.
    pub fn forwards(&self, replacing: &Replacing) -> Split {
        let is_old = |machine: &Machine| {
            machine.detached_from().is_some() || replacing.is_chosen(machine) && machine.preserved_until.is_none()
        };
        let doomed = self.doomed();
        let staying = self.all().filter(|machine| !machine.is_leaving() && !doomed.contains(machine.name()));
        self.split(staying.filter(|machine| is_old(machine)).count(), is_old)
    }

    /// In an abort the pool has one machine too many for each that is detached. That is the detached one if it is ill,
    /// and otherwise a replacement.
    pub fn backwards(&self, replacing: &Replacing) -> Split {
        let doomed = self.doomed();
        let vacancies = (self.set.replicas as usize).saturating_sub(self.members.living().len());
        let returning = self.living_detached().filter(|machine| machine.is_healthy()).count();
        let mut new: Vec<&Machine> = self
            .members
            .living()
            .filter(|machine| replacing.is_new(machine) && !doomed.contains(machine.name()))
            .collect();
        new.sort_by_key(|machine| (machine.withdrawal.is_none(), machine.is_healthy(), Reverse(machine.meta.created)));
        let abandoned: HashSet<&str> =
            new.into_iter().take(returning.saturating_sub(vacancies)).map(Machine::name).collect();
        let is_old = |machine: &Machine| {
            let is_going = machine.is_leaving() || doomed.contains(machine.name());
            let is_ill_and_detached = machine.detached_from().is_some() && !machine.is_healthy();
            is_going || is_ill_and_detached || abandoned.contains(machine.name())
        };
        // After a shrink there may be no replacement left to give up. The target is then above its size, and is cut.
        let ill = self.living_detached().count() - returning;
        self.split(ill + vacancies.min(returning) + abandoned.len(), is_old)
    }

    fn split(&self, old_replicas: usize, is_old: impl Fn(&Machine) -> bool) -> Split {
        let all_replicas = self.set.replicas + self.living_detached().count() as u32;
        let part = |replicas: u32| {
            let mut set = self.set.clone();
            set.0.replicas = replicas;
            Part { set, members: Members::default() }
        };
        let mut old = part(old_replicas as u32);
        let mut target = part(all_replicas.saturating_sub(old_replicas as u32));
        for machine in self.all() {
            if is_old(machine) { &mut old } else { &mut target }.members.insert(machine);
        }
        // The template, the revision and the failures are the target's alone, or they would be found twice.
        let old_set = &mut old.set.0;
        old_set.template = old_set.template.with_label(keys::DETACHED, Some(""));
        old_set.meta.annotations.remove(keys::REVISION);
        old_set.json["status"] = json!({"observedGeneration": self.set.status()["observedGeneration"]});
        Split { old, target }
    }
}
