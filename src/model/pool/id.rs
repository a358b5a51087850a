//! The names of pools.

use std::fmt;
use std::str::FromStr;

use crate::model::objects::kind::Kind;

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

/// A pool in the current namespace. Pools sort by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    pub name: String,
    pub kind: PoolKind,
}

impl PoolId {
    pub fn new(kind: PoolKind, name: &str) -> Self {
        Self { name: name.to_owned(), kind }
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

impl FromStr for PoolName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: parse_name(text)? });
        };
        let lower = kind.to_lowercase();
        let ungrouped = lower.strip_suffix(".machine.sapcloud.io").unwrap_or(&lower);
        let kind = match ungrouped.strip_suffix(".v1alpha1").unwrap_or(ungrouped) {
            "mcd" | "machinedeployment" | "machinedeployments" => PoolKind::Deployment,
            "mcs" | "machineset" | "machinesets" => PoolKind::Bare,
            _ => return Err(format!("{kind:?} is not a kind of pool; use mcd/NAME or mcs/NAME")),
        };
        Ok(Self { kind: Some(kind), name: parse_name(name)? })
    }
}

/// Accepts what Kubernetes accepts as an object's name. Such a name is also safe in a URL path.
pub fn parse_name(name: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        let legal = label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        legal && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        Ok(name.to_owned())
    } else {
        Err(format!("{name:?} is not a valid name: use up to 253 lower-case letters, digits, '-' and '.'"))
    }
}
