//! The fleet that `--sandbox` starts with.

use std::time::Duration;

use serde_json::json;

use super::apps::App;
use super::builder::{Builder, DAY, NAMESPACE, Stage, rolling};
use super::worker_pool::WorkerPool;
use crate::model::objects::Kind;
use crate::model::values::Time;
use crate::sandbox::server::store::Store;

/// The name of the fleet's Gardener worker pool.
pub const WORKER_POOL: &str = "cpu";

/// `workers` has history and runs applications, `gpu` is stuck on a quota, and `edge` is a bare set. The worker pool has
/// three zones, Gardener's default bounds and an application of its own.
pub fn built_in(now: Time) -> Store {
    let stage = |class, replicas, cause, age| Stage { class, replicas, cause: Some(cause), age };
    let mut builder = Builder::new(now);
    let workers = [stage("v0", 0, "first image", 30 * DAY), stage("v1", 10, "kernel update", 9 * DAY)];
    builder.deployment("workers", 10, &rolling(json!(2), json!(0)), &workers);
    builder.deployment("system", 3, &rolling(json!(1), json!(0)), &[stage("v1", 3, "first image", 30 * DAY)]);
    let gpu = [stage("v1", 4, "first image", 21 * DAY), stage("quota", 1, "larger cards", Duration::from_secs(8 * 60))];
    builder.deployment("gpu", 4, &rolling(json!(1), json!(0)), &gpu);
    builder.bare_set("edge", 3, "v1");
    let apps = [
        App::new("Deployment", "web", 12),
        App::new("Deployment", "api", 5),
        App::new("StatefulSet", "db", 3).with_volume(),
        App::new("DaemonSet", "logs", 10),
    ];
    builder.apps("workers", 4, &apps);
    builder.budget("web", json!({"maxUnavailable": "25%"}));
    builder.budget("db", json!({"minAvailable": 2}));
    builder.worker_pool(&WorkerPool { name: WORKER_POOL, zones: &[2, 2, 2], surge: 1, unavailable: 0 });
    builder.apps(WORKER_POOL, 4, &[App::new("Deployment", "shop", 12)]);
    let shoot = json!({"spec": {"maintenance": {"timeWindow": {"begin": "220000+0100", "end": "230000+0100"}}}});
    builder.store.load(Kind::Cluster, json!({"metadata": {"name": NAMESPACE}, "spec": {"shoot": shoot}}), now);
    builder.store
}
