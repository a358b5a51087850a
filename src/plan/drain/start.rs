//! Begins drains: decides whether it is time for one, and puts the old machines in the order in which they go.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::context::Context;
use super::{cordon, fit, scout};
use crate::model::event::DrainStage;
use crate::model::objects::{Machine, Withdrawal};
use crate::model::pool::SetView;
use crate::model::problem::{Problem, counted, list_some, machines};
use crate::model::stored::record::{Options, StopCause};
use crate::plan::capacity::arithmetic::MayTake;
use crate::plan::capacity::resize;
use crate::plan::capacity::victims::{self, Cut, Order};
use crate::plan::conditions::{self, Holds};
use crate::plan::gates;
use crate::plan::pod_rules::Occupants;
use crate::plan::run::{BlockedBy, Drain, Memory, Rollout};
use crate::plan::step::{Action, Step};

/// Ranking looks at every Pod of a machine, so in a large pool it ends once it has found this many easy ones.
const ENOUGH_TO_CHOOSE_FROM: usize = 128;
/// This keeps the workloads that the record has to note within its annotation.
pub const MOST_DRAINS_AT_ONCE: usize = 32;

pub fn next(context: &Context, memory: &mut Memory, may_go: u32) -> Step {
    let wanted = may_go.saturating_sub(context.withdrawn.len() as u32);
    if wanted == 0 {
        return Step::Done;
    }
    drop_replicas_without_machines(context, memory, wanted).then(|| withdraw(context, memory, wanted))
}

/// While the Pods cannot be seen, only machines that never got a Node may go.
pub fn without_sight(rollout: &Rollout, memory: &mut Memory, may_go: u32) -> Step {
    Step::for_any(rollout.view.old_sets(), |set| {
        let (at_most, because) =
            (may_go.min(with_nothing_to_drain(rollout, set)), "these machines have no Node to drain");
        resize::lower(rollout, memory, Cut { set, at_most, may_take: MayTake::NotServing, order: Order::Keep, because })
    })
}

/// By how many replicas the set can be cut before MCM would come to a machine that may have Pods.
pub fn with_nothing_to_drain(rollout: &Rollout, set: SetView) -> u32 {
    let is_empty =
        |machine: &Machine| machine.withdrawal.is_none() && rollout.occupants(machine).is_some_and(Occupants::is_empty);
    let first_to_go =
        set.survivors().take_while(|machine| !machine.has_node() || !machine.is_healthy() && is_empty(machine));
    set.set.replicas.saturating_sub(set.living()) + first_to_go.count() as u32
}

/// A replica that has no machine, or is in a set that is being deleted, has nothing to drain.
fn drop_replicas_without_machines(context: &Context, memory: &mut Memory, wanted: u32) -> Step {
    Step::for_any(context.rollout.view.old_sets(), |set| {
        let empty_handed =
            if set.set.meta.deleted.is_some() { wanted } else { set.set.replicas.saturating_sub(set.living()) };
        let (at_most, because) = (empty_handed.min(wanted), "these replicas have no machine to drain");
        resize::lower(
            context.rollout,
            memory,
            Cut { set, at_most, may_take: MayTake::NotServing, order: Order::Keep, because },
        )
    })
}

fn withdraw(context: &Context, memory: &mut Memory, wanted: u32) -> Step {
    let rollout = context.rollout;
    let in_progress =
        context.withdrawn.iter().filter(|(_, machine)| machine.withdrawal == Some(Withdrawal::Draining)).count();
    let at_most = (wanted as usize).min(MOST_DRAINS_AT_ONCE.saturating_sub(in_progress));
    let conditions = conditions::wait_for(Holds::ServingMachines, rollout, memory);
    let may_take = if conditions.is_done() { MayTake::Any } else { MayTake::NotServing };
    let has_ill_machines =
        rollout.view.old_sets().any(|old| old.members.unhealthy().any(|machine| machine.withdrawal.is_none()));

    // Ranking looks at every Pod of the old machines, so it is done only when one of them may go.
    let may_any_go = at_most > 0 && (has_ill_machines || victims::may_take_one(rollout, memory, may_take));
    let candidates = if may_any_go { in_order(context, memory) } else { Vec::new() };
    if may_any_go && candidates.is_empty() {
        return stop_if_only_blocked_ones_are_left(context, memory, in_progress);
    }
    let in_line: Vec<&Machine> = candidates.iter().map(|(_, machine)| *machine).collect();
    let chosen = victims::choose_among(rollout, memory, candidates, at_most, may_take);
    if chosen.iter().any(|machine| fit::why_stuck(context, machine).is_some()) {
        return fit::set_aside(context, memory, &in_line);
    }
    if chosen.is_empty() {
        return conditions.then(|| Step::wait("no machine may be drained until more proven ones make up the floor"));
    }

    let drains = &mut memory.course.drains;
    for machine in &chosen {
        drains.blocked.remove(machine.name());
        drains.drains.insert(machine.name().to_owned(), Drain::beginning(rollout.now, Some(BTreeSet::new())));
    }
    let pods: usize = chosen.iter().map(|machine| context.occupants(machine).to_move().count()).sum();
    let event = cordon::event(DrainStage::Started, &chosen, |names| {
        format!("draining {names}: {} to move", counted(pods, "Pod"))
    });
    let requests = chosen.iter().map(|machine| cordon::note_withdrawal(machine, Some(Withdrawal::Draining))).collect();
    Step::Act(Action::WriteAll(requests, Some(event)), "the proven machines make up the floor without these old ones")
}

/// Ill machines come first. Then come those that can drain now, and then the rest by their obstacle. Among equals the source comes last.
/// The machine with the best scout comes first while one is needed, and otherwise the emptiest.
fn in_order<'a>(context: &Context<'a>, memory: &Memory) -> Vec<(SetView<'a>, &'a Machine)> {
    let needs_evidence = context.needs_evidence();
    let mut ranked = Vec::new();
    for set in context.rollout.view.old_sets().filter(|old| old.set.meta.deleted.is_none()) {
        // MCM deletes a preserved machine last, whatever its priority.
        let only_preserved_ones = set.survivors().all(|machine| machine.preserved_until.is_some());
        let may_go = |machine: &&Machine| {
            let is_in_sight = !machine.is_healthy() || context.nodes.node_of(machine).is_some();
            machine.withdrawal.is_none() && is_in_sight && (machine.preserved_until.is_none() || only_preserved_ones)
        };
        let (is_source, mut easy_ones) = (context.rollout.is_source(set), 0);
        for machine in set.survivors().filter(may_go) {
            let occupants = context.occupants(machine);
            let effect = occupants.effect();
            let blocked = memory.course.drains.blocked.get(machine.name());
            if blocked.is_some_and(|blocked| blocked.by != BlockedBy::Obstacle || effect.is_some()) {
                continue;
            }
            let best_scout = if needs_evidence { scout::best_on(context, machine) } else { None };
            let proves_nothing = needs_evidence && best_scout.is_none();
            let rank = (machine.is_healthy(), effect, is_source, Reverse(best_scout), occupants.to_move().count());
            ranked.push((rank, set, machine));
            easy_ones += usize::from(effect.is_none() && !proves_nothing && machine.is_healthy());
            if easy_ones == ENOUGH_TO_CHOOSE_FROM {
                break;
            }
        }
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    ranked.into_iter().map(|(_, set, machine)| (set, machine)).collect()
}

fn stop_if_only_blocked_ones_are_left(context: &Context, memory: &mut Memory, in_progress: usize) -> Step {
    let Rollout { view, rules, .. } = *context.rollout;
    let is_left = |name: &str| view.snapshot.machines.get(name).is_some_and(|machine| !machine.is_leaving());
    let blocked = memory.course.drains.blocked.iter().filter(|(name, _)| is_left(name));
    let reasons: Vec<String> = blocked.map(|(name, blocked)| format!("{name}: {}", blocked.reason)).collect();
    // A canary's drained machines wait for the canary, which in turn waits for the blocked ones.
    let others_go_on = if rules.canary.is_some() { in_progress > 0 } else { !context.withdrawn.is_empty() };
    if reasons.is_empty() || others_go_on || !context.ledger.is_complete() {
        return Step::wait("no other old machine can be drained now");
    }
    let count = machines(reasons.len());
    let message = format!("{count} could not be drained ({})", list_some(reasons.iter(), 5));
    let are_all_misfits = memory.course.drains.blocked.values().all(|blocked| blocked.by == BlockedBy::Misfit);
    if are_all_misfits && context.needs_evidence() && fit::expects_new_nodes_to_take_pods(context) {
        memory.fail(format!("the new Nodes turn the Pods away, so {message}"));
        return Step::wait("no machine's Pods would find a Node");
    }
    // A verification needs the drains, so it has to go with them.
    let options = Options { verify: false, ..context.rollout.record.options.clone() };
    let force = format!("mcmctl resume {} --no-drain{}", view.id, gates::commands_to_repeat(&options));
    let problem =
        Problem::new(message).hint(format!("remove the obstacle and go on, or let MCM force the drain: `{force}`"));
    memory.stop_unjudged(StopCause::DrainBlocked, problem);
    Step::wait("only machines whose drain is blocked are left")
}
