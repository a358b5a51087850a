//! Finds out whether the cluster enforces `docs/deploy/fence-policy.yaml`.

use serde_json::json;

use crate::cluster::mirror::Mirror;
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::pool::id::PoolId;
use crate::model::request::Request;

/// Every denial of the policy has these words.
const SIGNATURE: &str = "mcmctl's fence policy";

/// Whether the policy is there for these pools. It is not asked for unless one is Gardener's or guarded.
pub async fn protects(pools: &Mirror, ids: &[PoolId]) -> bool {
    let needs_it = |id: &PoolId| pools.view(id, |view| view.is_gardeners() || view.is_guarded()) == Some(true);
    ids.iter().any(needs_it) && is_enforced(pools).await
}

/// Tries a write that the policy would deny, in a dry run. That needs no right to read policies, and it also shows one
/// that is not bound or cannot be evaluated. Any other answer counts as no, which is the careful reading.
pub async fn is_enforced(pools: &Mirror) -> bool {
    let namespace = pools.snapshot().place.namespace.clone();
    let set = json!({"metadata": {"name": "mcmctl-policy-probe", "annotations": {keys::GUARD: "true"}}});
    let answer = pools.connection.send(&Request::probe(Kind::Set, &namespace, set)).await;
    answer.is_err_and(|error| error.message.contains(SIGNATURE))
}
