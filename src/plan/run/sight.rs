//! What a run can see of the Nodes or of the Pods, and why it cannot if it cannot.

use crate::model::problem::Problem;
use crate::model::values::Time;

/// The way on that every refusal for want of sight ends with.
pub const WITHOUT_DRAINS: &str =
    "to leave the Pods to MCM, which forces a drain in the end and never looks at the result: `mcmctl ... --no-drain`";

#[derive(Clone, Copy, Default)]
pub enum Sight<'a, T> {
    /// The command has no use for them.
    #[default]
    NotAskedFor,
    Current(T),
    /// They were seen, and have not been followed since this time.
    Stale {
        last: T,
        since: Time,
    },
    Blind(&'a Blindness),
}

impl<'a, T> Sight<'a, T> {
    /// Only this may count as evidence.
    pub fn current(self) -> Option<T> {
        match self {
            Self::Current(seen) => Some(seen),
            _ => None,
        }
    }

    /// This is good enough to explain a wait, or to undo a write of our own.
    pub fn last_seen(self) -> Option<T> {
        match self {
            Self::Current(seen) | Self::Stale { last: seen, .. } => Some(seen),
            Self::NotAskedFor | Self::Blind(_) => None,
        }
    }

    pub fn blindness(self) -> Option<&'a Blindness> {
        match self {
            Self::Blind(blindness) => Some(blindness),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Blindness {
    pub cause: BlindCause,
    /// It names the server, and has its answer.
    pub message: String,
    /// Whether `--target-kubeconfig` or `--target-context` has chosen the server.
    pub was_named: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlindCause {
    /// The server has none of the pool's Nodes.
    WrongCluster,
    Unauthorized,
    Forbidden,
    /// It is older than Kubernetes 1.22.
    TooOld,
    NoAnswer,
    /// Any other answer, or a kubeconfig that cannot be used.
    Other,
}

impl Blindness {
    /// The cause, with what would mend it.
    pub fn problem(&self) -> Problem {
        let name_the_cluster = "name the cluster that has the Nodes, which under Gardener is the shoot: `mcmctl ... --target-kubeconfig FILE`";
        let remedy = match self.cause {
            BlindCause::WrongCluster => name_the_cluster,
            BlindCause::Unauthorized => "renew the credentials in that cluster's kubeconfig",
            BlindCause::Forbidden => {
                "have the role mcmctl-drain bound to you there, or mcmctl-node-reader only to look; \
                 `mcmctl manifest rbac` prints them"
            }
            BlindCause::TooOld => "upgrade that cluster",
            BlindCause::NoAnswer | BlindCause::Other => "check that cluster and its kubeconfig, and try again",
        };
        let problem = Problem::new(&self.message).hint(remedy);

        // Few users may list a seed's own Nodes, so there a 403 usually means that the shoot was not named.
        let may_be_a_seed = self.cause == BlindCause::Forbidden && !self.was_named;
        if may_be_a_seed { problem.hint(format!("or {name_the_cluster}")) } else { problem }
    }
}
