//! Asks the server, before the first write, whether it will allow the run's requests.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::json;

use crate::cluster::Connection;
use crate::model::event::Finding;
use crate::model::objects::Kind;
use crate::model::request::Request;
use crate::model::right::Right;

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
pub async fn missing(connection: &Connection, namespace: &str, rights: &BTreeSet<Right>) -> Vec<Finding> {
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
