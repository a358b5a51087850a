//! Ends drains: by having MCM delete the machine, or by putting it back.

use super::dead_pods;
use super::site::Site;
use super::{cordon, obstacle};
use crate::model::event::DrainStage;
use crate::model::event::Outcome;
use crate::model::event::Verdict;
use crate::model::objects::machine::{Machine, Withdrawal};
use crate::model::pods::owner::WorkloadId;
use crate::model::pods::pod::{Pod, Role};
use crate::model::problem::Exit;
use crate::model::problem::Problem;
use crate::model::problem::list_some;
use crate::model::stored::record::StopCause;
use crate::model::values::time::Time;
use crate::plan::capacity::{resize, victims};
use crate::plan::run::drain_memory::Blocked;
use crate::plan::run::memory::Halt;
use crate::plan::run::memory::Memory;
use crate::plan::step::{Action, Step, Wait};

/// A machine that served has been lost since the drains began, and a withdrawn one can take its place.
pub fn put_back_for_the_floor(site: &Site) -> Step {
    let rollout = site.rollout;
    let lacking = rollout.rules.bounds.floor.saturating_sub(victims::serving(rollout).all);
    let healthy = site.withdrawn.iter().map(|(_, machine)| *machine).filter(|machine| machine.is_healthy());
    let needed: Vec<&Machine> = healthy.take(lacking as usize).collect();
    cordon::put_back(rollout.surroundings, &needed, "the floor needs it")
}

/// Puts back a machine whose drain has not moved for `--drain-timeout`, so that others can go on.
pub fn put_back_blocked(site: &Site, memory: &mut Memory) -> Step {
    let now = site.rollout.now;
    Step::for_any(&site.withdrawn, |(_, machine)| {
        let Some(gives_up) = time_to_give_up(site, memory, machine) else { return Step::Done };
        let blocked = why_blocked(site, memory, machine);
        if gives_up > now {
            let awaited = format!("the drain of {} ({})", machine.name(), blocked.reason);
            return Step::Wait(Wait::by_choice(&awaited, gives_up, now));
        }
        if let Some(way_on) =
            dead_pods::way_on(site.pods, site.pods_to_move(machine), now).filter(|_| site.rollout.record.goes_back())
        {
            let problem =
                Problem::new(format!("{} could not be drained: {}", machine.name(), blocked.reason)).exit(Exit::Failed);
            memory.course.drains.with_dead_pods.insert(machine.name().to_owned());
            memory.halt.get_or_insert(Halt {
                cause: StopCause::DrainBlocked,
                outcome: Outcome::of(Verdict::Failed, problem.hint(way_on)),
            });
            return Step::wait("a dead Pod blocks the way back");
        }
        let step = cordon::put_back(site.rollout.surroundings, &[machine], &blocked.reason);
        memory.course.drains.blocked.insert(machine.name().to_owned(), blocked);
        step
    })
}

/// `None` if the drain is not blocked: the Node is empty, or its Pods only wait for a workload to recover.
fn time_to_give_up(site: &Site, memory: &Memory, machine: &Machine) -> Option<Time> {
    let (drains, recovery) = (&memory.course.drains, site.recovery(memory));
    let mut pods = site.pods_to_move(machine);
    let workloads = pods.clone().filter_map(Pod::replica_of);
    if pods.clone().next().is_none() || workloads.clone().any(|workload| recovery.is_short(workload)) {
        return None;
    }
    // A drain that waits for another machine's Pods to use up a budget is moving too.
    let last_moved = workloads.filter_map(|workload| drains.workloads.get(&workload)?.last_moved).max();
    let since = drains.drains.get(machine.name())?.since.max(last_moved.unwrap_or_default());
    let timeout = site.rules.timeout?;
    // A Job's Pod gets the timeout to finish and is then evicted, which gets as long again.
    let has_job = pods.any(|pod| pod.shape.role == Role::Job);
    Some(since + if has_job { timeout.saturating_mul(2) } else { timeout })
}

fn why_blocked(site: &Site, memory: &Memory, machine: &Machine) -> Blocked {
    let mut pods = site.pods_to_move(machine);
    if let Some((_, reason)) = obstacle::gravest(site.pods, pods.clone()) {
        return Blocked { reason, is_visible: true };
    }
    let refusals = &memory.course.drains.refusals;
    let reason = match pods.find_map(|pod| refusals.get(pod.name()).map(|(_, words)| (pod, words))) {
        Some((pod, words)) => format!("the eviction of {} was refused: {words}", pod.name()),
        None => format!("{} yet to end", list_some(site.pods_to_move(machine).map(Pod::name), 3)),
    };
    Blocked { reason, is_visible: false }
}

/// What is to be done with a withdrawn machine.
enum Fate {
    Delete,
    /// It is drained, and has to stay for now. The time is noted so that `--keep-drained` survives a crash.
    NoteDrained,
    Stay(Wait),
}

pub fn next(site: &Site, memory: &mut Memory) -> Step {
    let rollout = site.rollout;
    let (mut to_delete, mut to_note, mut waits) = (Vec::new(), Vec::new(), Step::Done);
    let has_no_room = site.has_no_room();
    for &(set, machine) in &site.withdrawn {
        match fate(site, memory, machine, has_no_room) {
            Fate::Delete => to_delete.push((set, machine)),
            Fate::NoteDrained => to_note.push(machine),
            Fate::Stay(wait) => waits = waits.meanwhile(|| Step::Wait(wait)),
        }
    }
    if !to_note.is_empty() {
        let event = cordon::event(DrainStage::Kept, &to_note, |names| {
            format!("drained {names}; going back would now take seconds")
        });
        let drained = Some(Withdrawal::Drained(rollout.now));
        let requests = to_note.iter().map(|machine| cordon::note_withdrawal(machine, drained)).collect();
        return Step::Act(
            Action::WriteAll(requests, Some(event)),
            "the machines are drained, and are to be kept for now",
        );
    }
    let deletions = Step::for_any(rollout.view.old_sets(), |set| {
        let of_this_set = to_delete.iter().filter(|(owner, _)| owner.is(set));
        resize::remove_withdrawn(rollout, memory, set, &of_this_set.map(|(_, machine)| *machine).collect::<Vec<_>>())
    });
    deletions.meanwhile(|| waits)
}

fn fate(site: &Site, memory: &Memory, machine: &Machine, has_no_room: bool) -> Fate {
    let (rollout, recovery) = (site.rollout, site.recovery(memory));
    if site.pods_to_move(machine).next().is_some() {
        return Fate::Stay(Wait::because("the machine still has Pods"));
    }
    if !machine.is_healthy() {
        return Fate::Delete;
    }
    let drains = &memory.course.drains;
    if site.needs_evidence(memory) && site.withdrawn.iter().any(|(_, other)| site.could_give_evidence(other)) {
        return Fate::Stay(Wait::because("no Pod has tried the new class yet"));
    }

    let displaced_here = drains.drains.get(machine.name()).and_then(|drain| drain.displaced.as_ref());
    // A workload that has yet to run on the new class speaks against deleting any machine, wherever its Pod came from.
    let concerns_machine = |workload: &WorkloadId| {
        displaced_here.is_none_or(|displaced| displaced.contains(workload))
            || !drains.proven_workloads.contains(workload)
    };
    let mut awaited = recovery.short_workloads().filter(concerns_machine).peekable();
    if awaited.peek().is_some() {
        let only_its_place_can_help = has_no_room && awaited.all(|workload| recovery.lacks_room(workload));
        return if only_its_place_can_help {
            Fate::Delete
        } else {
            Fate::Stay(Wait::because("the Pods that were moved have yet to become ready"))
        };
    }
    let is_kept = rollout.rules.canary.is_some() || !site.rules.keep.is_zero();
    if !is_kept || has_no_room || site.leaves_canary_no_room() {
        return Fate::Delete;
    }
    let Some(Withdrawal::Drained(since)) = machine.withdrawal else { return Fate::NoteDrained };
    let kept_until = since + site.rules.keep;
    if rollout.rules.canary.is_some() {
        Fate::Stay(Wait::because("the drained machine stays until the canary has passed"))
    } else if kept_until > rollout.now {
        Fate::Stay(Wait::by_choice(&format!("--keep-drained to end for {}", machine.name()), kept_until, rollout.now))
    } else {
        Fate::Delete
    }
}
