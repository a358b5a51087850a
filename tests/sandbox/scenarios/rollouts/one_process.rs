//! What a process keeps from one rollout to the next.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::sleep;

use mcmctl::testkit::cluster::connection::Connection;
use mcmctl::testkit::cluster::error::ApiResult;
use mcmctl::testkit::cluster::mirror::Mirror;
use mcmctl::testkit::cluster::{Changes, Cluster, Page, Scope};
use mcmctl::testkit::driver::fleet::{self, Job, Order};
use mcmctl::testkit::driver::locate;
use mcmctl::testkit::driver::observer::Observer;
use mcmctl::testkit::driver::reporter::{Progress, Reporter};
use mcmctl::testkit::driver::rollout::runner::Runner;
use mcmctl::testkit::driver::run_ids::RunIds;
use mcmctl::testkit::driver::session::Session;
use mcmctl::testkit::driver::signals::Signals;
use mcmctl::testkit::model::event::Event;
use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::pool::id::{PoolId, PoolKind};
use mcmctl::testkit::model::problem::Exit;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::model::values::selector::Selector;
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::plan::goal::{Goal, Intent};
use mcmctl::testkit::sandbox::cloud::{self, Climate};
use mcmctl::testkit::sandbox::fleet::{Builder, NAMESPACE, Stage, rolling};
use mcmctl::testkit::sandbox::{CONTROLLER_DELAY, Sandbox, controllers, simulate};

const HOUR: Duration = Duration::from_secs(3600);

struct Silent;

impl Reporter for Silent {
    fn event(&self, _: Option<&PoolId>, _: Event) {}

    fn progress(&self, _: &PoolId, _: Progress) {}

    fn heartbeat(&self) -> Duration {
        HOUR
    }
}

fn sandbox_with(pools: &[&str], replicas: u32) -> Sandbox {
    let now = Time::default() + 1000 * HOUR;
    let mut builder = Builder::new(now);
    for name in pools {
        let stage = Stage { class: "v1", replicas, cause: None, age: HOUR };
        builder.deployment(name, replicas, &rolling(json!("100%"), json!(0)), &[stage]);
    }
    Sandbox::new(builder.store, now)
}

/// Runs `work` in a session on the sandbox, with its cloud and its controllers at work.
async fn in_session(sandbox: &Sandbox, work: impl AsyncFnOnce(&Session)) {
    let connection = Connection::new(Rc::new(sandbox.clone()), 0, drop);
    let _cloud = cloud::start(&connection, &connection, NAMESPACE, Climate::realistic()).await.unwrap();
    let _controllers = controllers::start(&connection, NAMESPACE, CONTROLLER_DELAY).await.unwrap();
    let session = Session {
        control: connection.clone(),
        target: connection,
        targets: None,
        context: "sandbox".to_owned(),
        server: "sandbox".to_owned(),
        namespace: NAMESPACE.to_owned(),
        reporter: Rc::new(Silent),
        user: Default::default(),
        signals: Signals::default(),
        run_ids: RunIds::default(),
        simulated: true,
        checker: None,
        notices: Default::default(),
    };
    work(&session).await;
}

#[test]
fn each_pool_of_a_command_has_a_run_of_its_own() {
    simulate(async {
        let sandbox = sandbox_with(&["east", "west"], 1);
        let fences = Rc::new(std::cell::RefCell::new(BTreeSet::new()));
        let seen = fences.clone();
        sandbox.observe(move |entry| {
            seen.borrow_mut().extend(entry.after["metadata"]["annotations"][keys::FENCE].as_str().map(str::to_owned));
        });
        in_session(&sandbox, async |session| {
            let goal = Goal::new(Intent::Class("v2".to_owned()));
            let job = |name| Job::new(session.place().pool(PoolKind::Deployment, name), &goal);
            let both = Order { jobs: vec![job("east"), job("west")], ..Order::default() };
            let pools = locate::load_pools(session).await.unwrap();
            assert_eq!(fleet::run(session, pools, both).await.unwrap(), Exit::Done);
        })
        .await;
        assert_eq!(fences.borrow().len(), 2, "{fences:?}");
    })
    .unwrap();
}

#[test]
fn what_is_remembered_of_departed_objects_does_not_grow_with_the_number_of_rollouts() {
    simulate(async {
        in_session(&sandbox_with(&["pool"], 20), async |session| {
            let id = session.place().pool(PoolKind::Deployment, "pool");
            let observer = Observer::new(session, locate::load_pools(session).await.unwrap());
            locate::load_machines(&observer.pools, std::slice::from_ref(&id)).await.unwrap();
            observer.follow(false);
            // These rollouts delete 600 Machines.
            for class in ["v2", "v1"].into_iter().cycle().take(30) {
                let mut goal = Goal { run: session.run_ids.issue(), ..Goal::new(Intent::Class(class.to_owned())) };
                // This observer follows no Node and no Pod.
                goal.options.drain = Some(false);
                let (outcome, _) = Runner::new(&observer, &id, &goal, None).run().await;
                assert_eq!(outcome.exit, Exit::Done, "{}", outcome.message);
                let snapshot = observer.pools.snapshot();
                assert!(snapshot.machines.values().all(|machine| machine.class == class));
                assert!(snapshot.departures.count() <= 128, "{} are remembered", snapshot.departures.count());
            }
        })
        .await;
    })
    .unwrap();
}

/// A sandbox whose replies take an hour, and whose lists and watches are prompt.
struct SlowReplies(Sandbox);

#[async_trait(?Send)]
impl Cluster for SlowReplies {
    fn now(&self) -> Time {
        self.0.now()
    }

    async fn send(&self, request: &Request) -> ApiResult<Value> {
        let reply = self.0.send(request).await;
        sleep(HOUR).await;
        reply
    }

    async fn list(&self, scope: &Scope, after: Option<&str>) -> ApiResult<Page> {
        self.0.list(scope, after).await
    }

    async fn watch(&self, scope: &Scope, version: u64) -> ApiResult<Changes> {
        self.0.watch(scope, version).await
    }

    async fn document(&self, path: &str) -> ApiResult<Value> {
        self.0.document(path).await
    }
}

#[test]
fn a_late_reply_brings_no_machine_back_however_many_have_gone_since() {
    simulate(async {
        let sandbox = sandbox_with(&[], 0);
        let mirror = Mirror::new(&Connection::new(Rc::new(SlowReplies(sandbox.clone())), 0, drop), NAMESPACE);
        mirror.load(Kind::Machine, Selector::default()).await.unwrap();
        let _watch = mirror.follow();
        let create = |name: &str| Request::create(Kind::Machine, NAMESPACE, json!({"metadata": {"name": name}}));
        let delete =
            |name: &str| Request { verb: Verb::Delete(json!({})), ..Request::get(Kind::Machine, NAMESPACE, name) };

        sandbox.apply(&create("first")).unwrap();
        let churn = async {
            sleep(Duration::from_secs(1)).await;
            sandbox.apply(&delete("first")).unwrap();
            for name in (0..500).map(|number| format!("later-{number}")) {
                sandbox.apply(&create(&name)).unwrap();
                sandbox.apply(&delete(&name)).unwrap();
            }
        };
        let (read, ()) = tokio::join!(mirror.reread(Kind::Machine, "first"), churn);
        read.unwrap();
        assert!(mirror.snapshot().machines.is_empty());
    })
    .unwrap();
}
