//! Seeded sequences of `replace` and the commands that stop it, go on with it or give it up.

use std::panic::catch_unwind;

use fastrand::Rng;
use tokio::time::sleep;

use super::script::{Command, Fate, pick, sometimes};
use crate::size;
use crate::world::gardener::{CLEARS_PAUSED, Setting, Z1};
use crate::world::replacing::Watched;
use crate::world::{secs, simulate};

const SIZE: usize = 4;

fn command_line(dice: &mut Rng, pool: &Watched, chosen: &[usize]) -> String {
    let gate = pick(dice, ["", "", " --check passes", " --check fails", " --soak 5s", " --stop-after-canary"]);
    let flags = format!(
        "--timeout 30s{gate}{}{}",
        sometimes(dice, 3, " --on-failure=rollback"),
        sometimes(dice, 4, " --no-drain")
    );
    match dice.u8(..8) {
        0 => format!("pause {Z1}"),
        1 => format!("rolling-update {Z1} --rollback"),
        2 => format!("resume {Z1} {flags}"),
        _ => pool.command(chosen, &flags),
    }
}

async fn play(seed: u64) {
    let dice = &mut Rng::with_seed(seed);
    let (surge, unavailable) = pick(dice, [(1, 0), (1, 0), (2, 0), (0, 1), (1, 1)]);
    let base =
        pick(dice, [Setting::DEFAULT, Setting::WITH_POLICY, Setting { release: CLEARS_PAUSED, ..Setting::DEFAULT }]);
    let shoot = Setting { zones: &[SIZE as u32], surge, unavailable, pods: pick(dice, [0, 4]), ..base }.shoot().await;
    let pool = Watched::of(&shoot).await;
    shoot.reconcile_every(secs(pick(dice, [3, 20])));
    let chosen = pick(dice, [&[2][..], &[1, 3], &[0, 1, 2], &[0, 1, 2, 3]]);

    for _ in 0..dice.u8(1..5) {
        let command = Command::random(dice, |dice| command_line(dice, &pool, chosen));
        let mut client = pool.start_in(command.weather(command.fate), &command.line);
        let run = match (client.end_within(command.fate.limit()).await, command.fate) {
            (Some(run), _) => Some(run),
            (None, Fate::Signalled(_)) => Some(client.interrupt().await),
            (None, _) => None,
        };
        println!("---- {command:?}\n{}", run.map(|run| run.out + &run.err).unwrap_or_default());
        sleep(secs(dice.u64(..8))).await;
    }
    pool.run(&format!("rolling-update {Z1} --rollback")).await.exits(0);
    pool.run(&pool.command(chosen, "--timeout 1m")).await.exits(0);
    pool.assert_replaced(chosen).await;
    assert!(pool.peak_and_fewest().1 >= SIZE - unavailable as usize, "{:?}", pool.peak_and_fewest());
}

#[test]
fn no_sequence_of_replace_breaks_the_floor_or_loses_a_machine_that_was_not_chosen() {
    let first = size("MCMCTL_FIRST_SEED", 0);
    let fails = |seed: &u64| {
        println!("==== seed {seed}");
        catch_unwind(|| simulate(play(*seed))).is_err()
    };
    let failures = (first..first + size("MCMCTL_SEEDS", 40)).filter(fails).take(size("MCMCTL_FAILURES", 1) as usize);
    assert_eq!(failures.collect::<Vec<_>>(), [0; 0], "run one again with MCMCTL_FIRST_SEED=N MCMCTL_SEEDS=1");
}
