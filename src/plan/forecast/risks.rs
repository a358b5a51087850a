//! Finds each kind of risk among the Pods that have to move, and puts it in words.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::fit::Misfit;
use super::{Move, Question};
use crate::model::forecast::{Risk, RiskKind};
use crate::model::pods::{Pod, PodPhase, WorkloadName};
use crate::model::problem::{counted, list_some};
use crate::plan::forecast::OldMachine;
use crate::plan::pod_rules::{Obstacle, obstacles};

const PODS_LISTED: usize = 10;
const NAMES_SHOWN: usize = 2;

pub fn all(
    question: &Question,
    old: &[OldMachine],
    moves: &[Move],
    misfits: &[(Move, Misfit)],
    spared: &BTreeSet<&WorkloadName>,
) -> Vec<Risk> {
    let is_evicted_first = |moved: &&Move| !moved.pod.shape.workload.as_ref().is_some_and(|name| spared.contains(name));
    let evicted_first: Vec<Move> = moves.iter().filter(is_evicted_first).copied().collect();
    let mut risks = blocked_drains(question, &evicted_first);
    risks.extend(local_data(question, old, moves));
    risks.extend(outages(question, &evicted_first));
    risks.extend(losses(question, moves));
    risks.extend(lack_of_room(misfits));
    if !question.pods.knows_budgets && !moves.is_empty() {
        let message = "whether a budget would block a drain: PodDisruptionBudgets cannot be read".to_owned();
        risks.push(risk(RiskKind::Unknown, "PodDisruptionBudgets", message, &[]));
    }
    if !question.pods.storage.is_known && moves.iter().any(|moved| !moved.pod.shape.claims.is_empty()) {
        let message = "whether any data is local to its Node: PersistentVolumes cannot be read".to_owned();
        risks.push(risk(RiskKind::Unknown, "PersistentVolumes", message, &[]));
    }
    risks.sort_by_cached_key(|risk| (risk.kind, Reverse(risk.pod_count), risk.subject.clone()));
    risks
}

fn risk(kind: RiskKind, subject: &str, message: String, moves: &[Move]) -> Risk {
    Risk {
        kind,
        subject: subject.to_owned(),
        message,
        pod_count: moves.len(),
        pods: moves.iter().take(PODS_LISTED).map(|moved| moved.pod.name().to_owned()).collect(),
        machines: machines_of(moves).into_iter().map(str::to_owned).collect(),
    }
}

fn machines_of<'a>(moves: &[Move<'a>]) -> BTreeSet<&'a str> {
    moves.iter().map(|moved| moved.from.name()).collect()
}

fn grouped<'a, Key: Ord>(entries: impl Iterator<Item = (Key, Move<'a>)>) -> BTreeMap<Key, Vec<Move<'a>>> {
    let mut groups: BTreeMap<Key, Vec<Move>> = BTreeMap::new();
    for (key, moved) in entries {
        groups.entry(key).or_default().push(moved);
    }
    groups
}

/// The Pod's workload, or the Pod itself if it has none.
fn subject_of(pod: &Pod) -> String {
    pod.shape.workload.as_ref().map_or_else(|| format!("Pod {}", pod.name()), ToString::to_string)
}

fn by_subject<'a>(moves: &[Move<'a>], applies: impl Fn(&Pod) -> bool) -> BTreeMap<String, Vec<Move<'a>>> {
    grouped(moves.iter().filter(|moved| applies(moved.pod)).map(|moved| (subject_of(moved.pod), *moved)))
}

fn meets(question: &Question, pod: &Pod, is_it: impl Fn(Obstacle) -> bool) -> bool {
    obstacles(question.pods, pod, question.now).any(is_it)
}

/// The budgets that would refuse the Pod's eviction for longer than another Pod takes to start, each with the reason.
fn blocking_budgets<'a>(question: &Question<'a>, pod: &'a Pod) -> impl Iterator<Item = (&'a str, &'static str)> {
    obstacles(question.pods, pod, question.now).flat_map(move |obstacle| {
        let reason = match obstacle {
            Obstacle::BudgetSpent(_) => "has too few Pods ready to allow an eviction of",
            Obstacle::TwoBudgets(..) => "overlaps another budget, which prevents the eviction of",
            _ => "allows no eviction of",
        };
        obstacle.blocking_budgets(question.pods, pod, question.now).into_iter().map(move |budget| (budget, reason))
    })
}

fn local_data(question: &Question, old: &[OldMachine], moves: &[Move]) -> Vec<Risk> {
    let mut users: BTreeMap<(&str, &str), Vec<Move>> = BTreeMap::new();
    for OldMachine { machine, node } in old {
        users.extend(question.pods.storage.claims_on(node).map(|claim| ((claim, machine.name()), Vec::new())));
    }
    for moved in moves {
        for obstacle in obstacles(question.pods, moved.pod, question.now) {
            if let Obstacle::LocalData(claim) = obstacle {
                users.entry((claim, moved.from.name())).or_default().push(*moved);
            }
        }
    }
    let describe = |((claim, machine), users): ((&str, &str), Vec<Move>)| {
        let subject = format!("PersistentVolumeClaim {claim}");
        let consequence = if question.drains() { "so that machine would stay" } else { "and would be lost with it" };
        let message = format!("{subject} has its data on {machine}, {consequence}");
        Risk { machines: vec![machine.to_owned()], ..risk(RiskKind::LocalData, &subject, message, &users) }
    };
    users.into_iter().map(describe).collect()
}

fn blocked_drains(question: &Question, moves: &[Move]) -> Vec<Risk> {
    let held = moves.iter().flat_map(|moved| blocking_budgets(question, moved.pod).map(|budget| (budget, *moved)));
    let describe = |((budget, reason), held): ((&str, &str), Vec<Move>)| {
        let subject = format!("PodDisruptionBudget {budget}");
        let pods = list_some(held.iter().map(|moved| moved.pod.name()), NAMES_SHOWN);
        let machines = list_some(machines_of(&held), NAMES_SHOWN);
        let consequence = match question.drains() {
            true => format!("replacing {machines} depends on the budget, or on an operator that moves the Pods"),
            false => format!("MCM would force the drain of {machines} in the end"),
        };
        risk(RiskKind::BlockedByBudget, &subject, format!("{subject} {reason} {pods}, so {consequence}"), &held)
    };
    grouped(held).into_iter().map(describe).collect()
}

/// The workloads whose ready Pods are all on one old machine.
fn outages(question: &Question, moves: &[Move]) -> Vec<Risk> {
    let ready = moves.iter().filter(|moved| moved.pod.is_ready());
    let mut risks = Vec::new();
    for (workload, moves) in grouped(ready.filter_map(|moved| Some((moved.pod.replica_of()?, *moved)))) {
        let Move { pod, from } = moves[0];
        let is_on_one_machine =
            question.pods.ready_count(workload) as usize == moves.len() && machines_of(&moves).len() == 1;
        let is_blocked =
            blocking_budgets(question, pod).next().is_some() || meets(question, pod, |met| met.is_lasting());
        let is_never_evicted = question.drains() && is_blocked;
        if !is_on_one_machine || is_never_evicted {
            continue;
        }
        let (subject, machine, count) = (subject_of(pod), from.name(), moves.len());
        let is_paced = question.pods.budgets_of(pod).any(|budget| (1..count).contains(&(budget.allowed as usize)));
        let (kind, consequence) = match count {
            1 => (RiskKind::SingleReplica, "would be down while that moves"),
            _ if question.drains() => {
                (RiskKind::SingleNode, "relies on the first to be ready elsewhere before the rest move")
            }
            _ if is_paced => (RiskKind::SingleNode, "only its budget keeps them from moving at once"),
            _ => (RiskKind::SingleNode, "would be down while they move, as MCM evicts them all at once"),
        };
        let has = if count == 1 { "its only ready Pod".to_owned() } else { format!("all its {count} ready Pods") };
        risks.push(risk(kind, &subject, format!("{subject} has {has} on {machine}, and {consequence}"), &moves));
    }
    risks
}

fn losses(question: &Question, moves: &[Move]) -> Vec<Risk> {
    let mut risks = Vec::new();
    for (subject, moves) in
        by_subject(moves, |pod| meets(question, pod, |met| matches!(met, Obstacle::NoController { .. })))
    {
        let machine = moves[0].from.name();
        let message = match question.drains() {
            true => {
                format!("{subject} has no controller and would be lost for good, so {machine} would not be replaced")
            }
            false => format!("{subject} on {machine} has no controller, and would be lost for good"),
        };
        risks.push(risk(RiskKind::NoController, &subject, message, &moves));
    }
    for (subject, moves) in by_subject(moves, |pod| meets(question, pod, |met| met == Obstacle::Task)) {
        let unless = if question.drains() { " that takes longer than --drain-timeout" } else { "" };
        let message = format!("{subject} would lose the work of {}{unless}", counted(moves.len(), "running Pod"));
        risks.push(risk(RiskKind::RunningJob, &subject, message, &moves));
    }
    for (subject, moves) in by_subject(moves, |pod| pod.shape.has_empty_dir && pod.phase == PodPhase::Running) {
        let message = format!("{subject} would lose the emptyDir data of {}", counted(moves.len(), "Pod"));
        risks.push(risk(RiskKind::EmptyDir, &subject, message, &moves));
    }
    risks
}

fn lack_of_room(misfits: &[(Move, Misfit)]) -> Vec<Risk> {
    let (mut homeless, mut doubtful) = (Vec::new(), Vec::new());
    for (moved, misfit) in misfits {
        match misfit {
            Misfit::NoRoom(reason) => homeless.push(((subject_of(moved.pod), reason), *moved)),
            Misfit::Unknown(what) => doubtful.push((what, *moved)),
        }
    }
    let mut risks = Vec::new();
    for ((subject, reason), moves) in grouped(homeless.into_iter()) {
        let message = format!("{subject} would find no Node for {}: {reason}", counted(moves.len(), "Pod"));
        risks.push(risk(RiskKind::NoRoom, &subject, message, &moves));
    }
    for (what, moves) in grouped(doubtful.into_iter()) {
        let message = format!("whether {} would fit, which depends on {what}", counted(moves.len(), "Pod"));
        risks.push(risk(RiskKind::Unknown, what, message, &moves));
    }
    risks
}
