//! Steers which machines MCM deletes on a scale-down, through their priority.

use serde_json::json;

use super::memory::Memory;
use super::{Next, Run};
use crate::model::keys;
use crate::model::kind::Kind;
use crate::model::machine::Machine;
use crate::model::request::Request;
use crate::model::view::{PoolView, SetView};

impl Run<'_> {
    /// Moves unavailable machines to the front of MCM's order, where it would take an available one first.
    pub(super) fn demote(&self, set: SetView, most: u32) -> Option<Next> {
        // The controller may be deleting a doomed machine now; a new order would then make it look safe.
        if set.doomed() > 0 {
            return None;
        }
        let unavailable = set.survivors().filter(|machine| !self.is_available(set, machine));
        put_before(set.survivors().next()?.priority(), unavailable.take(most as usize))
    }

    /// Lowers the set to `to`, so that of its living machines the first `victims` survivors go, and no others.
    ///
    /// Of the Running machines MCM deletes the oldest. So a victim that turns Running before MCM acts would be
    /// spared, and one that has passed `--min-ready` or `--check`, or is about to, would go in its place.
    pub(super) fn cut(&self, memory: &mut Memory, set: SetView, to: u32, victims: usize) -> Option<Next> {
        let gated = self.view.is_target(set) && (self.record.options.check || !self.rules.min_ready.is_zero());
        let kept = if gated { set.survivors().skip(victims).map(Machine::priority).min() } else { None };
        let Some(kept) = kept else { return self.resize(memory, set, to) };
        let just_listed = std::mem::take(&mut memory.listed_for_cut);
        let loose = set
            .survivors()
            .take(victims)
            .filter(|machine| !self.is_available(set, machine) && machine.priority() >= kept);
        if let Some(next) = put_before(kept, loose) {
            // As in `demote`, a new order must not make a doomed machine look available.
            let mut doomed = set.members.living().take(set.doomed() as usize);
            return (!doomed.any(|machine| self.is_available(set, machine))).then_some(next);
        }
        // A late watch may hide machines that are about to run. One that a fresh list lacks has yet to boot.
        if set.living() < set.set.replicas && !just_listed {
            memory.listed_for_cut = true;
            return Some(Next::Refresh);
        }
        self.resize(memory, set, to)
    }
}

/// Has MCM delete the machines before any of the given priority. It takes preserved ones last in any case.
fn put_before<'a>(priority: i64, machines: impl Iterator<Item = &'a Machine>) -> Option<Next> {
    let lower = priority.saturating_sub(1).to_string();
    let requests: Vec<Request> = (machines.filter(|machine| machine.preserved_until.is_none()))
        .map(|machine| {
            let before = machine.meta.annotation(keys::PRIORITY_BEFORE);
            let before = before.or(machine.meta.annotation(keys::PRIORITY)).unwrap_or_default();
            set_priority(machine, Some(&lower), Some(before))
        })
        .collect();
    (!requests.is_empty()).then_some(Next::WriteAll(requests))
}

pub fn set_priority(machine: &Machine, priority: Option<&str>, before: Option<&str>) -> Request {
    let annotations = json!({keys::PRIORITY: priority, keys::PRIORITY_BEFORE: before});
    Request::merge(Kind::Machine, &machine.meta, json!({"metadata": {"annotations": annotations}}))
}

/// Puts back the priority of machines that were demoted and then stayed.
pub fn restore_priorities(view: &PoolView) -> Option<Next> {
    let demoted = view.sets.iter().flat_map(|set| set.survivors());
    let requests: Vec<Request> = demoted
        .filter_map(|machine| {
            let before = machine.meta.annotation(keys::PRIORITY_BEFORE)?;
            Some(set_priority(machine, Some(before).filter(|before| !before.is_empty()), None))
        })
        .collect();
    (!requests.is_empty()).then_some(Next::WriteAll(requests))
}
