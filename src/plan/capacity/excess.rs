//! Which machines a pool gives up that has more than it is to keep, and whose rollout is not going on.

use super::arithmetic::MayTake;
use crate::model::pool::SetView;
use crate::plan::run::Rollout;

/// Each cut is to be tried in turn: machines that do not serve, then those of the class that is not trusted, and then the rest.
///
/// A pool of 6 old machines and a canary, which a paused controller has grown to 6 + 13, comes back to 6 + 1.
pub fn cuts<'a>(rollout: &Rollout<'a>, limit: u32, trusted: Option<SetView<'a>>) -> Vec<(SetView<'a>, u32, MayTake)> {
    let view = rollout.view;
    let excess = view.replicas().saturating_sub(limit);
    if excess == 0 {
        return Vec::new();
    }
    let others = view.sets.iter().rev().copied().filter(|set| trusted.is_none_or(|trusted| !trusted.is(*set)));
    let trusted_last: Vec<SetView> = others.chain(trusted).collect();
    // The canary stays if that leaves room for an old machine: a resize must not put it in charge.
    let canary = rollout.rules.canary.unwrap_or(0).min(limit.saturating_sub(1));
    let beyond_canary = |set: SetView| set.set.replicas.saturating_sub(if view.is_target(set) { canary } else { 0 });
    let not_serving = trusted_last.iter().map(|&set| (set, excess, MayTake::NotServing));
    let serving = trusted_last.iter().map(|&set| (set, excess.min(beyond_canary(set)), MayTake::Any));
    let canary_too = view.target.map(|target| (target, excess, MayTake::Any));
    not_serving.chain(serving).chain(canary_too).collect()
}
