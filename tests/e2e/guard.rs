//! `fence-policy.yaml` and `guard.yaml` of `docs/deploy`, exactly as they stand. The policy applies to a whole cluster,
//! so these tests have a server of their own.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::access::{apply, grant, login, token};
use crate::monitoring;
use crate::run::{deployment, start};
use crate::support::server::{Server, free_port};
use crate::support::site::{Options, Site, object, pool_spec, rolling};
use crate::support::{assets, until};

pub const TESTS: &[crate::Test] = &crate::tests![
    the_policy_denies_a_held_set_only_until_its_pool_is_left_paused,
    an_update_waits_for_a_killed_guard_while_another_pool_rolls_and_scales,
];

/// These need a mount namespace too.
pub const POD_TESTS: &[crate::Test] = &crate::tests![the_documented_guard_catches_a_bad_update_and_rolls_a_good_one];

const RECONCILE_INTERVAL: Duration = Duration::from_millis(700);

pub fn is_policy_served() -> bool {
    assets::api_server_minor_version() >= 30
}

pub fn can_mount_privately() -> bool {
    let mut command = Command::new("unshare");
    command.args(["-rm", "mount", "--bind", "/tmp", "/var/run"]).stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}

/// Starts a server, and returns when it enforces the policy.
pub fn server_with_policy() -> Server {
    let server = Server::start();
    let api = server.api();
    let documents = include_str!("../../docs/deploy/fence-policy.yaml").split("\n---\n");
    for (plural, yaml) in ["validatingadmissionpolicies", "validatingadmissionpolicybindings"].iter().zip(documents) {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}?fieldValidation=Strict");
        api.send("POST", &path, "application/yaml", yaml.to_owned()).unwrap();
    }
    let mut set = object("MachineSet", "probe", &pool_spec("probe", 0, "v1"));
    set["metadata"]["annotations"] = json!({"mcmctl/guard": "{}"});
    let restored = set.to_string();
    set["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Owner", "name": "probe", "uid": "probe"}]);
    let sets = format!("{}/namespaces/default/machinesets?dryRun=All", crate::support::api::MCM);
    until("the policy is enforced", || is_denied(api.send("POST", &sets, "application/json", set.to_string())));
    api.send("POST", &sets, "application/json", restored).expect("a migration can restore a marked set");
    server
}

fn is_denied(reply: Result<Value, kube::Error>) -> bool {
    reply.is_err_and(|error| error.to_string().contains("mcmctl's fence policy"))
}

/// A worker pool with Gardener's default bounds, under which only the first zone has a surge.
struct Shoot<'a> {
    site: Site<'a>,
}

impl<'a> Shoot<'a> {
    const ZONES: [(&'static str, u32); 2] = [("cpu-z1", 1), ("cpu-z2", 0)];

    /// Each zone has one machine.
    fn new(server: &'a Server) -> Self {
        let site = Site::new(server, Options::default());
        for (zone, surge) in Self::ZONES {
            let mut spec = rolling(surge, 0);
            json_patch::merge(&mut spec, &json!({"revisionHistoryLimit": 0, "minReadySeconds": 500}));
            site.add("MachineDeployment", &[zone], 1, "v1", &spec);
            let label = json!({"metadata": {"labels": {"worker.gardener.cloud/pool": "cpu"}}});
            site.api.patch(&site.path(&format!("machinedeployments/{zone}")), &label);
        }
        Self { site }
    }

    /// The patch of Gardener up to v1.137, which undoes the most: it clears `paused` too.
    fn reconcile(&self, class: &str) {
        for (zone, surge) in Self::ZONES {
            let template = json!({"spec": {"class": {"name": class}}});
            let spec = json!({"strategy": rolling(surge, 0)["strategy"], "template": template, "paused": null});
            self.site.api.patch(&self.site.path(&format!("machinedeployments/{zone}")), &json!({"spec": spec}));
        }
    }

    #[track_caller]
    fn reconcile_until(&self, class: &str, what: &str, mut condition: impl FnMut() -> bool) {
        let mut next_reconcile = Instant::now();
        until(what, || {
            if Instant::now() >= next_reconcile {
                self.reconcile(class);
                next_reconcile = Instant::now() + RECONCILE_INTERVAL;
            }
            condition()
        });
    }

    fn zones(&self) -> [Value; 2] {
        Self::ZONES.map(|(zone, _)| self.site.api.get(&self.site.path(&format!("machinedeployments/{zone}"))))
    }

    fn count_zones_with(&self, annotation: &str) -> usize {
        self.zones().iter().filter(|zone| zone["metadata"]["annotations"][annotation].is_string()).count()
    }

    fn is_at_rest_on(&self, class: &str) -> bool {
        let machines = self.site.referee.read(|log| (log.running(class), log.total()));
        machines == (2, 2) && self.count_zones_with("mcmctl/rollout") == 0
    }
}

/// The container's command, in the surroundings that a kubelet would give it: the service account's files, the
/// server's address and the volume with the shoot's kubeconfig.
fn in_pod(site: &Site, pod: &Value, port: u16) -> Command {
    let (server, container) = (site.server, &pod["containers"][0]);
    let var_run = server.folder.path().join(format!("{}-run", site.namespace));
    let provide = |folder: &str, name: &str, content: &str| {
        let folder = var_run.join(Path::new(folder).strip_prefix("/var/run").unwrap());
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(name), content).unwrap();
    };
    let authority = server.folder.path().join("certs/apiserver.crt");
    let account = "/var/run/secrets/kubernetes.io/serviceaccount";
    provide(account, "token", token(site, pod["serviceAccountName"].as_str().unwrap()).as_str().unwrap());
    provide(account, "ca.crt", &fs::read_to_string(&authority).unwrap());
    provide(account, "namespace", &site.namespace);

    // One server plays both clusters, but the guard's own account may not touch a Node or a Pod.
    grant(site);

    let mount = container["volumeMounts"][0]["mountPath"].as_str().unwrap();
    provide(mount, "token", token(site, "mcmctl").as_str().unwrap());
    let mut shoot = server.config(json!({"tokenFile": format!("{mount}/token")}), "default");
    shoot["clusters"][0]["cluster"]["certificate-authority"] = json!(authority);
    provide(mount, "kubeconfig", &shoot.to_string());

    let mut command = Command::new("unshare");
    command.args(["-rm", "sh", "-c", r#"mount --bind "$0" /var/run && exec "$@""#]).arg(var_run);
    command.arg(env!("CARGO_BIN_EXE_mcmctl"));
    let words = container["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    command.args(words.map(|word| word.replace("=:8080", &format!("=127.0.0.1:{port}"))));
    command.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::null());
    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    command.env("KUBERNETES_SERVICE_PORT", server.url.rsplit(':').next().unwrap());
    command
}

/// Applies `guard.yaml`, and returns the spec of its Pod, which has to meet the restricted Pod Security Standard.
fn deploy_guard(site: &Site) -> Value {
    let yaml = include_str!("../../docs/deploy/guard.yaml").replace("shoot--dev--web", &site.namespace);
    let pod = apply(site, &yaml, |_| ()).pop().unwrap()["spec"]["template"]["spec"].take();
    let namespace = format!("/api/v1/namespaces/{}", site.namespace);
    site.api.patch(&namespace, &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}));
    login(site, "mcmctl-guard");
    site.api.create(
        "/apis/scheduling.k8s.io/v1/priorityclasses",
        &json!({"metadata": {"name": pod["priorityClassName"]}, "value": 1}),
    );
    site.api.create(&format!("{namespace}/pods?dryRun=All"), &json!({"metadata": {"name": "guard"}, "spec": pod}));
    pod
}

fn the_documented_guard_catches_a_bad_update_and_rolls_a_good_one(server: &Server) {
    let shoot = Shoot::new(server);
    let site = &shoot.site;
    let (port, notices) = (free_port(), server.file(""));
    let mut command = in_pod(site, &deploy_guard(site), port);
    command.arg(format!("--notify=cat >> {}", notices.display()));
    let verdict = server.file("exit 1");
    let guard = start(command.arg(format!("--check=sh {}", verdict.display())), "-v");
    until("both zones are guarded", || shoot.count_zones_with("mcmctl/guard") == 2);

    shoot.reconcile_until("v3", "the canary has come and gone", || site.referee.read(|log| log.figures[3]) > 0);
    let failed = format!(r#"mcmctl_pool_state{{namespace="{}",pool="mcd/cpu-z1",state="failed"}} 1"#, site.namespace);
    shoot.reconcile_until("v3", "the metrics show the failure", || monitoring::get(port, "/metrics").contains(&failed));
    monitoring::assert_well_formed(monitoring::get(port, "/metrics").split_once("\r\n\r\n").unwrap().1);
    assert!(["/healthz", "/readyz"].iter().all(|probe| monitoring::get(port, probe).starts_with("HTTP/1.1 200")));
    shoot.reconcile_until("v1", "the revert has settled the zones", || shoot.is_at_rest_on("v1"));
    assert_eq!(site.settled("v1", 2), [3, 2, 1, 1]);

    site.referee.reset();
    fs::write(&verdict, "exit 0").unwrap();
    shoot.reconcile_until("v2", "the update is done", || shoot.is_at_rest_on("v2"));
    let ran = guard.signal(Signal::SIGINT).exits(130);

    assert_eq!(site.settled("v2", 2), [3, 2, 2, 2]);
    assert_eq!(shoot.count_zones_with("mcmctl/guard"), 0);
    let leases = site.api.get(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", site.namespace));
    assert!(!leases.to_string().contains("holderIdentity"), "{leases}");
    let notices = fs::read_to_string(notices).unwrap();
    let kinds = notices.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["notice"].take());
    assert_eq!(Vec::from_iter(kinds), ["started", "failed", "finished", "started", "finished", "started", "finished"]);
    let events = ran.events();
    assert_eq!(events.iter().filter(|event| event["event"] == "result" && event["exitCode"] == 3).count(), 1);
    assert!(events.iter().any(|event| event["event"] == "drain"), "the shoot's Pods can be read:\n{}", ran.out);
    assert!(events.iter().all(|event| event["check"] != "rights"), "{}", ran.out);
}

fn an_update_waits_for_a_killed_guard_while_another_pool_rolls_and_scales(server: &Server) {
    let shoot = Shoot::new(server);
    let site = &shoot.site;
    site.add("MachineDeployment", &["pool"], 1, "v1", &rolling(1, 0));
    let guard = site.start("guard -l worker.gardener.cloud/pool=cpu");
    until("both zones are guarded", || shoot.count_zones_with("mcmctl/guard") == 2);
    drop(guard);

    site.patch_pool(json!({"spec": {"replicas": 2, "template": {"spec": {"class": {"name": "v2"}}}}}));
    shoot.reconcile_until("v3", "the other pool has rolled and grown", || {
        site.referee.read(|log| log.running("v2") == 2 && log.running("v1") <= 2)
    });

    assert_eq!(site.referee.read(|log| log.running("v1")), 2);
    assert!(site.referee.read(|log| log.sizes.iter().all(|(_, class, _)| class != "v3")), "a set of v3 was created");
}

fn the_policy_denies_a_held_set_only_until_its_pool_is_left_paused(server: &Server) {
    let site = deployment(server, 1, 1, 0);
    site.patch_pool(json!({"metadata": {"labels": {"worker.gardener.cloud/pool": "cpu"}}}));
    let source = site.list("machinesets")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let try_to_empty_source = || {
        let path = site.path(&format!("machinesets/{source}?dryRun=All"));
        site.api.send("PATCH", &path, "application/merge-patch+json", json!({"spec": {"replicas": 0}}).to_string())
    };
    assert!(try_to_empty_source().is_ok());

    let run = site.start("rolling-update pool --class never-ready --allow-managed --check true");
    until("the canary is there", || site.referee.read(|log| log.total()) == 2);
    assert!(is_denied(try_to_empty_source()));

    run.signal(Signal::SIGINT).exits(130);
    assert!(try_to_empty_source().is_ok());
    site.patch_pool(json!({"spec": {"replicas": 2}}));
    site.await_running("v1", 2);
}
