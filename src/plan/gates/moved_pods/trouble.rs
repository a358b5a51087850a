//! Says at once what is wrong with the Pods, and keeps it in the record for those who do not read them.

use super::controllers;
use crate::model::event::Event;
use crate::model::pods::Pod;
use crate::model::stored::record::{PodTrouble, Record, TroubleWith};
use crate::plan::ledger::Ledger;
use crate::plan::pod_rules::Effect;
use crate::plan::run::{Memory, Rollout, storage};
use crate::plan::step::{Action, Step};

const LONGEST_MESSAGE: usize = 1000;

pub fn note(rollout: &Rollout, memory: &Memory, ledger: &Ledger) -> Step {
    let noted = rollout.record.trouble.as_ref();
    let with_daemons =
        memory.course.gates.daemons.trouble.clone().map(|(id, words)| (TroubleWith::Workload(id), words));
    let with_pods = with_daemons.into_iter().chain(with_workloads(rollout, memory, ledger));
    let mut troubles = with_pods.chain(with_machines(rollout, memory)).peekable();
    let first = troubles.peek().cloned();
    let is_still_short = |noted: &PodTrouble| matches!(noted.subject, TroubleWith::Workload(id) if ledger.is_short(id));
    let still_holds =
        |noted: &PodTrouble| is_still_short(noted) || troubles.any(|(subject, _)| subject == noted.subject);
    if noted.map_or(first.is_none(), still_holds) {
        return Step::Done;
    }
    let trouble = first.map(|(subject, message)| PodTrouble {
        subject,
        message: message.chars().take(LONGEST_MESSAGE).collect(),
        since: rollout.now,
    });
    let warning = trouble.as_ref().map(|trouble| Event::Warning { message: trouble.message.clone() });
    let request = storage::with_record(rollout.view, &Record { trouble, ..rollout.record.clone() }).request();
    request.map_or(Step::Done, |request| {
        Step::Act(Action::Write(request, warning), "the Pods' trouble has begun or ended")
    })
}

fn with_workloads(rollout: &Rollout, memory: &Memory, ledger: &Ledger) -> impl Iterator<Item = (TroubleWith, String)> {
    ledger.short_accounts().filter_map(|account| {
        let of_its_pods = || account.is_in_trouble(rollout.now).then(|| account.describe());
        Some((TroubleWith::Workload(account.id), controllers::complaint(memory, account).or_else(of_its_pods)?))
    })
}

fn with_machines(rollout: &Rollout, memory: &Memory) -> impl Iterator<Item = (TroubleWith, String)> {
    let will_be_surged = |pod: &Pod| {
        rollout.record.options.surges_pods() && pod.replica_of().is_some_and(|id| memory.course.drains.may_surge(id))
    };
    rollout.view.withdrawn().filter_map(move |(_, machine)| {
        let occupants = rollout.occupants(machine).filter(|occupants| {
            occupants.effect() >= Some(Effect::Stuck) && !occupants.is_freed_by_surging(will_be_surged)
        })?;
        let message = format!("{} cannot be drained for now: {}", machine.name(), occupants.obstacle_in_words()?);
        Some((TroubleWith::Machine(machine.name().to_owned()), message))
    })
}
