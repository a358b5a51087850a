//! Asks the server, before the first write, whether it will allow the run's requests.

use futures::future::join_all;
use serde_json::json;

use crate::cluster::connection::Connection;
use crate::model::event::Finding;
use crate::model::objects::kind::Kind;
use crate::model::pool::id::PoolKind;
use crate::model::request::Request;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Right {
    kind: Kind,
    subresource: &'static str,
    verbs: &'static [&'static str],
    /// What the run goes without if the right is missing; `None` if it cannot.
    without: Option<&'static str>,
}

impl Right {
    pub const LEASES: Self = Self::needed(Kind::Lease, "", &["get", "create", "patch", "delete"]);
    pub const CLASSES: Self = Self::needed(Kind::Class, "", &["create"]);
    pub const NODES: Self = Self::needed(Kind::Node, "", &["get", "watch", "patch"]).or("Node taints and annotations");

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

    fn resource(&self) -> String {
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

/// A server that cannot say counts as allowing: the write itself will tell.
pub(super) async fn allows(
    connection: &Connection,
    namespace: &str,
    [group, resource, subresource, verb]: [&str; 4],
) -> bool {
    let attributes =
        json!({"namespace": namespace, "group": group, "resource": resource, "subresource": subresource, "verb": verb});
    let review = Request::create(Kind::AccessReview, "", json!({"spec": {"resourceAttributes": attributes}}));
    connection.send(&review).await.map_or(true, |reply| reply["status"]["allowed"] == true)
}

/// A finding for each right that is missing. An empty namespace asks about the whole cluster.
pub async fn missing(connection: &Connection, namespace: &str, rights: &[Right]) -> Vec<Finding> {
    // One question settles it for an administrator.
    if allows(connection, namespace, ["*", "*", "", "*"]).await {
        return Vec::new();
    }
    let check = async |right: &Right| {
        let mut denied = Vec::new();
        for verb in right.verbs {
            if !allows(connection, namespace, [right.kind.group(), right.kind.plural(), right.subresource, verb]).await
            {
                denied.push(*verb);
            }
        }
        let message = format!("you may not {} {}", denied.join(", "), right.resource());
        (!denied.is_empty()).then(|| match right.without {
            Some(what) => {
                Finding::warning("rights", format!("{message}, so there will be no {what}"), right.rule(namespace))
            }
            None => Finding::stop("rights", message, right.rule(namespace)),
        })
    };
    join_all(rights.iter().map(check)).await.into_iter().flatten().collect()
}
