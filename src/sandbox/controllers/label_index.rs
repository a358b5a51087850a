//! Remembers which Machines have the labels that their set wants, so that a reconcile need not look at them all.
//!
//! A rollout reconciles a set several times for each machine. Were each to walk the set, a preview of 4,000 machines
//! would take 64 times as long as one of 500.

use std::collections::{BTreeSet, HashMap};

use crate::cluster::Change;
use crate::model::objects::{Kind, Labels, Machine, Object, Set};
use crate::model::pool::Snapshot;
use crate::model::values::Selector;

#[derive(Default)]
pub struct LabelIndex {
    by_set_uid: HashMap<String, Inspection>,
}

/// What a set wanted when its Machines were last looked at.
struct Inspection {
    selector: Selector,
    template_labels: Labels,
    /// The Machines that did not fit then, or have changed since.
    suspects: BTreeSet<String>,
}

pub fn has_all(machine: &Machine, labels: &Labels) -> bool {
    labels.iter().all(|(key, value)| machine.meta.labels.get(key) == Some(value))
}

impl LabelIndex {
    pub fn note(&mut self, change: &Change) {
        match change {
            Change::Updated(Object::Machine(machine)) => {
                let inspection = machine.meta.controller().and_then(|set| self.by_set_uid.get_mut(&set.uid));
                if let Some(inspection) = inspection {
                    inspection.suspects.insert(machine.name().to_owned());
                }
            }
            Change::Deleted(Object::Set(set)) => drop(self.by_set_uid.remove(&set.meta.uid)),
            _ => {}
        }
    }

    /// The set's Machines that may not match its selector or may lack a label of its template. The others are known
    /// to fit.
    pub fn suspects<'a>(&mut self, world: &'a Snapshot, set: &Set) -> Vec<&'a Machine> {
        let template_labels = set.template.labels();
        let still_valid = |last: &&Inspection| last.selector == set.selector && last.template_labels == template_labels;
        let machines: Vec<&Machine> = match self.by_set_uid.get(&set.meta.uid).filter(still_valid) {
            Some(last) => {
                let existing = last.suspects.iter().filter_map(|name| world.machines.get(name));
                let owned = existing.filter(|machine| machine.meta.is_controlled_by(Kind::Set, &set.meta));
                owned.map(AsRef::as_ref).collect()
            }
            None => world.members(set).all().collect(),
        };
        let fits = |machine: &Machine| set.selector.matches(&machine.meta.labels) && has_all(machine, &template_labels);
        let misfits = machines.iter().filter(|machine| !fits(machine));
        let suspects = misfits.map(|machine| machine.name().to_owned()).collect();
        let inspection = Inspection { selector: set.selector.clone(), template_labels, suspects };
        self.by_set_uid.insert(set.meta.uid.clone(), inspection);
        machines
    }
}
