//! The rights that a run needs. `docs/deploy/rbac.yaml` grants them.

use crate::model::objects::Kind;
use crate::model::pool::PoolKind;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub kind: Kind,
    pub subresource: &'static str,
    pub verbs: &'static [&'static str],
    /// What the run goes without if the right is missing; `None` if it cannot.
    pub without: Option<&'static str>,
}

impl Right {
    pub const LEASES: Self = Self::needed(Kind::Lease, "", &["get", "create", "patch", "delete"]);
    pub const CLASSES: Self = Self::needed(Kind::Class, "", &["create"]);
    pub const NODES: Self = Self::needed(Kind::Node, "", &["get", "watch", "patch"]).or("Node taints and annotations");

    /// What `--window shoot` takes. It is the role `mcmctl-shoot-window`.
    pub const SHOOT_WINDOW: Self = Self::needed(Kind::Cluster, "", &["get"]);
    /// What putting a drained machine back takes, in the Nodes' cluster.
    pub const CORDONS: Self = Self::needed(Kind::Node, "", &["get", "list", "watch", "patch"]);
    /// What a drain takes there. It is the role `mcmctl-drain`.
    pub const TO_DRAIN: [Self; 9] = [
        Self::CORDONS,
        Self::needed(Kind::Pod, "", &["get", "list", "watch", "delete"]),
        Self::needed(Kind::Pod, "eviction", &["create"]),
        Self::needed(Kind::Budget, "", &["list", "watch"]),
        Self::needed(Kind::Claim, "", &["get", "list", "watch"]),
        Self::needed(Kind::Volume, "", &["get", "list", "watch"]),
        Self::needed(Kind::AppDeployment, "", &["get"]),
        Self::needed(Kind::StatefulSet, "", &["get"]),
        Self::needed(Kind::ReplicaSet, "", &["get"]),
    ];

    /// What `--surge-pods` takes besides. It is the role `mcmctl-surge-pods`.
    pub const TO_SURGE: Self = Self::needed(Kind::Pod, "", &["patch"]);

    const fn needed(kind: Kind, subresource: &'static str, verbs: &'static [&'static str]) -> Self {
        Self { kind, subresource, verbs, without: None }
    }

    const fn or(self, without: &'static str) -> Self {
        Self { without: Some(without), ..self }
    }

    /// The rights of a rollout, beyond the lists that it has made by now.
    pub fn to_roll(pool: PoolKind) -> Vec<Self> {
        let mut rights = vec![
            Self::LEASES,
            Self::needed(Kind::Set, "", &["get", "watch", "create", "patch", "delete"]),
            Self::needed(Kind::Machine, "", &["get", "watch", "patch"]),
            Self::needed(Kind::Deployment, "", &["watch"]),
            Self::needed(Kind::Event, "", &["create"]).or("Events"),
        ];
        if pool == PoolKind::Deployment {
            rights.push(Self::needed(Kind::Deployment, "", &["get", "patch"]));
            rights.push(Self::needed(Kind::Deployment, "status", &["patch"]));
        }
        rights
    }

    pub fn resource(&self) -> String {
        format!("{}/{}", self.kind.plural(), self.subresource).trim_end_matches('/').to_owned()
    }

    pub fn rule(&self, namespace: &str) -> String {
        let place = if self.kind.is_namespaced() && !namespace.is_empty() {
            format!("a Role in {namespace}")
        } else {
            "a ClusterRole".to_owned()
        };
        let (group, resource, verbs) = (self.kind.group(), self.resource(), self.verbs.join(", "));
        format!(
            "add this RBAC rule to {place}: {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}}"
        )
    }
}
