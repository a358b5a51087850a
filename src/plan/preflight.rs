//! What the pool itself shows that an operator should know before a rollout.

use std::collections::{BTreeMap, BTreeSet};

use super::gardener;
use super::goal::Goal;
use super::pools::deployment::chores::history_limit;
use super::run::rules::Rules;
use crate::model::event::Finding;
use crate::model::objects::Machine;
use crate::model::pods::{Pod, Pods};
use crate::model::pool::{PoolView, SetView};
use crate::model::problem::list_some;
use crate::model::stored::record::Record;
use crate::model::values::Time;
use crate::plan::pod_rules::{Occupants, may_be_surged, obstacles};
use crate::plan::run::Surroundings;

const NAMES_SHOWN: usize = 5;

pub fn findings(goal: &Goal, view: &PoolView, record: &Record, around: Surroundings, now: Time) -> Vec<Finding> {
    let (id, namespace) = (view.id, view.namespace());
    let mut findings = Vec::new();
    let stays = |set: &SetView| set.set.template.same_machines(&record.target.template);

    for set in view.sets.iter().filter(|set| set.set.is_frozen() && set.leaving() == 0 && (set.is_live() || stays(set)))
    {
        let name = set.set.name();
        let message = format!("the set {name} is frozen, so MCM creates no machine for it");
        let hint = format!("find out why with `kubectl -n {namespace} describe machineset {name}`");
        findings.push(Finding::warning("frozen", message, hint));
    }

    let old = || view.retired_by(record).filter(|machine| !machine.is_leaving());
    let ill: Vec<&str> = old().filter(|machine| !machine.is_healthy()).map(Machine::name).collect();
    if !ill.is_empty() && !record.is_abort() && record.replacing.is_none() {
        let message = format!("already unhealthy: {}", list_some(ill, NAMES_SHOWN));
        let hint = format!("they do not count as available, and go first; `mcmctl status {id}` shows why");
        findings.push(Finding::warning("unhealthy", message, hint));
    }

    findings.extend(ill_bystanders(view, record));

    let keeps_none = history_limit(view, record) == Some(0);
    // A restart leaves the class as it is, so there is nothing to go back to.

    if keeps_none && record.changes_class() && !record.is_abort() && !view.is_gardeners() {
        let message = "no earlier revision will be left to roll back to".to_owned();
        let class = record.source.template.class();
        let hint = format!("keep one with revisionHistoryLimit and --cleanup=preserve, or return with --class {class}");
        findings.push(Finding::warning("history", message, hint));
    }

    if view.is_gardeners() {
        findings.extend(gardener::findings::of(goal, view, record));
    } else if let Some((manager, _)) = view.manager() {
        let message = format!("{manager} manages the pool, and may restore its spec in mid-rollout");
        findings.push(Finding::warning("managed", message, "mcmctl then gives way and exits 5"));
    }

    let labels = record.target.template.labels();
    let rivals = view.snapshot.deployments.values().filter(|other| {
        let theirs = !other.selector.is_empty() && other.selector.matches(&labels);
        !std::ptr::eq(&other.0, view.head) && (theirs || view.head.selector.matches(&other.template.labels()))
    });
    for other in rivals {
        let message = format!("the selectors of {id} and mcd/{} overlap", other.name());
        findings.push(Finding::warning("overlap", message, "give each pool a label of its own"));
    }

    if let Some((nodes, pods)) = around.last_seen() {
        let occupants: Vec<Occupants> = old().map(|machine| Occupants::of(machine, nodes, pods, now)).collect();
        findings.extend(blocking_budgets(record, &occupants, pods, now));
        findings.extend(local_data(record, &occupants));
    }
    if old().next().is_some() {
        findings.extend(lack_of_room(view, record));
    }
    findings
}

fn local_data(record: &Record, old: &[Occupants]) -> Option<Finding> {
    let claims: Vec<&str> = old.iter().filter_map(|occupants| occupants.local_claim()).collect();
    claims.first()?;
    let message = format!("old machines have the data of the claims {}", list_some(claims, NAMES_SHOWN));
    let hint = match record.options.drains() {
        true => "those machines stay until the data has been moved and the claims deleted",
        false => "under --no-drain that data is lost with the machines",
    };
    Some(Finding::warning("local-data", message, hint))
}

fn blocking_budgets(record: &Record, old: &[Occupants], pods: &Pods, now: Time) -> Vec<Finding> {
    let mut nodes_by_budget: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let is_spared = |pod: &Pod| record.options.surges_pods() && may_be_surged(pods, pod, now);
    for pod in old.iter().flat_map(|occupants| occupants.to_move()).filter(|pod| !is_spared(pod)) {
        for budget in obstacles(pods, pod, now).flat_map(|obstacle| obstacle.blocking_budgets(pods, pod, now)) {
            nodes_by_budget.entry(budget).or_default().insert(&pod.node);
        }
    }
    let hint = match record.options.drains() {
        true => {
            "mcmctl never forces a drain: it cordons and asks, and those machines go if an operator then moves the Pods or the budget is relaxed"
        }
        false => "those drains will wait until MCM forces them; scale the workload up or relax the budget",
    };
    let describe = |(budget, nodes): (&str, BTreeSet<&str>)| {
        let nodes = list_some(nodes, NAMES_SHOWN);
        Finding::warning(
            "disruption-budget",
            format!("PodDisruptionBudget {budget} allows no disruption on {nodes}"),
            hint,
        )
    };
    nodes_by_budget.into_iter().map(describe).collect()
}

/// A `replace` leaves these alone, and the floor then has no healthy machine to spare.
fn ill_bystanders(view: &PoolView, record: &Record) -> Option<Finding> {
    let is_ill = |machine: &&Machine| record.is_bystander(machine) && machine.is_failing() && !machine.is_leaving();
    view.machines().find(is_ill)?;
    let message = format!(
        "unhealthy and not chosen: {}",
        list_some(view.machines().filter(is_ill).map(Machine::name), NAMES_SHOWN)
    );
    let hint = "the floor may keep a healthy chosen machine from going; replace these too, or pass --max-unavailable";
    Some(Finding::warning("unhealthy", message, hint))
}

/// With no surge a drained machine has to go before its replacement can boot, so there is none to go back to.
fn lack_of_room(view: &PoolView, record: &Record) -> Option<Finding> {
    let rules = Rules::new(view, Some(record)).ok()?;
    let drain = rules.drain.filter(|_| rules.bounds.ceiling <= rules.bounds.desired && !record.is_abort())?;
    let in_vain = if drain.keep.is_zero() { "" } else { ", and --keep-drained keeps nothing" };
    let message = format!(
        "with no surge a drained machine is deleted before its replacement boots, so this rollout cannot be undone in seconds{in_vain}"
    );
    let hint = "pass --max-surge 1 or more, so that the Pods are ready on a new machine before an old one goes";
    Some(Finding::warning("no-surge", message, hint))
}
