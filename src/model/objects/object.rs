//! Any object that a list or a watch can bring.

use std::rc::Rc;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::kind::Kind;
use super::machine::Machine;
use super::meta::Meta;
use super::node::Node;
use super::pool_object::{Deployment, PoolObject, Set};
use crate::model::pods::storage::{Claim, PersistentVolume};
use crate::model::pods::{DisruptionBudget, Pod};

#[derive(Clone, Debug)]
pub enum Object {
    Deployment(Rc<Deployment>),
    Set(Rc<Set>),
    Machine(Rc<Machine>),
    Node(Rc<Node>),
    Pod(Rc<Pod>),
    Budget(Rc<DisruptionBudget>),
    Claim(Rc<Claim>),
    Volume(Rc<PersistentVolume>),
    Other(Rc<Meta>),
}

impl Object {
    pub fn decode<'de, D: Deserializer<'de>>(kind: Kind, json: D) -> Result<Self, D::Error> {
        let pool_object = |json: D| PoolObject::new(kind, Value::deserialize(json)?).map_err(D::Error::custom);
        Ok(match kind {
            Kind::Deployment => Self::Deployment(Rc::new(Deployment(pool_object(json)?))),
            Kind::Set => Self::Set(Rc::new(Set(pool_object(json)?))),
            Kind::Machine => Self::Machine(Rc::new(Machine::deserialize(json)?)),
            Kind::Node => Self::Node(Rc::new(Node::deserialize(json)?)),
            Kind::Pod => Self::Pod(Rc::new(Pod::deserialize(json)?)),
            Kind::Budget => Self::Budget(Rc::new(DisruptionBudget::deserialize(json)?)),
            Kind::Claim => Self::Claim(Rc::new(Claim::deserialize(json)?)),
            Kind::Volume => Self::Volume(Rc::new(PersistentVolume::deserialize(json)?)),
            _ => {
                let value = Value::deserialize(json)?;
                Self::Other(Rc::new(Meta::deserialize(&value["metadata"]).map_err(D::Error::custom)?))
            }
        })
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::Deployment(deployment) => &deployment.meta,
            Self::Set(set) => &set.meta,
            Self::Machine(machine) => &machine.meta,
            Self::Node(node) => &node.meta,
            Self::Pod(pod) => &pod.meta,
            Self::Budget(budget) => &budget.meta,
            Self::Claim(claim) => &claim.meta,
            Self::Volume(volume) => &volume.meta,
            Self::Other(meta) => meta,
        }
    }
}
