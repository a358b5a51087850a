//! `-f`: from the objects in the files to the pools that they are about.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::driver::session::Session;
use crate::manifest::schema::{self, Unknown};
use crate::manifest::{self, Limits, Manifest};
use crate::model::objects::meta::{count, set_entry};
use crate::model::objects::template::canonical;
use crate::model::objects::{Deployment, Kind, Template, keys};
use crate::model::pool::{PoolId, PoolKind, PoolName, Snapshot};
use crate::model::problem::Problem;
use crate::model::values::names::parse_name;
use crate::plan::goal::Wanted;

#[derive(Default)]
pub struct Files {
    pools: Vec<Manifest>,
    pub classes: Vec<Manifest>,
    /// The namespace that `-n` and the objects agree on, if any of them names one.
    pub namespace: Option<String>,
    unknown: Vec<Unknown>,
}

fn pool_kind(manifest: &Manifest) -> PoolKind {
    if manifest.kind() == Some(Kind::Deployment) { PoolKind::Deployment } else { PoolKind::Bare }
}

fn with_own_name(manifest: &Manifest) -> (PoolName, &Manifest) {
    (PoolName { kind: Some(pool_kind(manifest)), name: manifest.name().to_owned() }, manifest)
}

impl Files {
    pub fn read(paths: &[PathBuf], namespace: Option<&str>) -> Result<Self, Problem> {
        let mut files = Self { namespace: namespace.map(str::to_owned), ..Self::default() };
        for path in paths {
            let manifests = manifest::read(path, Limits::MANIFEST)?;
            if manifests.is_empty() {
                return Err(Problem::new(format!("{} holds no object", path.display())));
            }
            manifests.into_iter().try_for_each(|manifest| files.add(manifest, namespace.is_some()))?;
        }
        if !paths.is_empty() && files.pools.is_empty() {
            return Err(Problem::new("the files hold no MachineDeployment and no MachineSet to take a template from"));
        }
        Ok(files)
    }

    fn add(&mut self, mut manifest: Manifest, namespace_is_from_flag: bool) -> Result<(), Problem> {
        self.unknown.extend(schema::check(&manifest)?);
        manifest.drop_nulls();
        if let Some(own) = manifest.namespace() {
            let problem = |message: String| manifest.problem("/metadata/namespace", message);
            let agreed = self.namespace.get_or_insert(parse_name(own).map_err(problem)?);
            if agreed != own {
                let other = if namespace_is_from_flag { "-n says" } else { "an earlier object is in" };
                return Err(problem(format!("the namespace is {own}, but {other} {agreed}")));
            }
        }
        if manifest.kind() == Some(Kind::Class) {
            self.classes.push(manifest);
        } else {
            self.pools.push(manifest);
        }
        Ok(())
    }

    /// A field that this release does not know is kept if the server knows it, and is otherwise taken for a typo.
    pub async fn check_unknown_fields(&self, session: &Session) -> Result<(), Problem> {
        if self.unknown.is_empty() {
            return Ok(());
        }
        let connection = &session.control;
        let path = format!("/openapi/v3/apis/{}", keys::API_VERSION);
        let openapi =
            connection.retrying("read the server's schema", async || connection.cluster.document(&path).await).await;
        let openapi = openapi.unwrap_or_default();
        self.unknown.iter().find(|field| !field.is_in(&openapi)).map_or(Ok(()), |field| Err(field.problem.clone()))
    }

    /// Which manifest is for which pool. With no names, each is for the pool of its own name.
    pub fn pair_with(&self, names: &[PoolName]) -> Result<Vec<(PoolName, &Manifest)>, Problem> {
        match (names, self.pools.as_slice()) {
            ([name], [only]) => {
                let kind = name.kind.unwrap_or(pool_kind(only));
                Ok(vec![(PoolName { kind: Some(kind), ..name.clone() }, only)])
            }
            ([], all) => {
                if let Some(nameless) = all.iter().find(|manifest| manifest.name().is_empty()) {
                    let message = "with generateName, name the set to replace on the command line";
                    return Err(nameless.problem("/metadata", message));
                }
                Ok(all.iter().map(with_own_name).collect())
            }
            (names, _) => names.iter().map(|name| self.manifest_for(name).map(with_own_name)).collect(),
        }
    }

    fn manifest_for(&self, PoolName { kind, name }: &PoolName) -> Result<&Manifest, Problem> {
        let is_for_pool =
            |manifest: &&Manifest| manifest.name() == name && kind.is_none_or(|kind| kind == pool_kind(manifest));
        self.pools.iter().find(is_for_pool).ok_or_else(|| {
            Problem::new(format!("the files hold no pool {name}")).suggest(name, self.pools.iter().map(Manifest::name))
        })
    }

    /// What a manifest asks for, without the labels and annotations that belong to the controller or to mcmctl.
    pub fn wanted(manifest: &Manifest) -> Wanted {
        let (metadata, mut spec) = (&manifest.json["metadata"], manifest.json["spec"].clone());
        // A merge into nothing drops the nulls, as the API server does.
        let mut template = json!({});
        json_patch::merge(&mut template, &spec["template"]);
        let template = Template::from(template).with_label(keys::HASH, None);
        let (selector, replicas) =
            (spec["selector"].clone(), spec["replicas"].as_u64().map(|_| count(&spec["replicas"])));
        json_patch::merge(&mut spec, &json!({"template": null, "selector": null, "replicas": null}));
        let mut extras =
            json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": spec});
        let annotation_keys = metadata["annotations"].as_object().into_iter().flat_map(|all| all.keys());
        for key in annotation_keys.filter(|key| !keys::is_copied(key)) {
            set_entry(&mut extras, "annotations", key, None);
        }
        [keys::HASH, keys::FREEZE].into_iter().for_each(|key| set_entry(&mut extras, "labels", key, None));
        let text = |field: &str| metadata[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let generate_name = text("generateName").filter(|_| text("name").is_none());
        Wanted { template, name: text("name"), generate_name, replicas, selector, extras: canonical(&extras) }
    }

    /// Refuses a manifest that is for another pool, and warns of what a deployment's manifest asks for in vain.
    pub fn check_against(
        session: &Session,
        snapshot: &Snapshot,
        manifest: &Manifest,
        id: &PoolId,
    ) -> Result<(), Problem> {
        let is_deployment = id.kind == PoolKind::Deployment;
        if pool_kind(manifest) != id.kind || is_deployment && manifest.name() != id.name {
            return Err(
                manifest.problem("", format!("this is the {} {}, not {id}", manifest.kind_name(), manifest.name()))
            );
        }
        let Some(live) = snapshot.deployments.get(&id.name).filter(|_| is_deployment) else { return Ok(()) };
        let ignored = differences_besides_template(manifest, live);
        if !ignored.is_empty() {
            let message = format!("only the template is written; the manifest also differs in {}", ignored.join(", "));
            session.warn(Some(id), message);
        }
        Ok(())
    }
}

/// The fields in which a manifest differs from the live deployment, and which a rollout does not write.
fn differences_besides_template(manifest: &Manifest, live: &Deployment) -> Vec<String> {
    let is_unset = |value: &Value| value.is_null() || *value == 0 || *value == false;
    let mut differences = Vec::new();
    for (field, given) in manifest.json["spec"].as_object().into_iter().flatten() {
        let current = match (field.as_str(), live.readable_record()) {
            ("template", _) => continue,
            // During a rollout, the deployment's own strategy is in the record.
            ("strategy", Some(record)) => &record.strategy,
            _ => &live.spec()[field],
        };
        let is_same = canonical(given) == canonical(current) || (is_unset(given) && is_unset(current));
        if !given.is_null() && !is_same {
            differences.push(format!("spec.{field}"));
        }
    }
    for (map, current) in [("labels", &live.meta.labels), ("annotations", &live.meta.annotations)] {
        let mut given = manifest.json["metadata"][map].as_object().into_iter().flatten();
        if given.any(|(key, value)| keys::is_copied(key) && current.get(key).map(String::as_str) != value.as_str()) {
            differences.push(format!("metadata.{map}"));
        }
    }
    differences
}
