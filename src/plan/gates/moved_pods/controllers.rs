//! A workload that lacks Pods and makes none may have been scaled down, may be refused its Pods, or may never make any.

use std::time::Duration;

use crate::model::pods::WorkloadName;
use crate::model::stored::record::Displacement;
use crate::plan::ledger::{Account, Ledger};
use crate::plan::run::{Memory, Rollout, WorkloadNotes, storage};
use crate::plan::step::{Action, Step, Wait};

pub const READ_EVERY: Duration = Duration::from_secs(5);
/// How long a controller whose size cannot be read gets to make a replacement.
const REPLACEMENT_WAIT: Duration = Duration::from_secs(30);

/// Holds each such workload to no more Pods than its controller wants.
pub fn follow(rollout: &Rollout, memory: &mut Memory, ledger: &Ledger) -> Step {
    let known = &mut memory.course.drains.workloads;
    for (_, notes) in known.iter_mut().filter(|(id, _)| !ledger.account(**id).is_some_and(Account::lacks_new_pods)) {
        notes.unreplaced_since = None;
    }
    let lacking = ledger.accounts().filter(|account| account.lacks_new_pods());
    Step::for_any(lacking, |account| follow_one(rollout, known.entry(account.id).or_default(), account))
}

fn follow_one(rollout: &Rollout, notes: &mut WorkloadNotes, account: &Account) -> Step {
    let (now, since) = (rollout.now, *notes.unreplaced_since.get_or_insert(rollout.now));
    let reading = notes.reading.as_ref().filter(|(read, _)| *read >= since);
    let name = account.name.or(notes.name.as_ref());
    let Some(request) = name.and_then(WorkloadName::read) else {
        let end = since + REPLACEMENT_WAIT;
        let name = name.map_or_else(|| "a workload".to_owned(), WorkloadName::to_string);
        return match end > now {
            true => Step::Wait(Wait::by_choice(&format!("{name} to replace its Pod, if it does"), end)),
            false => hold_to(rollout, account, account.living),
        };
    };
    let size = reading.and_then(|(_, reading)| reading.as_ref()).map(|reading| reading.size);
    if let Some(size) = size.filter(|size| *size < account.noted.ready) {
        return hold_to(rollout, account, size);
    }
    let due = reading.map_or(since, |(read, _)| *read) + READ_EVERY;
    Step::wait_until(Some(due).filter(|due| *due > now), "a workload has yet to make its new Pods").then(|| {
        Step::Act(Action::ReadWorkloads(vec![(account.id, request)]), "the workload lacks Pods, and is making none")
    })
}

fn hold_to(rollout: &Rollout, account: &Account, ready: u32) -> Step {
    let mut record = rollout.record.clone();
    record.displaced.insert(account.id, Displacement { ready, ..account.noted });
    Step::edit(storage::with_record(rollout.view, &record), "the workload wants fewer Pods than it had")
}

/// Whether the workload is only being given the time to show that it makes replicas at all.
pub fn may_make_none(memory: &Memory, account: &Account) -> bool {
    let remembered = || memory.course.drains.workloads.get(&account.id)?.name.as_ref();
    account.lacks_new_pods() && account.name.or_else(remembered).and_then(WorkloadName::read).is_none()
}

/// What the workload's controller says of the Pods that it cannot create, as under a quota.
pub fn complaint(memory: &Memory, account: &Account) -> Option<String> {
    let notes = memory.course.drains.workloads.get(&account.id).filter(|_| account.lacks_new_pods())?;
    let (read, reading) = notes.reading.as_ref().filter(|(read, _)| Some(*read) >= notes.unreplaced_since)?;
    let name = account.name.or(notes.name.as_ref());
    let detail = match &reading.as_ref()?.complaint {
        Some(complaint) => format!("its controller cannot create another: {complaint}"),
        // A StatefulSet says why only in its Events.
        None if read.since(notes.unreplaced_since?) >= REPLACEMENT_WAIT => {
            "it has made no new Pod, as when a quota or a webhook refuses that; its Events say why".to_owned()
        }
        None => return None,
    };
    Some(account.describe_as(name, &detail))
}
