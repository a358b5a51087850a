//! What happens in `--sandbox` once a guard is watching: someone gives the Shoot a bad image, and later reverts that.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::worker::Gardener;
use super::zone::{Release, class_of};
use crate::model::objects::meta::text;
use crate::model::objects::{Kind, keys};
use crate::sandbox::fleet::WORKER_POOL;
use crate::sandbox::images::{BAD_CLASS, gardener_class, image_of};
use crate::sandbox::server::api::Sandbox;

const MINUTE: Duration = Duration::from_secs(60);
const GARDENERS_PATIENCE: Duration = Duration::from_secs(5 * 60);
/// An act ends after this long, whatever the guard's flags have made of it.
const LONGEST_ACT: Duration = Duration::from_secs(3 * 3600);

/// Waits until a guard marks a pool, which may be never. Returns when there is nothing more to see.
pub async fn show_bad_update(sandbox: &Sandbox, namespace: &str, tell: impl Fn(&str)) {
    let gardener = Gardener::of(sandbox, namespace, Release::RECENT, is_built_in_zone);
    until_guarded(sandbox).await;
    sleep(MINUTE).await;
    let is_watched = sandbox.store().shared(Kind::Deployment).any(|zone| is_built_in_zone(zone) && is_guarded(zone));
    if !is_watched {
        let selector = format!("{}={WORKER_POOL}", keys::GARDENER_POOL);
        return tell(&format!("no update will come; only the built-in pools of -l {selector} get one"));
    }

    tell(&format!("someone gives the worker pool {WORKER_POOL} an image on which no Pod starts"));
    gardener.edit_shoot(BAD_CLASS);
    tokio::select! {
        () = gardener.reconcile_until_content(GARDENERS_PATIENCE) => {}
        () = until_caught(sandbox) => {}
        () = sleep(LONGEST_ACT) => {}
    }

    tell("someone reverts the Shoot");
    gardener.edit_shoot("v1");
    let settled = timeout(LONGEST_ACT, gardener.reconcile_until_content(GARDENERS_PATIENCE)).await;
    sleep(MINUTE).await;
    let outcome = if settled.is_ok() { "Gardener is content" } else { "Gardener is still waiting" };
    tell(&format!("{outcome}, and no further update will come"));
}

fn is_built_in_zone(deployment: &Value) -> bool {
    let is_of_pool = deployment["metadata"]["labels"][keys::GARDENER_POOL] == WORKER_POOL;
    is_of_pool && class_of(deployment) == gardener_class(text(&deployment["metadata"]["name"]), "v1")
}

fn is_guarded(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::GUARD].is_string()
}

async fn until_guarded(sandbox: &Sandbox) {
    let marked = Rc::new(Notify::new());
    let observer = marked.clone();
    sandbox.observe(move |change| {
        // A dump may come with the mark of a real guard.
        let mark = |deployment: &Value| deployment["metadata"]["annotations"][keys::GUARD].clone();
        let is_new_mark =
            || is_guarded(&change.after) && change.before.as_deref().map(mark) != Some(mark(&change.after));
        if change.kind == Kind::Deployment && is_new_mark() {
            observer.notify_one();
        }
    });
    marked.notified().await;
}

/// Returns a while after machines of the bad image have come and gone.
async fn until_caught(sandbox: &Sandbox) {
    let is_bad = |machine: &Value| image_of(text(&machine["spec"]["class"]["name"])) == BAD_CLASS;
    for should_exist in [true, false] {
        while sandbox.store().shared(Kind::Machine).any(|machine| is_bad(machine)) != should_exist {
            sleep(MINUTE / 4).await;
        }
    }
    sleep(GARDENERS_PATIENCE).await;
}
