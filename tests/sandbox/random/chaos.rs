//! Seeded random pools, rolled with the referee checking both bounds after every write.
//!
//! `MCMCTL_SEEDS` sets how many, and `MCMCTL_FIRST_SEED` where to start.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use mcmctl::testkit::cluster::Cluster;
use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::{Builder, rolling};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::size;
use crate::world::network::{Trouble, Weather};
use crate::world::referee::class;
use crate::world::{Client, World, annotation, epoch, secs, simulate, stage};

fn for_seeds<F: Future<Output = ()>>(default: u64, case: impl Fn(Rng) -> F) {
    let first = size("MCMCTL_FIRST_SEED", 0);
    let fails = |seed: &u64| {
        let failed = catch_unwind(AssertUnwindSafe(|| simulate(case(Rng::with_seed(*seed))))).is_err();
        if failed {
            println!("seed {seed} failed");
        }
        failed
    };
    let failed: Vec<u64> = (first..first + size("MCMCTL_SEEDS", default)).filter(fails).take(5).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}; run one with MCMCTL_FIRST_SEED=N MCMCTL_SEEDS=1");
}

fn amount(dice: &mut Rng) -> Value {
    if dice.bool() { json!(dice.u32(0..4)) } else { json!(format!("{}%", dice.choice([0, 10, 25, 50, 100]).unwrap())) }
}

struct Case {
    world: Rc<World>,
    command: String,
    size: u32,
    bare: bool,
    /// Whether terminating machines count against the ceiling.
    strict: bool,
}

async fn random_pool(dice: &mut Rng) -> Case {
    let (size, bare) = (dice.u32(0..9), dice.u8(..4) == 0);
    let (mut surge, mut unavailable) = (amount(dice), amount(dice));
    let mut command = "rolling-update pool --class v2".to_owned();
    let mut builder = Builder::new(epoch());
    if bare {
        let word = |amount: &Value| amount.to_string().replace('"', "");
        if [&surge, &unavailable].iter().all(|amount| word(amount).starts_with('0')) {
            surge = json!(1);
        }
        let cleanup = dice.choice(["rename", "delete", "preserve"]).unwrap();
        command = format!(
            "{command} --max-surge {} --max-unavailable {} --cleanup {cleanup}",
            word(&surge),
            word(&unavailable)
        );
        builder.bare_set("pool", size, "v1");
    } else {
        let mut spec = rolling(surge.clone(), unavailable.clone());
        spec["revisionHistoryLimit"] = json!(dice.choice([None, Some(0), Some(1)]).unwrap());
        if dice.u8(..8) == 0 {
            spec["strategy"]["type"] = json!("Recreate");
            (surge, unavailable) = (json!(0), json!("100%"));
        } else if dice.u8(..4) == 0 {
            command.push_str(" --canary 30%");
        }
        let oldest = if dice.u8(..3) == 0 { dice.u32(0..=size) } else { 0 };
        builder.deployment("pool", size, &spec, &[stage("v0", oldest, 2), stage("v1", size - oldest, 1)]);
    }
    let warms_up = dice.u8(..4) == 0;
    let world = World::of(builder.store, dice.u64(..)).await.judged(size, surge, unavailable);
    if warms_up {
        command.push_str(" --min-ready 4s");
        world.min_ready.set(secs(4));
    }
    let strict = dice.u8(..5) > 0;
    if !strict {
        command.push_str(" --replace-when terminating");
        world.terms.borrow_mut().iter_mut().for_each(|terms| terms.forward_class.clear());
    }
    Case { world, command, size, bare, strict }
}

#[test]
fn random_pools_keep_their_bounds_and_use_them() {
    for_seeds(100, |mut dice| async move {
        let Case { world, command, size, strict, .. } = random_pool(&mut dice).await;
        let lag = Duration::from_millis(dice.u64(..3000));
        world.start_in(Weather { seed: dice.u64(..), lag, ..Weather::default() }, &command).end().await.exits(0);
        world.assert_settled("v2", size as usize).await;
        let (size, seen) = (i64::from(size), world.seen());
        let (floor, ceiling) = world.terms.borrow().as_ref().unwrap().bounds(size);
        assert_eq!((seen.created, seen.deleted), (size, size), "{command}");
        assert!(seen.floor >= floor && (seen.peak <= ceiling || !strict), "{command}: {seen:?}");
        if !command.contains("canary") && size > 0 {
            assert!(seen.peak >= ceiling.min(2 * size), "{command} left its surge unused: {seen:?}");
        }
    });
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    MachineFails,
    MachineIsDeleted,
    NodeVanishes,
    Resize,
    Outage,
    Freeze,
    Kill,
    Interrupt,
}

/// A resize is drawn twice as often as the others.
const MISHAPS: [Mishap; 9] = [
    Mishap::MachineFails,
    Mishap::MachineIsDeleted,
    Mishap::NodeVanishes,
    Mishap::Resize,
    Mishap::Resize,
    Mishap::Outage,
    Mishap::Freeze,
    Mishap::Kill,
    Mishap::Interrupt,
];

/// Makes one thing go wrong. Returns the client, which may be a new one.
async fn disturb(
    dice: &mut Rng,
    case: &mut Case,
    client: Client,
    start: &impl Fn(&mut Rng, &Case) -> Client,
) -> Client {
    let world = case.world.clone();
    let machine = dice.choice(world.names(Kind::Machine));
    let in_a_minute = Instant::now() + secs(60);
    let mishap = MISHAPS[usize::from(dice.u8(..MISHAPS.len() as u8))];
    println!("{}: {mishap:?} during `{}`", world.sandbox.now().with_millis(), case.command);
    match (mishap, machine) {
        (Mishap::MachineFails, Some(machine)) => world.set_phase(&machine, "Failed"),
        (Mishap::MachineIsDeleted, Some(machine)) => {
            world.expect_failure();
            world.delete(Kind::Machine, &machine);
        }
        (Mishap::NodeVanishes, Some(machine)) => {
            world.delete(Kind::Node, &machine);
            world.set_phase(&machine, "Unknown");
            // MCM gives up on it sooner than it really would, to keep the case short.
            tokio::task::spawn_local(async move {
                sleep(secs(40)).await;
                if world.find(Kind::Machine, &machine).is_some() {
                    world.set_phase(&machine, "Failed");
                }
            });
        }
        (Mishap::Resize, _) if !case.bare => {
            case.size = dice.u32(0..9);
            world.resize(case.size);
        }
        (Mishap::Outage, _) => client.network.down_until.set(in_a_minute),
        (Mishap::Freeze, _) => client.network.frozen_until.set(in_a_minute),
        (Mishap::Kill, _) => {
            client.kill();
            return start(dice, case);
        }
        (Mishap::Interrupt, _) => {
            client.interrupt().await;
            return start(dice, case);
        }
        _ => {}
    }
    client
}

async fn roll_through_mishaps(mut dice: Rng) {
    let mut case = random_pool(&mut dice).await;
    let world = case.world.clone();
    // The longest that a watch can be behind: silent and failing in turn, across an outage.
    let stormy = dice.bool();
    let troubles: Vec<Trouble> =
        Trouble::ALL.into_iter().filter(|trouble| stormy || *trouble != Trouble::Hang).collect();
    world.blind_for.set(secs(if stormy { 120 } else { 75 }));
    let start = |dice: &mut Rng, case: &Case| {
        let lag = Duration::from_millis(dice.u64(..2000));
        // `--min-ready` needs the cluster's time, which the real client takes from the server's answers.
        let skew = secs(if dice.u8(..4) == 0 && case.world.min_ready.get().is_zero() { 3600 } else { 0 });
        let weather =
            Weather { seed: dice.u64(..), troubles: troubles.clone(), rate: dice.f64() * 0.15, lag, skew, crash: None };
        case.world.start_in(weather, &case.command)
    };
    let mut client = start(&mut dice, &case);
    for _ in 0..dice.u8(..5) {
        sleep(Duration::from_millis(dice.u64(..12_000))).await;
        client = disturb(&mut dice, &mut case, client, &start).await;
    }
    let run = client.end().await;
    // A fresh process gives up on a server that it has never reached, or not for a minute.
    let never_began = run.code == Some(1) && !run.out.contains("desired; floor") && !run.err.contains("still held");
    let run = if never_began { world.run(&case.command).await } else { run };
    let run = match run.code == Some(3) && run.err.contains("is unproven") {
        // The pool was emptied while a gate was open, so the rollout waits for machines to prove itself on.
        true => {
            case.size = 2;
            world.resize(case.size);
            world.run(&case.command).await
        }
        false => run,
    };
    let run = run.exits(0);
    // This comes before any rerun, which would finish the work of a run that had ended too soon.
    let leftovers = [Kind::Deployment, Kind::Set, Kind::Machine].into_iter().flat_map(|kind| world.all(kind));
    for object in leftovers {
        let is_old = class(&object) != "v2" && object["kind"] != "MachineSet";
        assert!(!is_old && annotation(&object, keys::RECORD).is_none(), "exit 0 left {object}");
    }
    // A resize that came just after the release is the controller's to carry out, and a rerun would join in.
    // The same goes for a machine that has failed too lately for the run to see.
    world.until(|| world.running("v2") >= case.size as usize).await;
    // A Lease whose deletion failed expires by itself, and the next run removes it.
    let before = world.writes.borrow().len();
    let rerun = world.run(&case.command).await.exits(0);
    assert!(
        world.writes.borrow()[before..].iter().all(|write| write.kind == Kind::Lease),
        "the rerun had work to do:\n{}\nafter:\n{}{}",
        rerun.out,
        run.out,
        run.err
    );
    sleep(secs(60)).await;
    world.assert_settled("v2", case.size as usize).await;
    let targets = world.all(Kind::Set).iter().filter(|set| class(set) == "v2").count();
    assert_eq!(targets, 1, "{}", case.command);
}

#[test]
fn rollouts_finish_within_bounds_whatever_goes_wrong() {
    for_seeds(150, roll_through_mishaps);
}

#[test]
fn old_replicas_whose_machines_a_late_watch_hides_are_not_cut() {
    for seed in [2747, 3264, 6426, 6686] {
        simulate(roll_through_mishaps(Rng::with_seed(seed)));
    }
}
