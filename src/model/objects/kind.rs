//! The kinds of object that mcmctl reads and writes, and where the API serves them.

const MCM: &str = "machine.sapcloud.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Deployment,
    Set,
    Machine,
    Class,
    Node,
    Lease,
    Event,
    Pod,
    Budget,
    Claim,
    Volume,
    /// The controllers of Pods, which are read for their size.
    AppDeployment,
    StatefulSet,
    ReplicaSet,
    Secret,
    /// Gardener's copy of a Shoot in its seed, which is named as the shoot's namespace.
    Cluster,
    Namespace,
    AccessReview,
    /// Asks the server for the name that it knows the caller by.
    UserReview,
}

impl Kind {
    /// Group, version, plural and kind name.
    const fn names(self) -> (&'static str, &'static str, &'static str, &'static str) {
        match self {
            Self::Deployment => (MCM, "v1alpha1", "machinedeployments", "MachineDeployment"),
            Self::Set => (MCM, "v1alpha1", "machinesets", "MachineSet"),
            Self::Machine => (MCM, "v1alpha1", "machines", "Machine"),
            Self::Class => (MCM, "v1alpha1", "machineclasses", "MachineClass"),
            Self::Node => ("", "v1", "nodes", "Node"),
            Self::Lease => ("coordination.k8s.io", "v1", "leases", "Lease"),
            Self::Event => ("", "v1", "events", "Event"),
            Self::Pod => ("", "v1", "pods", "Pod"),
            Self::Budget => ("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget"),
            Self::Claim => ("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim"),
            Self::Volume => ("", "v1", "persistentvolumes", "PersistentVolume"),
            Self::AppDeployment => ("apps", "v1", "deployments", "Deployment"),
            Self::StatefulSet => ("apps", "v1", "statefulsets", "StatefulSet"),
            Self::ReplicaSet => ("apps", "v1", "replicasets", "ReplicaSet"),
            Self::Cluster => ("extensions.gardener.cloud", "v1alpha1", "clusters", "Cluster"),
            Self::Secret => ("", "v1", "secrets", "Secret"),
            Self::Namespace => ("", "v1", "namespaces", "Namespace"),
            Self::AccessReview => ("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview"),
            Self::UserReview => ("authentication.k8s.io", "v1", "selfsubjectreviews", "SelfSubjectReview"),
        }
    }

    pub const fn group(self) -> &'static str {
        self.names().0
    }

    pub fn is_mcms(self) -> bool {
        self.group() == MCM
    }

    pub const fn plural(self) -> &'static str {
        self.names().2
    }

    pub const fn name(self) -> &'static str {
        self.names().3
    }

    /// The stored kind that has this name.
    pub fn named(name: &str) -> Option<Self> {
        use Kind::*;
        [Deployment, Set, Machine, Class, Node, Lease, Event, Pod, Budget, Claim, Volume]
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    pub const fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Node | Self::Volume | Self::Cluster | Self::Namespace | Self::AccessReview | Self::UserReview
        )
    }

    pub fn api_version(self) -> String {
        match self.names() {
            ("", version, ..) => version.to_owned(),
            (group, version, ..) => format!("{group}/{version}"),
        }
    }

    /// The URL path of the collection. An empty namespace means all of them.
    pub fn path(self, namespace: &str) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        let scoped = self.is_namespaced() && !namespace.is_empty();
        let scope = if scoped { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.api_version(), self.plural())
    }
}
