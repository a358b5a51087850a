//! The Pods that have been moved have to work again. `--timeout` is how long they get.

mod controllers;
mod early_failure;
mod flags;
mod trouble;

pub use self::controllers::READ_EVERY;
pub use self::flags::Flags;

use super::gate::{Gate, HeldBack, Judgement, Proof};
use crate::model::objects::{Machine, Withdrawal};
use crate::model::pods::Pod;
use crate::model::pool::SetView;
use crate::model::right::Right;
use crate::model::stored::record::{Options, Record};
use crate::plan::gates::needs::{Needs, OwnFlags};
use crate::plan::gates::steadiness;
use crate::plan::ledger::{Account, Ledger};
use crate::plan::run::{Memory, Rollout, Rules};
use crate::plan::step::{Step, Wait};

pub const NAME: &str = "pods";

pub struct MovedPods;

impl Gate for MovedPods {
    fn names(&self, _: &Record, rules: &Rules) -> Vec<&'static str> {
        Vec::from_iter(rules.drain.map(|_| NAME))
    }

    fn has_evidence(&self, rollout: &Rollout, _: &Memory) -> bool {
        rollout.ledger.is_some_and(|ledger| ledger.has_evidence() && ledger.is_complete())
    }

    fn needs(&self, options: &Options) -> Needs {
        if options.drains() { Needs { pods: true, rights: &Right::TO_DRAIN, command: None } } else { Needs::default() }
    }

    fn own_flags(&self) -> Option<OwnFlags> {
        OwnFlags::of::<Flags>()
    }

    /// After a failure that the Pods had a part in, a new machine counts as proven only if they work on it. The stop
    /// removes the others, or they would go on attracting Pods.
    fn holds_back(&self, rollout: &Rollout) -> HeldBack {
        let is_amiss = |ledger: &Ledger| !ledger.is_complete() || early_failure::turned_away(rollout, ledger).is_some();
        let applies = rollout.has_failed && !rollout.record.is_abort() && rollout.ledger.is_some_and(is_amiss);
        if applies { HeldBack::AnyMachine } else { HeldBack::NoMachine }
    }

    fn has_passed(&self, rollout: &Rollout, machine: &Machine) -> bool {
        let Some((occupants, ledger)) = rollout.occupants(machine).zip(rollout.ledger) else { return true };
        let is_failing = |pod: &Pod| !pod.is_steady() && pod.replica_of().is_some_and(|id| ledger.is_short(id));
        occupants.to_move().any(Pod::is_steady) && !occupants.to_move().any(is_failing)
    }

    fn judge(&self, rollout: &Rollout, memory: &mut Memory, _: SetView, _: Proof) -> Judgement {
        let Some(ledger) = rollout.ledger else {
            let has_moved_pods = rollout.rules.drain.is_some() && !rollout.record.displaced.is_empty();
            return if has_moved_pods {
                Judgement::Wait(Wait::because("the Pods cannot be read"))
            } else {
                Judgement::Pass
            };
        };
        if let Some(reason) = early_failure::turned_away(rollout, ledger) {
            return Judgement::Fail(reason);
        }
        let broken = match rollout.record.is_abort() {
            true => Step::Done,
            false => early_failure::broken_beside_kept_machines(rollout, memory, ledger)
                .meanwhile(|| early_failure::crashing_or_rejected(rollout, memory, ledger)),
        };
        let step = trouble::note(rollout, memory, ledger)
            .meanwhile(|| broken)
            .meanwhile(|| see_pods_stay_ready(rollout, memory, ledger))
            .meanwhile(|| controllers::follow(rollout, memory, ledger));
        step.meanwhile(|| await_recovery(ledger)).into()
    }
}

fn await_recovery(ledger: &Ledger) -> Step {
    if ledger.is_complete() {
        return Step::Done;
    }
    let owed_time = ledger.short_accounts().filter_map(|account| account.is_owed_time_until).min();
    let is_by_choice = ledger.short_accounts().all(Account::is_only_slow);
    Step::Wait(Wait { is_by_choice, until: owed_time, ..Wait::because("waiting for the moved Pods to be ready") })
}

fn see_pods_stay_ready(rollout: &Rollout, memory: &Memory, ledger: &Ledger) -> Step {
    let awaited = ledger.accounts().flat_map(Account::awaited).map(|moved| moved.pod);
    let step = steadiness::confirm(awaited, memory, rollout.now);
    if ledger.is_complete() { step.unless_blocked() } else { step }
}

/// How many old machines a canary of this size drains, so that it carries real Pods.
///
/// A canary of 2 in a pool of 10 drains 2. If the ceiling has already cost the pool 1 old machine, it drains 1 more.
pub fn drains_for_canary(rollout: &Rollout, canary: u32) -> u32 {
    let old_replicas = rollout.old_replicas();
    let gone_already = rollout.desired().saturating_sub(old_replicas);
    canary.saturating_sub(gone_already).min(old_replicas)
}

/// The short workloads that `--timeout` runs for.
pub fn overdue_accounts<'a>(
    rollout: &Rollout<'a>,
    memory: &'a Memory,
) -> impl Iterator<Item = &'a Account<'a>> + Clone {
    let short = rollout.ledger.into_iter().flat_map(Ledger::short_accounts);
    short.filter(|account| !account.is_only_slow() && !controllers::may_make_none(memory, account))
}

/// Whether the canary's old machines are drained, and their Pods work. Under `--no-drain` there is nothing to wait for.
pub fn canary_is_loaded(rollout: &Rollout, canary: u32) -> bool {
    if rollout.rules.drain.is_none() {
        return true;
    }
    let is_drained = |(_, machine): &(SetView, &Machine)| matches!(machine.withdrawal, Some(Withdrawal::Drained(_)));
    let drained = rollout.view.withdrawn().filter(is_drained).count() as u32;
    drained >= drains_for_canary(rollout, canary) && rollout.ledger.is_some_and(Ledger::is_complete)
}

/// Whether the Pods have been seen to work on the target, or there are none to try. Under `--no-drain` nobody asks.
pub fn have_run_on(rollout: &Rollout, target: SetView) -> bool {
    if rollout.rules.drain.is_none() {
        return true;
    }
    let Rollout { view, surroundings, now, .. } = *rollout;
    let Some((pods, ledger)) = surroundings.pods.last_seen().zip(Ledger::last_seen(view, surroundings, now)) else {
        return false;
    };
    let has_pod = |set: SetView, counts: fn(&Pod) -> bool| {
        let mut on_its_nodes = set.members.living().filter_map(Machine::node).flat_map(|node| pods.to_move(node));
        on_its_nodes.any(|pod| counts(pod) && pod.replica_of().is_some())
    };
    let had_none_to_try = !view.old_sets().any(|old| has_pod(old, Pod::is_ready));
    ledger.short_accounts().all(|account| account.is_proven) && (had_none_to_try || has_pod(target, Pod::is_steady))
}
