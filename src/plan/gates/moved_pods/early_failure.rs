//! The evidence against a class that needs no `--timeout`.

use std::time::Duration;

use super::flags::Flags;
use crate::model::objects::{Machine, Withdrawal};
use crate::model::pods::Pod;
use crate::model::pool::SetView;
use crate::model::stored::record::OnFailure;
use crate::plan::gates::fail_fast;
use crate::plan::ledger::{Account, Ledger, MovedPod, Whereabouts};
use crate::plan::run::{Memory, Rollout};
use crate::plan::step::Step;

/// How long all of a workload's Pods on the new Nodes may be down, while the old machines stand by empty.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30);

/// The failure, if the moved Pods are ready again only because they have found Nodes that the rollout did not bring.
///
/// A Pod that has gone to another pool is a sign only if none at all has come. One that has gone to an old Node of this
/// pool will have nowhere to go at the end.
pub fn turned_away(rollout: &Rollout, ledger: &Ledger) -> Option<String> {
    if rollout.record.options.of_gate::<Flags>().allow_idle_canary {
        return None;
    }
    let has_any_come = || ledger.accounts().any(|account| account.moved.iter().any(MovedPod::is_on_new_node));
    let is_a_sign = |moved: &&MovedPod| match moved.whereabouts {
        Whereabouts::OldNode => true,
        Whereabouts::Elsewhere => !has_any_come(),
        Whereabouts::NewNode | Whereabouts::NoNode => false,
    };
    ledger.accounts().find_map(|account| {
        let (refusal, name) = account.turned_away.as_ref().zip(account.name)?;
        let MovedPod { pod, .. } = account.moved.iter().find(is_a_sign)?;
        Some(format!(
            "the new Nodes turn {name} away: {refusal}, so {} went to {} (--allow-idle-canary accepts that)",
            pod.name(),
            pod.node
        ))
    })
}

/// Fails a rollout that is to go back by itself, when that would end an outage in seconds.
pub fn broken_beside_kept_machines(rollout: &Rollout, memory: &mut Memory, ledger: &Ledger) -> Step {
    let is_kept = |(_, machine): (SetView, &Machine)| matches!(machine.withdrawal, Some(Withdrawal::Drained(_)));
    if rollout.record.options.on_failure != Some(OnFailure::Rollback) || !rollout.view.withdrawn().any(is_kept) {
        return Step::Done;
    }
    Step::for_any(ledger.short_accounts().filter(|account| !account.has_relapsed_elsewhere), |account| {
        let on_new_nodes: Vec<&Pod> =
            account.moved.iter().filter(|moved| moved.is_on_new_node()).map(|moved| moved.pod).collect();
        // One Pod that is down may be doing what any Pod does now and then.
        if on_new_nodes.len() < 2 || !on_new_nodes.iter().all(|pod| pod.has_relapsed && !pod.is_ready()) {
            return Step::Done;
        }
        let due = on_new_nodes.iter().map(|pod| pod.readiness_changed + LONGEST_OUTAGE).max();

        Step::wait_until(due.filter(|due| *due > rollout.now), "the Pods that have broken may yet recover").then(|| {
            let words = format!("a workload has broken on the new Nodes: {}", account.describe());
            fail_fast::for_pod(rollout, memory, on_new_nodes[0], words)
        })
    })
}

/// Fails the class if a workload that ran well on the old Nodes keeps crashing on the new ones, or is rejected there.
pub fn crashing_or_rejected(rollout: &Rollout, memory: &mut Memory, ledger: &Ledger) -> Step {
    let has_only_failed_there =
        |account: &&Account| !account.has_steady_pod_on_new_node && !account.has_relapsed_elsewhere;
    Step::for_any(ledger.short_accounts().filter(has_only_failed_there), |account| {
        let ran_well =
            |moved: &MovedPod| moved.is_on_new_node() && moved.pod.template() == account.noted.steady_template;
        let crashing = account.awaited().find(|moved| ran_well(moved) && fail_fast::is_crash_looping(moved.pod));
        let rejected = account.rejected.filter(|moved| ran_well(moved) && account.rejections >= fail_fast::REJECTIONS);
        let (moved, what) = match (crashing, &rejected) {
            (Some(moved), _) => (moved, "a workload keeps crashing on the new class"),
            (None, Some(moved)) => (moved, "the new Nodes keep rejecting a workload"),
            (None, None) => return Step::Done,
        };
        fail_fast::for_pod(rollout, memory, moved.pod, format!("{what}: {}", account.describe()))
    })
}
