//! The cluster's time, as the client keeps it.

use std::time::Duration;

use mcmctl::testkit::cluster::api::clock::ServerClock;
use mcmctl::testkit::model::values::time::Time;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn the_clock_follows_a_server_that_has_run_ahead_or_behind_and_ignores_a_small_difference() {
    mcmctl::testkit::sandbox::simulate(async {
        let (clock, start) = (ServerClock::default(), Time::parse("2001-01-01T00:00:00Z").unwrap());
        clock.follow(start, Duration::ZERO);
        let first = clock.now();
        clock.follow(start + SECOND, Duration::ZERO);
        assert_eq!(clock.now(), first);
        for date in [start + 3600 * SECOND, start + 60 * SECOND] {
            clock.follow(date, Duration::ZERO);
            assert_eq!(clock.now(), date + SECOND);
        }
    })
    .unwrap();
}
