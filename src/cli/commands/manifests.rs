//! `-f`: from the objects in the files to the pools that they are about.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::driver::session::Session;
use crate::manifest::schema::{self, Unknown};
use crate::manifest::{self, Limits, Manifest};
use crate::model::objects::keys;
use crate::model::objects::kind::Kind;
use crate::model::objects::meta::{count, set_entry};
use crate::model::objects::template::{Template, canonical};
use crate::model::pool::id::{PoolId, PoolKind, PoolName};
use crate::model::pool::snapshot::Snapshot;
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

    fn add(&mut self, mut manifest: Manifest, flagged: bool) -> Result<(), Problem> {
        self.unknown.extend(schema::check(&manifest)?);
        manifest.drop_nulls();
        if let Some(own) = manifest.namespace() {
            let problem = |message: String| manifest.problem("/metadata/namespace", message);
            let agreed = self.namespace.get_or_insert(parse_name(own).map_err(problem)?);
            if agreed != own {
                let other = if flagged { "-n says" } else { "an earlier object is in" };
                return Err(problem(format!("the namespace is {own}, but {other} {agreed}")));
            }
        }
        if manifest.kind() == Some(Kind::Class) { &mut self.classes } else { &mut self.pools }.push(manifest);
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
        let own_name =
            |manifest: &Manifest| PoolName { kind: Some(pool_kind(manifest)), name: manifest.name().to_owned() };
        match (names, self.pools.as_slice()) {
            ([name], [only]) => {
                Ok(vec![(PoolName { kind: name.kind.or(Some(pool_kind(only))), ..name.clone() }, only)])
            }
            ([], all) => {
                (all.iter())
                    .map(|manifest| match manifest.name() {
                        "" => Err(manifest
                            .problem("/metadata", "with generateName, name the set to replace on the command line")),
                        _ => Ok((own_name(manifest), manifest)),
                    })
                    .collect()
            }
            (names, all) => (names.iter())
                .map(|PoolName { kind, name }| {
                    let is_for = |manifest: &&Manifest| {
                        manifest.name() == name && kind.is_none_or(|kind| kind == pool_kind(manifest))
                    };
                    let missing = || {
                        Problem::new(format!("the files hold no pool {name}"))
                            .suggest(name, all.iter().map(Manifest::name))
                    };
                    all.iter().find(is_for).map(|manifest| (own_name(manifest), manifest)).ok_or_else(missing)
                })
                .collect(),
        }
    }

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
        for key in metadata["annotations"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys())
            .filter(|key| !keys::is_copied(key))
        {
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
        let own_strategy = live.readable_record().map(|record| &record.strategy);
        let differs = |(field, value): &(&String, &Value)| {
            let current = own_strategy.filter(|_| *field == "strategy").unwrap_or(&live.spec()[field]);
            let unset = |value: &Value| value.is_null() || *value == 0 || *value == false;
            *field != "template"
                && !value.is_null()
                && canonical(value) != canonical(current)
                && !(unset(value) && unset(current))
        };
        let fields = manifest.json["spec"].as_object().into_iter().flatten().filter(differs);
        let mut ignored: Vec<String> = fields.map(|(field, _)| format!("spec.{field}")).collect();
        for (map, current) in [("labels", &live.meta.labels), ("annotations", &live.meta.annotations)] {
            let mut given = manifest.json["metadata"][map].as_object().into_iter().flatten();
            if given.any(|(key, value)| keys::is_copied(key) && current.get(key).map(String::as_str) != value.as_str())
            {
                ignored.push(format!("metadata.{map}"));
            }
        }
        if !ignored.is_empty() {
            let message = format!("only the template is written; the manifest also differs in {}", ignored.join(", "));
            session.warn(Some(id), message);
        }
        Ok(())
    }
}
