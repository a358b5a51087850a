//! `--check`: the operator's command has to succeed for each new machine.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::Args;
use serde::{Deserialize, Serialize};

use super::gate::{Gate, HeldBack, Judgement, Proof};
use super::needs::{Needs, OwnFlags};
use super::node_template;
use crate::model::event::CheckStage;
use crate::model::objects::Machine;
use crate::model::pool::SetView;
use crate::model::stored::record::{Options, Record};
use crate::model::values::duration::{self, as_millis};
use crate::plan::run::memory::fingerprint;
use crate::plan::run::{Memory, Rollout, Rules, storage};
use crate::plan::step::{Action, Batch, Step, Wait};

/// This keeps the check's environment variables under the system's limit on one string.
const LARGEST_BATCH: usize = 400;

/// A simulated check always passes, so after this many a dry run learns nothing from the rest.
const MOST_REHEARSED: usize = 100;

pub const FLAG: &str = "check";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct Check;

#[derive(Args, Default, Serialize, Deserialize)]
#[group(skip)]
#[serde(default)]
struct Flags {
    /// The time allowed for one run of --check or --verify; 0 is no limit [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Gates")]
    #[serde(rename = "checkTimeoutMs", with = "as_millis")]
    check_timeout: Option<Duration>,
}

/// A machine counts only once its pass is in the record, where it survives a crash. A bystander needs none.
pub fn has_passed(record: &Record, machine: &Machine) -> bool {
    record.checked.contains(&fingerprint(&machine.meta.uid)) || record.is_bystander(machine)
}

impl Gate for Check {
    fn names(&self, record: &Record, _: &Rules) -> Vec<&'static str> {
        Vec::from_iter(record.options.check.then_some(FLAG))
    }

    fn has_evidence(&self, rollout: &Rollout, _: &Memory) -> bool {
        !rollout.record.checked.is_empty()
    }

    fn needs(&self, options: &Options) -> Needs {
        Needs { command: options.check.then_some(FLAG), ..Needs::default() }
    }

    fn own_flags(&self) -> Option<OwnFlags> {
        OwnFlags::of::<Flags>()
    }

    fn holds_back(&self, rollout: &Rollout) -> HeldBack {
        if rollout.record.options.check { HeldBack::AnyMachine } else { HeldBack::NoMachine }
    }

    fn has_passed(&self, rollout: &Rollout, machine: &Machine) -> bool {
        has_passed(rollout.record, machine)
    }

    fn judge(&self, rollout: &Rollout, memory: &mut Memory, target: SetView, before: Proof) -> Judgement {
        if !rollout.record.options.check {
            return Judgement::Pass;
        }
        // A pool that has been emptied has no use for its machines any more.
        if rollout.desired() == 0 && !memory.course.gates.is_checking {
            return Judgement::Pass;
        }
        if rollout.goal.is_rehearsal && rollout.record.checked.len() >= MOST_REHEARSED {
            return rehearse_no_more(rollout).into();
        }
        store_passes(rollout, memory, target).then(|| check_next_batch(rollout, memory, target, before)).into()
    }
}

/// The record lists every machine that has passed, so a large pool's rehearsal would take quadratic time.
fn rehearse_no_more(rollout: &Rollout) -> Step {
    let mut record = rollout.record.clone();
    (record.options.check, record.checked) = (false, BTreeSet::new());
    let Some(request) = storage::with_record(rollout.view, &record).request() else { return Step::Done };
    Step::write_and_say(request, "would check each further machine too".to_owned(), "the dry run has shown the check")
}

fn store_passes(rollout: &Rollout, memory: &mut Memory, target: SetView) -> Step {
    let (stored, new) = (&rollout.record.checked, &mut memory.course.gates.checked);
    if new.is_subset(stored) {
        new.clear();
        return Step::Done;
    }
    // Machines that have gone are left out, or the record would grow with every one that is replaced.
    let present: BTreeSet<u32> = target.members.living().map(|machine| fingerprint(&machine.meta.uid)).collect();
    let checked = stored.intersection(&present).chain(new.iter()).copied().collect();
    let record = Record { checked, ..rollout.record.clone() };
    Step::edit(storage::with_record(rollout.view, &record), "machines have passed the check")
}

fn check_next_batch(rollout: &Rollout, memory: &mut Memory, target: SetView, before: Proof) -> Step {
    if memory.course.gates.is_checking {
        return Step::Wait(Wait::open_ended("waiting for the check"));
    }
    let Rollout { view, surroundings, now, .. } = *rollout;
    let is_due = |machine: &&Machine| {
        before.holds_for(target, machine)
            && !has_passed(rollout.record, machine)
            && node_template::lag(view, surroundings, machine, now).is_none()
    };
    let stage = if rollout.rules.canary.is_some() { CheckStage::Canary } else { CheckStage::Rollout };
    let batch = batch(FLAG, stage, rollout, target.survivors().filter(is_due));
    if batch.machines.is_empty() {
        let next_look = node_template::next_look(view, surroundings, now);
        return Step::wait_until(next_look, "a new Node has yet to get what its nodeTemplate gives it");
    }
    memory.course.gates.is_checking = true;
    Step::Act(Action::Check(batch), "these machines are ready, and have not been checked")
}

/// What the command of this flag is told about as many of these machines as it can take at once.
pub fn batch<'a>(
    flag: &'static str,
    stage: CheckStage,
    rollout: &Rollout,
    machines: impl Iterator<Item = &'a Machine>,
) -> Batch {
    let machines: Vec<&Machine> = machines.take(LARGEST_BATCH).collect();
    let timeout = rollout.record.options.of_gate::<Flags>().check_timeout.unwrap_or(DEFAULT_TIMEOUT);
    Batch {
        flag,
        stage,
        class: rollout.record.target.template.class().to_owned(),
        machines: machines.iter().map(|machine| machine.name().to_owned()).collect(),
        nodes: machines.iter().filter_map(|machine| machine.node()).map(str::to_owned).collect(),
        uids: machines.iter().map(|machine| machine.meta.uid.clone()).collect(),
        timeout: Some(timeout).filter(|timeout| !timeout.is_zero()),
    }
}
