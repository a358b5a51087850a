//! The RBAC rules and the Job manifests in `docs/deploy`, exactly as they stand.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::run::{deployment, start};
use crate::support::server::Server;
use crate::support::site::{Site, object, pool_spec};

pub const TESTS: &[crate::Test] = &crate::tests![
    the_operator_rules_suffice_for_every_command,
    the_reader_rules_suffice_to_look_and_to_preview,
    a_missing_right_is_named_before_any_write,
    the_documented_jobs_are_valid_and_their_commands_work,
];

/// The documented objects that every run uses, and those for drains and for looking at Pods.
fn rbac() -> (&'static str, &'static str) {
    let yaml = include_str!("../../docs/deploy/rbac.yaml");
    yaml.split_at(yaml.find("---\n# mcmctl-drain").unwrap())
}

/// Creates the documented objects in the site's namespace, and returns them.
pub fn apply(site: &Site, yaml: &str, edit: impl Fn(&mut Value)) -> Vec<Value> {
    let yaml = yaml
        .replace("namespace: machines", &format!("namespace: {}", site.namespace))
        .replace("mcmctl-target", &site.namespace)
        .replace("mcmctl-drain", &format!("{}-drain", site.namespace))
        .replace("mcmctl-surge-pods", &format!("{}-surge-pods", site.namespace))
        .replace("mcmctl-shoot-window", &format!("{}-shoot-window", site.namespace))
        .replace("mcmctl-node-reader", &format!("{}-node-reader", site.namespace));
    let create = |document| {
        let mut object = Value::deserialize(document).unwrap();
        edit(&mut object);
        let served = |object: &Value| {
            site.api.get(&format!("/apis/{}", object["apiVersion"].as_str().unwrap())).to_string().contains("cronjobs")
        };
        if object["kind"] == "CronJob" && !served(&object) {
            object["apiVersion"] = json!("batch/v1beta1");
        }
        let (version, plural) =
            (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase() + "s");
        let scope = object["metadata"]["namespace"]
            .as_str()
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        site.api.create(
            &format!(
                "/{}/{version}{scope}/{plural}?fieldValidation=Strict",
                if version == "v1" { "api" } else { "apis" }
            ),
            &object,
        )
    };
    serde_yaml::Deserializer::from_str(&yaml).map(create).collect()
}

pub fn token(site: &Site, account: &str) -> Value {
    let request =
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"audiences": ["tests"]}});
    site.api.create(&format!("/api/v1/namespaces/{}/serviceaccounts/{account}/token", site.namespace), &request)["status"]["token"].take()
}

/// A kubeconfig for the service account, once the server has taken in its bindings.
pub fn login(site: &Site, account: &str) -> PathBuf {
    let kubeconfig =
        site.server.file(site.server.config(json!({"token": token(site, account)}), &site.namespace).to_string());
    let api = crate::support::api::Api::new(&kubeconfig);
    crate::support::until("the bindings hold", || api.try_get(&site.path("machinesets")).is_ok());
    kubeconfig
}

pub fn grant(site: &Site) {
    grant_without_drains(site);
    grant_drains(site, &login(site, "mcmctl"));
}

pub fn grant_without_drains(site: &Site) {
    apply(site, rbac().0, |_| ());
    login(site, "mcmctl-reader");
}

/// Binds the role for drains to the operator, whose kubeconfig this is.
pub fn grant_drains(site: &Site, operator: &Path) {
    apply(site, rbac().1, |_| ());
    let api = crate::support::api::Api::new(operator);
    let attributes = json!({"verb": "create", "resource": "pods", "subresource": "eviction"});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    crate::support::until("the binding holds", || {
        api.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)["status"]["allowed"] == true
    });
}

pub fn acting(site: &Site, kubeconfig: &PathBuf) -> Command {
    let mut command = site.mcmctl();
    command.env("KUBECONFIG", kubeconfig);
    command
}

fn the_operator_rules_suffice_for_every_command(server: &Server) {
    let site = deployment(server, 2, 1, 0);
    site.add("MachineSet", &["edge"], 1, "v1", &json!({}));
    grant(&site);
    let operator = login(&site, "mcmctl");
    let manifests = [
        object("MachineClass", "v9", &json!({"size": 1})),
        object("MachineDeployment", "pool", &pool_spec("pool", 2, "v9")),
    ];
    let file = server.file(manifests.map(|manifest| manifest.to_string()).concat());
    let commands = [
        &format!("rolling-update -f {} --stop-after-canary --check true", file.display()),
        "pause pool",
        "resume pool --check true",
        "rollback pool --max-surge 2",
        "rolling-update edge --restart",
        "scale --all --replicas 3 --wait",
        "rolling-update pool --class v2 --stop-after-canary",
        "release pool --finish",
        "pause --stale",
    ];
    for words in commands {
        let ran = start(&mut acting(&site, &operator), &format!("{words} -o json -v")).exits(0);
        assert!(
            !ran.err.contains(": 403") && ran.events().iter().all(|event| event["check"] != "rights"),
            "{words}:\n{}",
            ran.err
        );
    }
    let listed = start(&mut acting(&site, &login(&site, "mcmctl-reader")), "history pool --runs -o json").exits(0);
    let runs = serde_json::from_str::<Value>(&listed.out).unwrap()["runs"].take();
    assert_eq!((&runs[0]["result"], &runs[4]["command"]), (&json!("paused"), &json!("release --finish")), "{runs}");
    let names_users =
        site.api.try_get("/apis/authentication.k8s.io/v1").unwrap().to_string().contains("selfsubjectreviews");
    let account = names_users.then(|| format!("system:serviceaccount:{}:mcmctl", site.namespace));
    assert_eq!(runs[0]["user"], json!(account));
    for words in ["status pool --watch", "history pool", "get"] {
        start(&mut acting(&site, &operator), words).exits(0);
    }
}

fn the_reader_rules_suffice_to_look_and_to_preview(server: &Server) {
    let site = deployment(server, 2, 1, 0);
    grant(&site);
    let reader = login(&site, "mcmctl-reader");
    for words in
        ["get -o wide", "status pool --watch", "history pool --revision 1", "scale pool --replicas 3 --dry-run"]
    {
        site.read_only(&mut acting(&site, &reader), words, 0);
    }
    site.read_only(&mut acting(&site, &reader), "rolling-update pool --class v2 --dry-run", 0)
        .says("a real run stops here")
        .says("Peak machines");
    site.read_only(&mut acting(&site, &reader), "rolling-update pool --class v2", 1)
        .says("you may not patch machinedeployments");
}

fn a_missing_right_is_named_before_any_write(server: &Server) {
    for (resource, verb) in
        [("leases", "get"), ("leases", "delete"), ("machinesets", "create"), ("machinedeployments/status", "patch")]
    {
        let site = deployment(server, 0, 1, 0);
        apply(&site, rbac().0, |object| {
            for rule in object.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten() {
                if rule["resources"].as_array().unwrap().contains(&json!(resource)) {
                    let verbs = rule["verbs"].as_array_mut().unwrap();
                    verbs
                        .iter_mut()
                        .filter(|granted| **granted == verb)
                        .for_each(|granted| *granted = json!("nothing"));
                }
            }
        });
        site.read_only(&mut acting(&site, &login(&site, "mcmctl")), "rolling-update pool --class v2", 1)
            .says(&format!("resources: [{resource}]"));
    }
}

fn the_documented_jobs_are_valid_and_their_commands_work(server: &Server) {
    let site = deployment(server, 1, 1, 0);
    site.patch_pool(json!({"metadata": {"labels": {"shard": "a"}}}));
    grant(&site);

    for job in apply(&site, include_str!("../../docs/deploy/jobs.yaml"), |_| ()) {
        let pod = &job["spec"].get("jobTemplate").unwrap_or(&job)["spec"]["template"]["spec"];
        let words = pod["containers"][0]["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());

        let account = login(&site, pod["serviceAccountName"].as_str().unwrap());
        start(acting(&site, &account).args(words), "").exits(0).events();
    }
    site.settled("v2", 1);
}
