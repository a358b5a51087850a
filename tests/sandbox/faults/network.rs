//! Each network fault by itself.

use mcmctl::testkit::cluster::error::ApiError;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::rolling;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::world::network::{Trouble, Weather};
use crate::world::{Seen, World, secs, simulate, stage};

const ROLL: &str = "rolling-update pool --class v2";

#[test]
fn each_trouble_is_retried_until_the_rollout_ends() {
    simulate(async {
        for trouble in Trouble::ALL {
            for world in [World::deployment(5, 1, 1).await, World::bare(5).await] {
                let client =
                    world.start_in(Weather { seed: 3, troubles: vec![trouble], rate: 0.2, ..Weather::default() }, ROLL);
                let network = client.network.clone();
                let run = client.end().await.exits(0);
                assert!(network.troubles.get() > 3);
                assert!(
                    run.err.contains("; retry 1 in") || matches!(trouble, Trouble::Conflict | Trouble::Expired),
                    "{trouble:?}"
                );
                if trouble == Trouble::Hang {
                    // Two hangs in a row outlast the attempt to delete the Lease, which is then left to expire.
                    world.names(Kind::Lease).iter().for_each(|lease| world.delete(Kind::Lease, lease));
                }
                world.assert_settled("v2", 5).await;
                assert_eq!(world.seen().created, 5, "{trouble:?}");
            }
        }
    });
}

#[test]
fn retries_back_off_with_jitter() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let client = world.midway("-o json", 1).await;
        client.network.down_until.set(Instant::now() + secs(60));
        let events = client.end().await.exits(0).events();
        let delays = |attempt: u64| {
            events
                .iter()
                .filter(move |event| event["attempt"] == attempt)
                .map(|event| event["delaySeconds"].as_f64().unwrap())
        };
        assert!(delays(1).all(|delay| delay <= 0.1) && delays(8).all(|delay| (4.0..=8.0).contains(&delay)));
        assert!(delays(8).any(|delay| Some(delay) != delays(8).next()));
    });
}

#[test]
fn an_outage_is_no_lack_of_progress() {
    simulate(async {
        for frozen in [false, true] {
            let world = World::deployment(3, 1, 0).await;
            let client = world.midway("--timeout 8s", 1).await;
            world.until(|| world.seen().created == 2).await;
            if frozen { &client.network.frozen_until } else { &client.network.down_until }
                .set(Instant::now() + secs(60));
            client.end().await.exits(0);
            assert_eq!(world.seen(), Seen { peak: 4, floor: 3, created: 3, deleted: 3 });
        }
    });
}

#[test]
fn an_outage_past_the_limit_ends_the_run_and_says_what_is_left() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let client = world.midway("", 1).await;
        let began = Instant::now();
        client.network.down_until.set(began + secs(3600));
        client.end().await.exits(1).says("gave up after 10m").says("is still held");
        assert!(began.elapsed() < secs(11 * 60));
    });
}

#[test]
fn a_signal_during_an_outage_still_ends_the_run_in_time() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        let client = world.midway("", 1).await;
        client.network.frozen_until.set(Instant::now() + secs(3600));
        sleep(secs(3)).await;
        let began = Instant::now();
        client.interrupt().await.exits(130).says("is still held");
        assert!(began.elapsed() <= secs(5));
    });
}

#[test]
fn a_client_that_wakes_after_its_lease_was_taken_writes_nothing_that_lands() {
    simulate(async {
        let world = World::deployment(8, 1, 0).await;
        let sleeper = world.midway("", 1).await;
        sleeper.network.frozen_until.set(Instant::now() + secs(30));
        let second = world.start("resume pool");
        sleeper.end().await.exits(6);
        second.end().await.exits(0);
        assert_eq!(world.seen(), Seen { peak: 9, floor: 8, created: 8, deleted: 8 });
    });
}

#[test]
fn a_refusal_that_will_not_pass_is_reported_at_once_and_pauses() {
    simulate(async {
        let refusals = [
            (403, "exceeded quota: count/machinesets"),
            (400, "admission webhook \"x\" denied the request"),
            (500, "admission webhook \"x\" denied the request"),
        ];
        for (code, message) in refusals {
            let world = World::deployment(3, 1, 0).await;
            world.refuse.replace(Some(Box::new(move |request| {
                (request.kind == Kind::Set).then(|| ApiError::from_status(code, &json!({"message": message})))
            })));
            let began = Instant::now();
            world.run(ROLL).await.exits(1).says(message).says("the pool is paused");
            assert!(began.elapsed() < secs(2));
        }
    });
}

#[test]
fn nodes_that_may_not_be_patched_are_warned_of_once() {
    simulate(async {
        let world = World::deployment(3, 1, 0).await;
        world.refuse.replace(Some(Box::new(|request| {
            let denial = json!({"message": "cannot patch resource \"nodes\" in API group \"\""});
            (request.kind == Kind::Node).then(|| ApiError::from_status(403, &denial))
        })));
        assert_eq!(
            world.run(&format!("{ROLL} --no-drain")).await.exits(0).err.matches("without Node marks").count(),
            1
        );
    });
}

#[test]
fn a_clock_that_is_an_hour_off_takes_no_live_lease_and_trips_no_timeout() {
    simulate(async {
        let world = World::deployment(6, 1, 0).await;
        let skewed = || Weather { skew: secs(3600), ..Weather::default() };
        let first = world.midway("", 1).await;
        world.start_in(skewed(), ROLL).end().await.exits(6);
        first.kill();
        world.start_in(skewed(), "resume pool --timeout 20s --deadline 5m").end().await.exits(0);
    });
}

#[test]
fn a_stop_makes_up_no_shortfall_beside_machines_that_a_late_watch_hides() {
    simulate(async {
        let spec = rolling(json!(0), json!(1));
        let world =
            World::built(|builder| builder.deployment("pool", 4, &spec, &[stage("v1", 2, 1)])).await.judged(4, 0, 1);
        let client = world.start_in(Weather { lag: secs(1), ..Weather::default() }, ROLL);
        world.until(|| world.seen().created == 2).await;
        client.interrupt().await.exits(130);
        world.until(|| world.running("v1") == 4).await;
    });
}
