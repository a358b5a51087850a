//! DaemonSets try a new image for free, and they are what images break. No Pod moves until they work on the new Nodes.
//!
//! The gate goes by the Pods alone, so it needs no right beyond those of a drain.

pub mod lag;

use std::collections::{BTreeMap, BTreeSet};

use self::lag::Lag;
use super::gate::{Gate, HeldBack, Judgement, Proof};
use super::node_template::NODE_FINISHES_WITHIN;
use super::{fail_fast, steadiness};
use crate::model::event::Event;
use crate::model::objects::Machine;
use crate::model::pods::{Pod, Pods, WorkloadId, WorkloadName};
use crate::model::pool::SetView;
use crate::model::stored::record::Record;
use crate::plan::run::memory::{DaemonMemory, fingerprint};
use crate::plan::run::{Memory, Rollout, Rules, storage};
use crate::plan::step::{Action, Step, Wait};

/// This many fit the record's reserve several times over, and no cluster has more.
const MOST_DAEMON_SETS: usize = 200;

pub const NAME: &str = "daemon-sets";

pub struct DaemonSets;

impl Gate for DaemonSets {
    fn names(&self, record: &Record, _: &Rules) -> Vec<&'static str> {
        Vec::from_iter((!record.daemon_sets.is_empty()).then_some(NAME))
    }

    fn has_evidence(&self, _: &Rollout, memory: &Memory) -> bool {
        !memory.course.gates.daemons.passed.is_empty()
    }

    /// After a failure the stop removes the machines on which they do not work.
    fn holds_back(&self, rollout: &Rollout) -> HeldBack {
        let applies = rollout.has_failed && !rollout.record.daemon_sets.is_empty();
        if applies { HeldBack::AnyMachine } else { HeldBack::NoMachine }
    }

    fn has_passed(&self, rollout: &Rollout, machine: &Machine) -> bool {
        rollout.surroundings.pods.current().is_none_or(|pods| lag::on(rollout.record, pods, machine, false).is_empty())
    }

    fn judge(&self, rollout: &Rollout, memory: &mut Memory, _: SetView, _: Proof) -> Judgement {
        let applies = rollout.rules.drain.is_some() && !rollout.record.is_abort();
        // While the Pods are out of sight no drain goes on in any case.
        let Some(pods) = rollout.surroundings.pods.current().filter(|_| applies) else { return Judgement::Pass };
        let step = note_those_that_count(rollout, memory, pods).then(|| await_them(rollout, memory, pods));
        memory.course.gates.daemons.are_awaited = !step.is_done();
        step.into()
    }
}

/// Whether they have been seen to work on a machine of the target, or none counts.
pub fn have_run_on(rollout: &Rollout) -> bool {
    let Rollout { view, record, surroundings, .. } = *rollout;
    let works_on_a_machine =
        |pods| lag::new_machines(view, record).any(|machine| lag::on(record, pods, machine, true).is_empty());
    record.daemon_sets.is_empty() || surroundings.pods.last_seen().is_some_and(works_on_a_machine)
}

/// A DaemonSet counts if it is Ready on every old Node that has it. Nothing could be Ready on a Node that is not.
fn note_those_that_count(rollout: &Rollout, memory: &mut Memory, pods: &Pods) -> Step {
    let Rollout { view, record, surroundings, now, .. } = *rollout;
    if memory.course.gates.daemons.names.is_some() {
        return Step::Done;
    }
    let has_ready_node = |machine: &&Machine| surroundings.node_of(machine).is_some_and(|node| node.is_ready);
    let (mut names, mut ailing) = (BTreeMap::new(), BTreeSet::new());
    for pod in lag::old_machines(view, record).filter(has_ready_node).flat_map(|old| lag::daemons_on(pods, old)) {
        let Some(name) = pod.daemon_of() else { continue };
        names.entry(name.id()).or_insert_with(|| name.clone());
        ailing.extend((!pod.is_working(now)).then(|| name.id()));
    }
    let daemon_sets: BTreeSet<WorkloadId> =
        names.keys().copied().filter(|id| !ailing.contains(id)).take(MOST_DAEMON_SETS).collect();
    if record.daemon_sets.is_empty() && !daemon_sets.is_empty() {
        let noted = storage::with_record(view, &Record { daemon_sets, ..record.clone() });
        return Step::edit(noted, "these DaemonSets work now, and will have to on the new Nodes");
    }
    names.retain(|id, _| record.daemon_sets.contains(id));
    memory.course.gates.daemons.names = Some(names);
    Step::Done
}

fn await_them(rollout: &Rollout, memory: &mut Memory, pods: &Pods) -> Step {
    let Rollout { view, record, now, .. } = *rollout;
    if record.daemon_sets.is_empty() {
        return Step::Done;
    }
    let faltering: BTreeSet<&str> = pods.faltering_daemons().map(|pod| &*pod.node).collect();
    let is_first = memory.course.gates.daemons.passed.is_empty();
    let (mut lags, mut for_missing_pods) = (Vec::<Lag>::new(), Step::Done);
    for machine in lag::new_machines(view, record) {
        let id = fingerprint(&machine.meta.uid);
        if memory.course.gates.daemons.passed.contains(&id) {
            // A Pod that its DaemonSet merely replaces is no concern of a machine that has passed.
            if machine.node().is_some_and(|node| faltering.contains(node)) {
                lags.extend(lag::on(record, pods, machine, false).into_iter().filter(|lag| lag.pod.has_faltered()));
            }
            continue;
        }
        let own_lags = lag::on(record, pods, machine, is_first);
        let missing = await_missing_pods(rollout, memory, pods, machine);
        if missing.acts() {
            return missing;
        }
        if own_lags.is_empty() && missing.is_done() {
            memory.course.gates.daemons.passed.insert(id);
        }
        lags.extend(own_lags);
        for_missing_pods = for_missing_pods.meanwhile(|| missing);
    }
    let trouble = lags.iter().find(|lag| lag.is_trouble(now));
    let trouble = trouble.and_then(|lag| Some((lag.pod.daemon_of()?.id(), lag.describe())));
    memory.course.gates.daemons.trouble = trouble;
    let is_beyond_doubt = |lag: &&Lag| {
        let ran_well = |sibling: &&Pod| sibling.is_steady() && sibling.template() == lag.pod.template();
        fail_fast::is_crash_looping(lag.pod)
            && lag.old_siblings(view, record, pods).iter().any(ran_well)
            && lag.lies_with_class(view, record, pods)
    };
    if let Some(lag) = lags.iter().find(is_beyond_doubt) {
        return fail_fast::for_pod(
            rollout,
            memory,
            lag.pod,
            format!("a DaemonSet keeps crashing on the new class: {}", lag.describe()),
        );
    }
    let wait = match lags.iter().all(|lag| lag.pod.is_ready() && !lag.pod.has_faltered()) {
        _ if lags.is_empty() => return for_missing_pods,
        true => Wait::open_ended("waiting for the DaemonSets to stay Ready on the first new Node"),
        false => Wait::because("waiting for the DaemonSets on the new Nodes"),
    };
    steadiness::confirm(lags.iter().map(|lag| lag.pod), memory, now).meanwhile(|| Step::Wait(wait))
}

/// The labels that a DaemonSet selects by may come late. One that never comes may simply not be meant for the new Nodes.
fn await_missing_pods(rollout: &Rollout, memory: &mut Memory, pods: &Pods, machine: &Machine) -> Step {
    let DaemonMemory { names, absent, .. } = &mut memory.course.gates.daemons;
    let present: Vec<&WorkloadName> = lag::daemons_on(pods, machine).filter_map(Pod::daemon_of).collect();
    let mut missing = names.iter().flatten().filter(|(id, name)| !absent.contains(id) && !present.contains(name));
    let Some((id, name)) = missing.next() else { return Step::Done };
    let due = machine.healthy_since + NODE_FINISHES_WITHIN;
    if due > rollout.now {
        return Step::Wait(Wait::by_choice(&format!("{name} to get a Pod on the new Node"), due));
    }
    absent.insert(*id);
    let message = format!("{name} runs on the old Nodes, and has no Pod on {}; going on without it", machine.name());
    Step::Act(Action::Report(Event::Warning { message }), "a DaemonSet has not come to the new Node")
}
