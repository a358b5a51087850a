//! The names of pools, and of machines.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::model::objects::Kind;
use crate::model::values::names::parse_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PoolKind {
    Deployment,
    /// A MachineSet that no deployment owns.
    Bare,
}

impl PoolKind {
    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => Kind::Deployment,
            Self::Bare => Kind::Set,
        }
    }

    pub fn short(self) -> &'static str {
        match self {
            Self::Deployment => "mcd",
            Self::Bare => "mcs",
        }
    }
}

/// One namespace of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The URL of the cluster's API server.
    pub cluster: Arc<str>,
    pub namespace: Arc<str>,
}

impl Place {
    pub fn new(cluster: &str, namespace: &str) -> Self {
        Self { cluster: cluster.into(), namespace: namespace.into() }
    }

    pub fn pool(&self, kind: PoolKind, name: &str) -> PoolId {
        PoolId { name: name.to_owned(), kind, place: self.clone() }
    }
}

/// What tells a pool from every other. Pools sort by name, and are printed without their place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    pub name: String,
    pub kind: PoolKind,
    pub place: Place,
}

impl PoolId {
    /// A pool whose place is not known. It can be printed, but no cluster has it: see [`Place::pool`].
    pub fn new(kind: PoolKind, name: &str) -> Self {
        Place::default().pool(kind, name)
    }

    /// The pool of the same kind and place that has this name.
    pub fn renamed(&self, name: &str) -> Self {
        self.place.pool(self.kind, name)
    }

    /// The name without the namespace that Gardener puts in front: `cpu-z1` of `shoot--dev--web-cpu-z1`.
    pub fn short_name(&self) -> &str {
        let rest = self.name.strip_prefix(&*self.place.namespace).and_then(|rest| rest.strip_prefix('-'));
        rest.filter(|rest| !rest.is_empty()).unwrap_or(&self.name)
    }

    /// The name that `kubectl get -o name` prints.
    pub fn qualified(&self) -> String {
        let kind = self.kind.kind();
        format!("{}.{}/{}", kind.name().to_lowercase(), kind.group(), self.name)
    }
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.short(), self.name)
    }
}

/// A pool as typed, where the kind may be left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolName {
    pub kind: Option<PoolKind>,
    pub name: String,
}

impl PoolName {
    /// The name that Gardener gives to a pool of this name in this namespace.
    pub fn with_prefix(&self, namespace: &str) -> Self {
        Self { kind: self.kind, name: format!("{namespace}-{}", self.name) }
    }
}

impl FromStr for PoolName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: parse_name(text)? });
        };
        let kind = match plain_kind(kind).as_str() {
            "mcd" | "machinedeployment" | "machinedeployments" => PoolKind::Deployment,
            "mcs" | "machineset" | "machinesets" => PoolKind::Bare,
            _ => return Err(format!("{kind:?} is not a kind of pool; use mcd/NAME or mcs/NAME")),
        };
        Ok(Self { kind: Some(kind), name: parse_name(name)? })
    }
}

/// A machine as typed: by the name of its Machine or of its Node, where the kind may be left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineName {
    /// [`Kind::Machine`] or [`Kind::Node`].
    pub kind: Option<Kind>,
    pub name: String,
}

impl FromStr for MachineName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: parse_name(text)? });
        };
        let kind = match plain_kind(kind).as_str() {
            "mc" | "machine" | "machines" => Kind::Machine,
            "no" | "node" | "nodes" => Kind::Node,
            _ => return Err(format!("{kind:?} is not a kind of machine; use mc/NAME or node/NAME")),
        };
        Ok(Self { kind: Some(kind), name: parse_name(name)? })
    }
}

/// A kind as kubectl takes it, in lower case and without MCM's group and version.
fn plain_kind(kind: &str) -> String {
    let lower = kind.to_lowercase();
    let ungrouped = lower.strip_suffix(".machine.sapcloud.io").unwrap_or(&lower);
    ungrouped.strip_suffix(".v1alpha1").unwrap_or(ungrouped).to_owned()
}
