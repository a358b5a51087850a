//! The part of preflight that is about the Nodes' cluster. A run that has Pods to move and cannot is refused.

use std::collections::BTreeSet;

use super::job::Candidate;
use crate::driver::observer::Observer;
use crate::driver::prerequisites::rights;
use crate::model::event::{Event, Finding};
use crate::model::objects::Machine;
use crate::model::pool::{PoolId, PoolView};
use crate::model::problem::Problem;
use crate::model::right::Right;
use crate::plan::gates::needs::Needs;
use crate::plan::goal::Intent;
use crate::plan::run::sight::WITHOUT_DRAINS;
use crate::plan::run::{BlindCause, Blindness};
use crate::plan::{gates, needs_pods};

const WITHOUT_SURGE: &str = "--surge-pods needs the role mcmctl-surge-pods there, which `mcmctl manifest rbac` prints; --no-surge-pods does not";

/// What a pool's run needs of the Nodes' cluster, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// It marks the Nodes if it can.
    Nothing,
    /// It has cordons to lift.
    Nodes,
    Pods,
}

fn need_of(pool: &Candidate, view: &PoolView) -> Need {
    // A guard has no rollout yet, and any of its machines may be the next to go.
    let will_drain =
        pool.goal.intent.is_guard() && pool.record.options.drains() && view.machines().any(Machine::has_node);
    if pool.record.pods_out || pool.rolls() && (will_drain || needs_pods(view, pool.record)) {
        Need::Pods
    } else if view.withdrawn().chain(view.strays()).any(|(_, machine)| machine.withdrawal.is_some()) {
        Need::Nodes
    } else {
        Need::Nothing
    }
}

/// An abort and a pause do what they can, and say at their end what is left.
fn may_be_refused(pool: &Candidate) -> bool {
    !pool.record.is_abort() && !matches!(pool.goal.intent, Intent::Pause { .. })
}

/// Loads what the runs will look at, and reports what they lack.
pub async fn prepare(observer: &Observer, pools: &[Candidate<'_>], dry_run: bool) -> Result<(), Problem> {
    let session = &observer.session;
    let need = |pool: &Candidate| observer.pools.view(pool.id, |view| need_of(pool, view)).unwrap_or(Need::Nothing);
    let strict_need = pools.iter().filter(|pool| may_be_refused(pool)).map(need).max().unwrap_or(Need::Nothing);
    let rolling = pools.iter().filter(|pool| pool.rolls());
    let of_gates: Vec<Needs> = rolling.flat_map(|pool| gates::needs(&pool.record.options)).collect();
    let has_pods_out = pools.iter().any(|pool| pool.record.pods_out);
    let surges = has_pods_out || pools.iter().any(|pool| pool.rolls() && pool.record.options.surges_pods());
    let drains = has_pods_out || of_gates.iter().any(|needs| needs.pods);

    let ids: Vec<PoolId> = pools.iter().map(|pool| pool.id.clone()).collect();
    let loaded = if drains { observer.load_nodes_and_pods(&ids).await } else { observer.load_nodes(&ids).await };
    if let Err(blindness) = loaded {
        let is_worth_a_wait =
            pools.iter().all(|pool| pool.goal.intent.is_lasting_guard()) && blindness.cause == BlindCause::NoAnswer;
        if strict_need == Need::Nothing || is_worth_a_wait {
            let consequence = match (is_worth_a_wait && drains, drains) {
                (true, _) => "updates wait until the Pods can be seen",
                (false, true) => "no machine that has a Node can be drained",
                (false, false) => "going on without Node taints and annotations",
            };
            session.report(None, Event::Finding(warning(consequence, &blindness)));
            return Ok(());
        }
        return session.refuse("nodes", with_way_out(blindness.problem(), strict_need), dry_run);
    }

    let mut wanted: BTreeSet<Right> = match strict_need {
        _ if has_pods_out => Right::TO_DRAIN.into(),
        _ if drains => of_gates.iter().flat_map(|needs| needs.rights).copied().collect(),
        Need::Nothing => [Right::NODES].into(),
        _ => [Right::CORDONS].into(),
    };
    wanted.extend(surges.then_some(Right::TO_SURGE));
    let denied = rights::missing(&session.target, "", &wanted).await;
    observer.marks_nodes.set(drains || denied.is_empty());
    if strict_need > Need::Nothing && !denied.is_empty() {
        let lacking: Vec<&str> = denied.iter().map(|finding| finding.message.as_str()).collect();
        let message = format!("in {}, {}", session.target.cluster.server(), lacking.join("; "));
        let blindness = Blindness { cause: BlindCause::Forbidden, message, was_named: true };
        let lacks_only_surge = lacking == [format!("you may not patch {}", Right::TO_SURGE.resource())];
        let problem = match lacks_only_surge {
            true => Problem::new(blindness.message).hint(WITHOUT_SURGE),
            false => with_way_out(blindness.problem(), strict_need),
        };
        session.refuse("rights", problem, dry_run)?;
    } else {
        denied
            .into_iter()
            .for_each(|finding| session.report(None, Event::Finding(Finding { stops: false, ..finding })));
    }

    observer.node_cluster.list_pods().await;
    Ok(())
}

fn with_way_out(problem: Problem, need: Need) -> Problem {
    if need == Need::Pods { problem.hint(WITHOUT_DRAINS) } else { problem }
}

fn warning(consequence: &str, blindness: &Blindness) -> Finding {
    let Problem { message, hints, .. } = blindness.problem();
    Finding::warning("nodes", format!("{consequence}: {message}"), hints.join("; "))
}
