//! MachineClasses: whether a rollout's exists and has its Secret, and creating those that come with its manifests.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::rights;
use crate::cluster::{Fault, Scope};
use crate::driver::session::Session;
use crate::manifest::Manifest;
use crate::model::event::Finding;
use crate::model::objects::meta::{set_entry, text};
use crate::model::objects::template::canonical;
use crate::model::objects::{Kind, keys};
use crate::model::problem::Problem;
use crate::model::request::Request;
use crate::model::stored::record::{Purpose, Record};
use crate::plan::run::ClassFault;

async fn find(session: &Session, name: &str) -> Result<Option<Value>, Problem> {
    Ok(session.control.find(&Request::get(Kind::Class, &session.namespace, name)).await?)
}

/// The namespace and name of the Secret in one field of a class, if the server says that it does not exist.
///
/// No role needs the right to read Secrets. Without it, or on any error, nothing is known and nothing is said.
async fn missing_secret(session: &Session, class: &Value, field: &str) -> Option<String> {
    let (namespace, name) = (text(&class[field]["namespace"]), text(&class[field]["name"]));
    let is_plain_name = |word: &str| {
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    // The two words become part of a URL. A dump has no Secrets, and the simulated cloud needs none.
    if session.simulated || !is_plain_name(namespace) || !is_plain_name(name) {
        return None;
    }
    if !rights::allows(&session.control, namespace, ["", Kind::Secret.plural(), "", "get"]).await {
        return None;
    }
    let found = session.control.find(&Request::get(Kind::Secret, namespace, name)).await.ok()?;
    found.is_none().then(|| format!("{namespace}/{name}"))
}

/// What keeps the machine controller from using a class, as far as that can be read.
pub async fn fault(session: &Session, name: &str) -> Option<ClassFault> {
    match find(session, name).await.ok()? {
        Some(class) => missing_secret(session, &class, "secretRef").await.map(ClassFault::SecretMissing),
        None => Some(ClassFault::Missing),
    }
}

async fn check_secrets(session: &Session, record: &Record, class: &Value) -> Option<Finding> {
    let name = record.target.template.class();
    let message = |secret: String| format!("the Secret {secret} of the MachineClass {name} does not exist");
    if let Some(secret) = missing_secret(session, class, "secretRef").await {
        // The way back stays open: it may need no new machine at all.
        let finding = if record.is_abort() { Finding::warning } else { Finding::stop };
        return Some(finding("secret", message(secret), "create it; MCM makes no machine of the class without it"));
    }
    // MCM merges the two Secrets, so the first one may hold the credentials too.
    let secret = missing_secret(session, class, "credentialsSecretRef").await?;
    Some(Finding::warning("secret", message(secret), "create it, or the provider may lack its credentials"))
}

/// All of a class that says what its machines are.
fn substance(class: &Value) -> Value {
    let mut class = class.clone();
    json_patch::merge(&mut class, &json!({"apiVersion": null, "kind": null, "metadata": null, "status": null}));
    canonical(&class)
}

/// The classes that the cluster lacks. One that it has in another form is refused.
pub async fn missing<'a>(session: &Session, classes: &'a [Manifest]) -> Result<Vec<&'a Manifest>, Problem> {
    let mut missing: Vec<&Manifest> = Vec::new();
    let mut by_name: HashMap<&str, &Manifest> = HashMap::new();
    for class in classes {
        let name = class.name();
        let earlier = by_name.insert(name, class).map(|other| other.json.clone());
        match if earlier.is_some() { earlier } else { find(session, name).await? } {
            None => missing.push(class),
            Some(live) if substance(&live) == substance(&class.json) => {}
            Some(_) => {
                let message = format!(
                    "the MachineClass {name} exists with other content, and editing it would replace no machine"
                );
                return Err(class
                    .problem("", message)
                    .hint("give the class a new name, and use that name in the template"));
            }
        }
    }
    Ok(missing)
}

pub async fn create(session: &Session, class: &Manifest) -> Result<(), Problem> {
    let (mut body, given) = (class.json.clone(), &class.json["metadata"]);
    body["metadata"] = json!({"name": class.name()});
    let kept = json!({"labels": given["labels"], "annotations": given["annotations"]});
    json_patch::merge(&mut body["metadata"], &kept);
    set_entry(&mut body, "annotations", keys::LAST_APPLIED, None);
    match session.control.send(&Request::create(Kind::Class, &session.namespace, body)).await {
        // An earlier attempt may have landed unheard; anyone else's class has to be the same.
        Err(error) if error.fault == Fault::Conflict => drop(missing(session, std::slice::from_ref(class)).await?),
        other => drop(other?),
    }
    session.say(None, format!("created the MachineClass {}", class.name()));
    Ok(())
}

/// A finding if the class that the rollout needs neither exists nor comes with it, or lacks a Secret.
pub async fn check_target(
    session: &Session,
    record: &Record,
    coming: &[&Manifest],
) -> Result<Option<Finding>, Problem> {
    let class = record.target.template.class();
    let found = match coming.iter().find(|manifest| manifest.name() == class) {
        Some(manifest) => Some(manifest.json.clone()),
        None => find(session, class).await?,
    };
    let message = match found {
        Some(live) if live["metadata"]["deletionTimestamp"].is_null() => {
            return Ok(check_secrets(session, record, &live).await);
        }
        Some(_) => format!("the MachineClass {class} is being deleted"),
        None => format!("there is no MachineClass {class} in the namespace {}", session.namespace),
    };
    let known = session.control.list(&Scope::all(Kind::Class, &session.namespace)).await.unwrap_or_default();
    let others = known.iter().map(|known| known.meta().name.as_str()).filter(|name| *name != class);
    let suggestion = Problem::new("").suggest(class, others).hints.pop();
    Ok(Some(match record.purpose {
        // The way back stays open: it may need no new machine at all.
        Purpose::Abort { .. } => {
            Finding::warning("class", message, "create it again if old machines have to be rebuilt")
        }
        Purpose::Rollback { .. } => Finding::stop(
            "class",
            message,
            "create it again, or choose another revision; Gardener deletes unused classes",
        ),
        _ => Finding::stop(
            "class",
            message,
            suggestion.unwrap_or_else(|| "create it first, or pass it with -f".to_owned()),
        ),
    }))
}
