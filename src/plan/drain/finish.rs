//! Ends drains: by having MCM delete the machine, or by putting it back for the floor.

use std::collections::BTreeSet;
use std::time::Duration;

use super::context::Context;
use super::cordon;
use crate::model::event::DrainStage;
use crate::model::objects::{Machine, Withdrawal};
use crate::plan::capacity::{resize, victims};
use crate::plan::gates::verify;
use crate::plan::ledger::Account;
use crate::plan::run::Memory;
use crate::plan::run::memory::fingerprint;
use crate::plan::step::{Action, Look, Step, Wait};

/// A machine that served has been lost since the drains began, and a withdrawn one can take its place.
pub fn put_back_for_the_floor(context: &Context) -> Step {
    let rollout = context.rollout;
    let lacking = rollout.rules.bounds.floor.saturating_sub(victims::serving(rollout).all);
    let healthy = context.withdrawn.iter().map(|(_, machine)| *machine).filter(|machine| machine.is_healthy());
    let needed: Vec<&Machine> = healthy.take(lacking as usize).collect();
    cordon::put_back(rollout.surroundings, &needed, "the floor needs it")
}

/// What is to be done with a withdrawn machine.
enum Fate {
    Delete,
    /// It may go once `--verify` has passed.
    Verify,
    /// It is drained, and has to stay for now. The time is noted so that `--keep-drained` survives a crash.
    NoteDrained,
    Stay(Wait),
}

/// `evict` is the step that moves more Pods, which a verification holds back.
pub fn next(context: &Context, memory: &mut Memory, evict: impl FnOnce(&mut Memory) -> Step) -> Step {
    let rollout = context.rollout;
    let (mut to_delete, mut to_verify, mut to_note, mut waits) = (Vec::new(), Vec::new(), Vec::new(), Step::Done);

    for &(set, machine) in &context.withdrawn {
        match fate(context, memory, machine) {
            Fate::Delete => to_delete.push((set, machine)),
            Fate::Verify => to_verify.push(machine),
            Fate::NoteDrained => to_note.push(machine),
            Fate::Stay(wait) => waits = waits.meanwhile(|| Step::Wait(wait)),
        }
    }
    if !to_note.is_empty() {
        let event = cordon::event(DrainStage::Kept, &to_note, |names| {
            format!("drained {names}; going back would now take seconds")
        });
        let note = |machine: &&Machine| {
            let kept_before = rollout.record.kept.get(&fingerprint(&machine.meta.uid)).copied().unwrap_or(0);
            cordon::note_withdrawal(machine, Some(Withdrawal::Drained(rollout.now - Duration::from_secs(kept_before))))
        };
        let requests = to_note.iter().map(note).collect();
        return Step::Act(
            Action::WriteAll(requests, Some(event)),
            "the machines are drained, and are to be kept for now",
        );
    }
    let deletions = Step::for_any(rollout.view.old_sets(), |set| {
        let of_this_set = to_delete.iter().filter(|(owner, _)| owner.is(set));
        resize::remove_withdrawn(rollout, memory, set, &of_this_set.map(|(_, machine)| *machine).collect::<Vec<_>>())
    });
    if deletions.acts() {
        let nodes = to_delete.iter().filter_map(|(_, machine)| machine.node()).map(str::to_owned).collect();
        let because = "a silent watch would hide a Pod that has come to a drained Node";
        return memory
            .course
            .drains
            .require_look(Look { nodes, ..Look::default() }, rollout.now, because)
            .then(|| deletions);
    }
    if !to_verify.is_empty() {
        // No further Pod moves meanwhile, as one that is on its way could fail the command by itself.
        memory.course.drains.stop_idling();
        let verification =
            match context.ledger.short_accounts().all(|account| context.room.depends_on_a_deletion(account)) {
                true => verify::before(&to_verify, rollout, memory),
                false => Step::wait("the moved Pods have to be ready before they are verified"),
            };
        return verification.meanwhile(|| deletions).meanwhile(|| waits);
    }
    deletions.meanwhile(|| waits).meanwhile(|| evict(memory))
}

fn fate(context: &Context, memory: &Memory, machine: &Machine) -> Fate {
    let rollout = context.rollout;
    if !context.is_emptied(memory, machine) {
        return Fate::Stay(Wait::because("the machine is not empty"));
    }
    let displaced_here = memory.course.drains.drains.get(machine.name()).and_then(|drain| drain.displaced.as_ref());
    // An ill machine that has given up Pods may be well again in seconds, and is then the place for them to go back to.
    let has_given_up_no_pod =
        displaced_here.is_some_and(BTreeSet::is_empty) && machine.withdrawal == Some(Withdrawal::Draining);
    if !machine.is_healthy() && (has_given_up_no_pod || context.occupants(machine).is_beyond_draining()) {
        return Fate::Delete;
    }
    let still_has_pods = |other: &Machine| !context.is_emptied(memory, other) && context.could_give_evidence(other);
    if context.needs_evidence() && context.withdrawn.iter().any(|(_, other)| still_has_pods(other)) {
        return Fate::Stay(Wait::because("no Pod has tried the new class yet"));
    }
    // A workload that has yet to prove the new class speaks against deleting any machine, wherever its Pod came from.
    let concerns_machine = |account: &&Account| {
        displaced_here.is_none_or(|displaced| displaced.contains(&account.id)) || !account.is_proven
    };
    let mut awaited = context.ledger.short_accounts().filter(concerns_machine).peekable();
    if awaited.peek().is_some() {
        return match awaited.all(|account| context.room.depends_on_a_deletion(account)) {
            true => Fate::Delete,
            false => Fate::Stay(Wait::because("the Pods that were moved have yet to become ready")),
        };
    }
    let last_step = if verify::is_due_before(machine, rollout, memory) { Fate::Verify } else { Fate::Delete };
    let is_kept = rollout.rules.canary.is_some() || !context.rules.keep.is_zero();
    if !is_kept || context.room.is_lacking() || context.room.is_lacking_for_canary(rollout) {
        return last_step;
    }
    let Some(Withdrawal::Drained(since)) = machine.withdrawal else { return Fate::NoteDrained };
    let kept_until = since + context.rules.keep;
    if rollout.rules.canary.is_some() {
        Fate::Stay(Wait::because("the drained machine stays until the canary has passed"))
    } else if kept_until > rollout.now {
        Fate::Stay(Wait::by_choice(&format!("--keep-drained to end for {}", machine.name()), kept_until))
    } else {
        last_step
    }
}
