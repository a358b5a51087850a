//! Reaches the cluster that has a namespace's Nodes, in a command with `-A`.

use std::rc::Rc;

use crate::cluster::out_of_reach::OutOfReach;
use crate::cluster::{Connection, Fault};
use crate::driver::session::Session;
use crate::model::objects::Kind;
use crate::model::problem::Problem;
use crate::model::request::Request;

/// A namespace's session, once its target cluster has answered or has been given up.
pub struct Contact {
    pub session: Session,
    pub given_up: Option<Rc<OutOfReach>>,
}

/// A namespace with nothing left to do needs no target cluster, so it gets a session even if that cannot be reached.
pub async fn make(seed: &Session, namespace: &str) -> Contact {
    match reach(seed, namespace).await {
        Ok(session) => Contact { session, given_up: None },
        Err(problem) => {
            let given_up = Rc::new(OutOfReach::because(problem.message));
            let target = Connection::new(given_up.clone(), 0, drop);
            Contact {
                session: Session { target, namespace: namespace.to_owned(), ..seed.clone() },
                given_up: Some(given_up),
            }
        }
    }
}

async fn reach(seed: &Session, namespace: &str) -> Result<Session, Problem> {
    let session = seed.in_namespace(namespace).await?;
    if session.targets.is_some() {
        // An API server that has lost its etcd still tells its version, so this asks for an object. It need not exist.
        let request = Request::get(Kind::Node, "", "mcmctl-probe");
        let ask = async || session.target.cluster.send(&request).await;
        let answer = session.target.retrying("reach the target cluster", ask).await;
        if let Some(error) = answer.err().filter(|error| !matches!(error.fault, Fault::Forbidden | Fault::NotFound)) {
            return Err(error.into());
        }
    }
    Ok(session)
}
