//! Seeded rollouts among windows, a blackout, a brake and a lock, with kills, signals and growth at any moment.

use std::ops::Range;
use std::panic::catch_unwind;
use std::rc::Rc;

use fastrand::Rng;
use tokio::time::sleep;

use super::script::{pick, sometimes};
use crate::size;
use crate::world::apps::{Layout, web};
use crate::world::{Client, World, secs, simulate};

/// From this second on, nothing holds the rollout back.
const ALL_CLEAR: u64 = 600;
/// How long it may take a run to hear of a closure.
const NOTICE: u64 = 4;

fn clock(second: u64) -> String {
    format!("00:{:02}:{:02}", second / 60, second % 60)
}

/// All are seconds since the world began.
#[derive(Debug)]
struct Timetable {
    windows: Vec<Range<u64>>,
    blackout: Range<u64>,
    alert: Range<u64>,
    lock: Range<u64>,
}

impl Timetable {
    fn random(dice: &mut Rng) -> Self {
        let mut span = |earliest: u64, longest: u64| {
            let start = earliest + dice.u64(..60);
            start..start + dice.u64(1..longest)
        };
        let windows = vec![span(0, 40), span(150, 40), span(300, 40), ALL_CLEAR..3599];
        Self { windows, blackout: span(140, 60), alert: span(0, 200), lock: span(280, 200) }
    }

    fn flags(&self) -> String {
        let windows =
            self.windows.iter().map(|window| format!("--window {}-{}_UTC ", clock(window.start), clock(window.end)));
        let (from, to) = (clock(self.blackout.start), clock(self.blackout.end));
        format!("{}--blackout 2026-01-01T{from}..2026-01-01T{to}_UTC --while no-alert", String::from_iter(windows))
    }

    /// Whether one cause has lasted all this time. A lock that is set as a window opens may come a moment too late.
    fn is_closed_throughout(&self, seconds: Range<u64>) -> bool {
        let touches = |span: &Range<u64>| span.start <= seconds.end && span.end > seconds.start;
        let covers = |span: &Range<u64>| span.start <= seconds.start && span.end > seconds.end;
        !self.windows.iter().any(touches) || [&self.blackout, &self.alert, &self.lock].into_iter().any(covers)
    }
}

/// The old machines that serve, and have not been withdrawn.
fn in_service(world: &World) -> Vec<String> {
    let cordoned = world.our_cordons();
    world.machines_of("v1").into_iter().filter(|machine| !cordoned.contains(machine)).collect()
}

/// Starts the command again whenever it has ended, as a pipeline would.
async fn keep_running(world: &Rc<World>, client: Option<Client>, command: &str) -> Option<Client> {
    let Some(mut client) = client else { return Some(world.start(command)) };
    let Some(run) = client.end_within(secs(0)).await else { return Some(client) };
    assert!(
        matches!(run.code, Some(0 | 7 | 130)) || run.err.contains("locked"),
        "{:?}: {}{}",
        run.code,
        run.out,
        run.err
    );
    None
}

async fn play(seed: u64) {
    let began = tokio::time::Instant::now();
    let dice = &mut Rng::with_seed(seed);
    let (surge, unavailable) = pick(dice, [(1, 0), (1, 0), (2, 1)]);
    let layout = Layout { is_bare: dice.u8(..4) == 0, size: dice.u32(4..8), surge, unavailable, ..Layout::USUAL };
    let (world, times) = (layout.running(&[web(6)], &[("web", 2)]).await, Timetable::random(dice));
    let flags = [" --when-closed=stop", " --canary 1 --soak 5s", " --surge-pods", " --on-failure=rollback"]
        .map(|flag| sometimes(dice, 3, flag));
    let command = layout.roll("v2", &format!("{} --timeout 1m{}", times.flags(), flags.concat()));
    let (killed_at, signalled_at, grows_at) = (dice.u64(..400), dice.u64(..800), dice.u64(..800));
    println!("seed {seed}: {command}\n{times:?}, kill {killed_at}, signal {signalled_at}, growth {grows_at}");

    let (mut client, mut size, mut serving) = (None::<Client>, layout.size, in_service(&world));
    for second in 0..ALL_CLEAR {
        if second == times.alert.start || second == times.alert.end {
            world.set_alert(second == times.alert.start);
        }
        if second == times.lock.start {
            world.run("lock --all --reason incident").await.exits(0);
        }
        if second == times.lock.end {
            world.run("unlock --all").await.exits(0);
        }
        if second == killed_at {
            client = None;
        }
        if let Some(client) = client.as_ref().filter(|_| second == signalled_at) {
            client.signals.raise(2);
        }
        if second == grows_at && !layout.is_bare {
            size += 1;
            world.resize(size);
        }
        if second % 10 == 0 && !times.lock.contains(&second) {
            client = keep_running(&world, client, &command).await;
        }
        tokio::time::sleep_until(began + secs(second + 1)).await;

        let before = std::mem::replace(&mut serving, in_service(&world));
        if times.is_closed_throughout(second.saturating_sub(NOTICE)..second + 1) {
            assert!(
                before.iter().all(|machine| serving.contains(machine)),
                "at {second} s, {before:?} became {serving:?}"
            );
        }
    }
    if let Some(client) = client {
        client.end().await;
    }
    sleep(secs(20)).await;
    world.run(&command).await.exits(0);
    world.assert_settled("v2", size as usize).await;
    assert_eq!(world.our_cordons(), Vec::<String>::new());
}

#[test]
fn no_serving_machine_is_withdrawn_while_the_pool_is_closed_and_the_rollout_still_ends() {
    let first = size("MCMCTL_FIRST_SEED", 0);
    let seeds = first..first + size("MCMCTL_SEEDS", 200) / 5 + 1;
    let failed = Vec::from_iter(seeds.filter(|&seed| catch_unwind(|| simulate(play(seed))).is_err()));
    assert_eq!(failed, Vec::<u64>::new(), "run one again with MCMCTL_FIRST_SEED=N MCMCTL_SEEDS=1");
}
