//! Finds out whether the cluster enforces `docs/deploy/fence-policy.yaml`.

use serde_json::json;

use crate::cluster::Mirror;
use crate::model::objects::{Kind, keys};
use crate::model::pool::PoolId;
use crate::model::problem::Problem;
use crate::model::request::Request;

/// Every denial of the policy has these words.
const SIGNATURE: &str = "mcmctl's fence policy";

#[derive(Clone, Default, PartialEq, Eq)]
pub enum FencePolicy {
    Enforced,
    #[default]
    Absent,
    /// The probe has failed with this error, which says nothing of the policy.
    Unknown(String),
}

impl FencePolicy {
    /// The refusal of something that cannot hold without the policy, unless that is enforced.
    pub fn refusal(&self, what: &str) -> Option<Problem> {
        let message = match self {
            Self::Enforced => return None,
            Self::Absent => format!("{what} cannot hold without the fence policy, which this cluster does not enforce"),
            Self::Unknown(error) => {
                format!("{what} needs the fence policy, and mcmctl cannot tell whether it is enforced: {error}")
            }
        };
        let problem = Problem::new(message)
            .hint("apply it once, with Kubernetes 1.30 or later: `mcmctl manifest fence-policy | kubectl apply -f -`")
            .hint("to accept that the controller may delete machines past a gate: `mcmctl ... --allow-unfenced`");
        Some(problem)
    }
}

/// The policy is not asked for unless one of these pools is Gardener's or guarded.
pub async fn for_pools(pools: &Mirror, ids: &[PoolId]) -> FencePolicy {
    let needs_it = |id: &PoolId| pools.view(id, |view| view.is_gardeners() || view.is_guarded()) == Some(true);
    if ids.iter().any(needs_it) { probe(pools).await } else { FencePolicy::Absent }
}

/// Tries a write that the policy would deny, in a dry run. That needs no right to read policies, and it also shows one
/// that is not bound or cannot be evaluated.
pub async fn probe(pools: &Mirror) -> FencePolicy {
    let namespace = pools.snapshot().place.namespace.clone();
    let name = "mcmctl-policy-probe";
    let owner = json!({"apiVersion": keys::API_VERSION, "kind": Kind::Deployment.name(), "name": name, "uid": name, "controller": true});
    let set = json!({"metadata": {"name": name, "annotations": {keys::GUARD: "true"}, "ownerReferences": [owner]}});
    match pools.connection.send(&Request::probe(Kind::Set, &namespace, set)).await {
        Ok(_) => FencePolicy::Absent,
        Err(error) if error.message.contains(SIGNATURE) => FencePolicy::Enforced,
        Err(error) => FencePolicy::Unknown(error.message),
    }
}
