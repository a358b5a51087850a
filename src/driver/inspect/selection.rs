//! Finds and loads the pools that `status` is asked about.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::str::FromStr;

use super::status::{Status, load_surroundings, statuses};
use crate::driver::locate;
use crate::driver::observer::Observer;
use crate::driver::session::Session;
use crate::model::pool::{MachineName, PoolId, PoolName};
use crate::model::problem::Problem;
use crate::model::values::Selector;
use crate::model::values::names::parse_name;
use crate::model::values::namespaces::NamespaceChoice;

/// What `status` is asked about: a pool, or the pool that a machine is in.
#[derive(Clone)]
pub enum Subject {
    Pool(PoolName),
    Machine(MachineName),
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((kind, name)) = text.split_once('/') {
            parse_name(name)?;
            let subject = text.parse().map(Self::Pool).or_else(|_| text.parse().map(Self::Machine));
            return subject.map_err(|_| format!("{kind:?} is not a kind of pool or machine; use mcd, mcs, node or mc"));
        }
        text.parse().map(Self::Pool)
    }
}

/// Some pools of one namespace, loaded with their Machines and with what explains their waits.
pub struct Selection {
    pub observer: Rc<Observer>,
    pub ids: Vec<PoolId>,
    /// The names of the Machines that were asked about.
    machines: BTreeSet<String>,
}

impl Selection {
    /// The pools in the order in which they were named, each once.
    pub async fn named(session: &Session, subjects: &[Subject]) -> Result<Self, Problem> {
        let observer = Observer::new(session, locate::load_pools(session).await?);
        let names_a_machine = subjects.iter().any(|subject| matches!(subject, Subject::Machine(_)));
        if names_a_machine {
            locate::load_machines(&observer.pools, &[]).await?;
        }
        let (mut ids, mut machines) = (Vec::new(), BTreeSet::new());
        for subject in subjects {
            let snapshot = observer.pools.snapshot();
            let id = match subject {
                Subject::Pool(name) => locate::resolve(&snapshot, &session.namespace, name)?,
                Subject::Machine(name) => {
                    let (id, machine) = locate::machine(&snapshot, name)?;
                    machines.insert(machine.name().to_owned());
                    id
                }
            };
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        if !names_a_machine {
            locate::load_machines(&observer.pools, &ids).await?;
        }
        load_surroundings(&observer, &ids).await;
        Ok(Self { observer, ids, machines })
    }

    pub async fn matching(session: &Session, selector: &Selector) -> Result<Self, Problem> {
        let observer = Observer::new(session, locate::load_pools(session).await?);
        let ids = locate::select(&observer.pools.snapshot(), selector);
        locate::load_machines(&observer.pools, &ids).await?;
        load_surroundings(&observer, &ids).await;
        Ok(Self { observer, ids, machines: BTreeSet::new() })
    }

    pub async fn statuses(&self) -> Result<Vec<Status>, Problem> {
        let mut statuses = statuses(&self.observer, &self.ids).await?;
        for machine in statuses.iter_mut().flat_map(|status| &mut status.sets).flat_map(|set| &mut set.machines) {
            machine.named = self.machines.contains(&machine.name);
        }
        Ok(statuses)
    }
}

/// Those of the chosen namespaces that have a pool whose labels match. It is an error if there is none.
pub async fn namespaces(
    session: &Session,
    choice: &NamespaceChoice,
    selector: &Selector,
) -> Result<Vec<String>, Problem> {
    let mut snapshots = locate::load_pools_in(session, choice).await?;
    snapshots.retain(|snapshot| !locate::select(snapshot, selector).is_empty());
    if snapshots.is_empty() {
        return Err(locate::none_matches(None, Some(selector).filter(|selector| !selector.is_empty())));
    }
    Ok(snapshots.iter().map(|snapshot| snapshot.place.namespace.to_string()).collect())
}
