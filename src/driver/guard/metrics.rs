//! A guard's vitals in the format of Prometheus. `docs/guard.md` lists the metrics.

use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use serde_json::json;

use super::condition::PoolCondition;
use super::vitals::Vitals;
use crate::model::objects::meta::text;
use crate::model::values::Time;

/// The registry is made anew each time, so that a pool which has gone leaves no series behind.
pub fn render(vitals: &Vitals) -> prometheus::Result<String> {
    let gauge = |name: &str, help: &str, labels: &[&str]| GaugeVec::new(Opts::new(name, help), labels);
    let state = gauge("mcmctl_pool_state", "1 for the state that the pool is in.", &["namespace", "pool", "state"])?;
    let since = gauge(
        "mcmctl_pool_state_since_timestamp_seconds",
        "When the pool came into its state.",
        &["namespace", "pool"],
    )?;
    let opens = gauge(
        "mcmctl_pool_window_opens_timestamp_seconds",
        "When the window opens that the pool waits for.",
        &["namespace", "pool"],
    )?;
    let machines =
        gauge("mcmctl_pool_machines", "The machines that are desired, new and old.", &["namespace", "pool", "side"])?;
    let updates = CounterVec::new(
        Opts::new("mcmctl_updates_total", "The runs that have ended."),
        &["namespace", "pool", "outcome"],
    )?;
    for (id, pool) in vitals.pools.borrow().iter() {
        let (namespace, name) = (&*id.place.namespace, &*id.to_string());
        for condition in PoolCondition::ALL {
            state
                .with_label_values(&[namespace, name, text(&json!(condition))])
                .set(f64::from(condition == pool.condition));
        }
        since.with_label_values(&[namespace, name]).set(pool.since.since(Time::default()).as_secs_f64());
        if let Some(time) = pool.window_opens {
            opens.with_label_values(&[namespace, name]).set(time.since(Time::default()).as_secs_f64());
        }
        for (side, count) in [("desired", pool.counts.desired), ("new", pool.counts.updated), ("old", pool.counts.old)]
        {
            machines.with_label_values(&[namespace, name, side]).set(count.into());
        }
        for (outcome, count) in &pool.results {
            updates.with_label_values(&[namespace, name, outcome]).inc_by(*count as f64);
        }
    }

    let view_age =
        gauge("mcmctl_view_age_seconds", "How long a cluster that is needed has been out of sight.", &["cluster"])?;
    for (cluster, unseen_since) in [("pools", &vitals.pools_unseen_since), ("nodes", &vitals.nodes_unseen_since)] {
        view_age
            .with_label_values(&[cluster])
            .set(unseen_since.get().map_or(0.0, |since| since.elapsed().as_secs_f64()));
    }
    let policy =
        prometheus::Gauge::new("mcmctl_fence_policy_enforced", "1 if the fence policy was found to be enforced.")?;
    policy.set(vitals.has_fence_policy.get().into());

    let registry = Registry::new();
    let all: [Box<dyn Collector>; 7] = [
        Box::new(state),
        Box::new(since),
        Box::new(opens),
        Box::new(machines),
        Box::new(updates),
        Box::new(view_age),
        Box::new(policy),
    ];
    all.into_iter().try_for_each(|collector| registry.register(collector))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}
