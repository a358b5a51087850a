//! The built binary against a real etcd and kube-apiserver.
//!
//! The controller is the sandbox's model. With `MCM_BINARY` and `MCM_CRDS` set, the same tests run on the real one.

mod access;
mod completion;
mod connecting;
mod drains;
mod guard;
mod input;
mod kubeconfigs;
mod limits;
mod monitoring;
mod network;
mod offline;
mod output;
mod pipelines;
mod proxy;
mod rollouts;
mod run;
mod seed;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Trial};

use self::support::assets;
use self::support::pods::cluster::{self, PodCluster};
use self::support::server::Server;

type Test = (&'static str, fn(&Server));
type PodTest = (&'static str, fn(&PodCluster));

/// Lists test functions with their names.
macro_rules! tests {
    ($($test:ident),* $(,)?) => { [$((concat!(module_path!(), "::", stringify!($test)), $test as _)),*] };
}
pub(crate) use tests;

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // The tests mostly wait.
    arguments.test_threads.get_or_insert(6);
    let missing = !arguments.list && !assets::provide();
    if missing {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{}", assets::HOW_TO_GET);
        eprintln!("ignoring the end-to-end tests: {}", assets::HOW_TO_GET);
    }
    let server: Arc<OnceLock<Server>> = Arc::default();
    let trial = |name: &str, test: Box<dyn FnOnce() + Send>| {
        Trial::test(name.trim_start_matches("e2e::"), || {
            test();
            Ok(())
        })
    };
    let on_server = |(name, test): Test| {
        let server = server.clone();
        trial(name, Box::new(move || test(server.get_or_init(Server::start)))).with_ignored_flag(missing)
    };
    let mut trials: Vec<Trial> = [
        seed::TESTS,
        network::TESTS,
        rollouts::TESTS,
        access::TESTS,
        connecting::TESTS,
        kubeconfigs::TESTS,
        output::TESTS,
    ]
    .concat()
    .into_iter()
    .map(on_server)
    .collect();
    let lacks_jq = !arguments.list && !pipelines::has_jq();
    assert!(!lacks_jq || std::env::var("CI").as_deref() != Ok("true"), "the tests of the pipelines need jq");
    trials.extend(pipelines::TESTS.iter().map(|test| on_server(*test).with_ignored_flag(missing || lacks_jq)));
    let lacks_promtool = !arguments.list && !monitoring::has_promtool();
    assert!(!lacks_promtool || std::env::var("CI").as_deref() != Ok("true"), "the tests of the metrics need promtool");
    let cannot_brake = missing || lacks_jq || lacks_promtool;
    trials.extend(pipelines::BRAKE_TESTS.iter().map(|test| on_server(*test).with_ignored_flag(cannot_brake)));
    trials.extend(monitoring::TESTS.iter().map(|test| on_server(*test).with_ignored_flag(missing || lacks_promtool)));
    for (shell, tests) in completion::TESTS {
        let lacks_shell = !arguments.list && !completion::is_installed(shell);
        assert!(!lacks_shell || std::env::var("CI").as_deref() != Ok("true"), "{shell} is not installed");
        trials.extend(tests.iter().map(|test| on_server(*test).with_ignored_flag(missing || lacks_shell)));
    }
    let lacks_for_pods = if missing || arguments.list { None } else { cluster::what_is_missing() };
    if let Some(reason) = &lacks_for_pods {
        eprintln!("ignoring the tests with Pods: {reason}");
    }
    let pod_cluster: Arc<OnceLock<PodCluster>> = Arc::default();
    trials.extend(drains::TESTS.iter().map(|&(name, test)| {
        let pod_cluster = pod_cluster.clone();
        trial(name, Box::new(move || test(pod_cluster.get_or_init(PodCluster::start))))
            .with_ignored_flag(missing || lacks_for_pods.is_some())
    }));
    let fenced_server: Arc<OnceLock<Server>> = Arc::default();
    let can_fence = !missing && (arguments.list || guard::is_policy_served());
    for (tests, can_run) in
        [(guard::TESTS, can_fence), (guard::POD_TESTS, can_fence && !lacks_promtool && guard::can_mount_privately())]
    {
        trials.extend(tests.iter().map(|&(name, test)| {
            let server = fenced_server.clone();
            trial(name, Box::new(move || test(server.get_or_init(guard::server_with_policy))))
                .with_ignored_flag(!can_run)
        }));
    }
    let offline =
        [offline::TESTS, input::TESTS, limits::TESTS, kubeconfigs::OFFLINE_TESTS, output::OFFLINE_TESTS].concat();
    trials.extend(offline.into_iter().map(|(name, test)| trial(name, Box::new(test))));
    libtest_mimic::run(&arguments, trials).exit_code()
}
