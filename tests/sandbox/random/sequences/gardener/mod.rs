//! Seeded sequences of updates, guards and commands on a worker pool that Gardener keeps reconciling.

mod judge;
mod script;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use mcmctl::testkit::model::objects::kind::Kind;
use tokio::time::sleep;

use self::judge::Judge;
use self::script::{GATES, Script, Step};
use super::script::{Command, Fate};
use crate::size;
use crate::world::gardener::{CPU, Setting, Shoot};
use crate::world::network::Weather;
use crate::world::referee::replicas;
use crate::world::{Client, Run, secs, simulate};

struct Play {
    shoot: Shoot,
    judge: Rc<RefCell<Judge>>,
    guard: Option<Client>,
    /// The commands that were left running beside the next steps.
    background: Vec<Client>,
}

fn print(what: &str, run: &Run) {
    println!("---- {what} ended with {:?}:\n{}{}", run.code, run.out, run.err);
}

impl Play {
    async fn begin(script: &Script) -> Self {
        let shoot = script.setting.shoot().await;
        let judge = Rc::new(RefCell::new(Judge::of(&shoot, script.setting)));
        let observer = judge.clone();
        shoot.sandbox.observe(move |change| observer.borrow_mut().see(change));
        shoot.reconcile_every(Duration::from_millis(script.period_ms));
        Self { shoot, judge, guard: None, background: Vec::new() }
    }

    async fn take(&mut self, step: &Step) {
        match step {
            Step::Guard(lag_ms) => {
                let weather = Weather { seed: *lag_ms, lag: Duration::from_millis(*lag_ms), ..Weather::default() };
                self.guard = Some(self.shoot.start_in(weather, &self.shoot.gated(&format!("guard {CPU} {GATES}"))));
            }
            Step::KillGuard => self.guard = None,
            Step::SignalGuard => {
                if let Some(guard) = self.guard.take() {
                    print("the guard", &guard.interrupt().await);
                }
            }
            Step::ReplaceGuardsPod => {
                if let Some(guard) = self.guard.take() {
                    print("the guard", &guard.terminate().await);
                }
            }
            Step::Update(image) => {
                self.judge.borrow_mut().image = image;
                self.shoot.gardener.edit_shoot(image);
                self.shoot.gardener.reconcile();
            }
            Step::Reconcile => self.shoot.gardener.reconcile(),
            Step::HibernateMs(millis) => {
                self.shoot.only_drains_move_pods.set(false);
                let sizes = self.shoot.gardener.begin_hibernation();
                sleep(Duration::from_millis(*millis)).await;
                self.shoot.gardener.wake(&sizes);
            }
            Step::Migrate => {
                // Until the new guard has marked the deployments, the controller may begin an update.
                self.judge.borrow_mut().note_command();
                (self.guard, self.background) = (None, Vec::new());
                self.shoot.gardener.migrate().unwrap();
                Box::pin(self.take(&Step::Guard(0))).await;
            }
            Step::Autoscale(zone, size) => self.shoot.scale(&self.shoot.names(Kind::Deployment)[*zone], *size),
            Step::WaitMs(millis) => sleep(Duration::from_millis(*millis)).await,
            Step::Run(command) => {
                self.run(command, command.fate).await;
                if command.is_retried {
                    self.run(command, Fate::Ends).await;
                }
            }
        }
        if !self.judge.borrow().wrongs.is_empty()
            && let Some(guard) = self.guard.take()
        {
            print("the guard", &guard.interrupt().await);
        }
        assert_eq!(self.judge.borrow().wrongs, [""; 0]);
    }

    async fn run(&mut self, command: &Command, fate: Fate) {
        self.judge.borrow_mut().note_command();
        let line = if command.line.contains(GATES) { self.shoot.gated(&command.line) } else { command.line.clone() };
        let mut client = self.shoot.start_in(command.weather(fate), &line);
        match (client.end_within(fate.limit().min(secs(60))).await, fate) {
            (Some(run), _) => print(&command.line, &run),
            (None, Fate::Killed(_)) => client.kill(),
            (None, Fate::LeftRunning(_)) => self.background.push(client),
            (None, _) => print(&command.line, &client.interrupt().await),
        }
    }

    /// Whatever has happened, a good image can be rolled out. A guard sees to that alone, unless a person has had a
    /// hand in a rollout, who then has to release the zones.
    async fn end(mut self, needs_release: bool) {
        if needs_release {
            self.background.clear();
            self.take(&Step::SignalGuard).await;
            self.take(&Step::WaitMs(15_000)).await;
        } else if self.guard.is_none() {
            self.take(&Step::Guard(0)).await;
        }
        self.take(&Step::Update("v0")).await;
        for zone in self.shoot.names(Kind::Deployment).iter().filter(|_| needs_release) {
            self.shoot.run(&format!("release {zone} --finish --take-over")).await.exits(0);
        }
        let sizes: Vec<usize> = self.shoot.all(Kind::Deployment).iter().map(|zone| replicas(zone) as usize).collect();
        for _ in 0..60 {
            if !self.shoot.gardener.is_content() {
                self.take(&Step::WaitMs(5_000)).await;
            }
        }
        // Gardener is content with an empty zone at once, while its guard may wait for two Leases or for other zones.
        self.take(&Step::WaitMs(35_000)).await;
        self.take(&Step::SignalGuard).await;
        self.shoot.assert_content("v0", &sizes).await;
        assert_eq!(self.judge.borrow().wrongs, [""; 0]);
    }
}

fn fails(script: &Script) -> bool {
    let play = async {
        let mut play = Play::begin(script).await;
        for step in &script.steps {
            play.take(step).await;
            if script.seed.is_multiple_of(8) && matches!(step, Step::WaitMs(_)) {
                play.shoot.try_suggestions(None, "").await;
            }
        }
        play.end(script.has_commands()).await;
    };
    catch_unwind(AssertUnwindSafe(|| simulate(play))).is_err()
}

fn shortest(script: Script) -> Script {
    let simpler = script.simplifications().find(fails);
    simpler.map_or(script, shortest)
}

#[test]
fn no_sequence_under_gardener_breaks_a_floor_or_lets_a_bad_update_past_a_guard() {
    let first = size("MCMCTL_FIRST_SEED", 0);
    let scripts = (first..first + size("MCMCTL_SEEDS", 60)).map(Script::random);
    let failures: Vec<Script> = scripts.filter(fails).take(size("MCMCTL_FAILURES", 1) as usize).map(shortest).collect();
    for script in &failures {
        println!("\n==== The shortest sequence that fails:\n{script}");
        fails(script);
    }
    assert!(failures.is_empty(), "run one again with MCMCTL_FIRST_SEED=N MCMCTL_SEEDS=1");
}

/// It is the shortest form of seed 467.
#[test]
fn a_machine_that_turns_running_between_the_cut_of_its_set_and_its_deletion_is_no_loss() {
    let setting = Setting { zones: &[3, 0], surge: 2, unavailable: 1, ..Setting::DEFAULT };
    let steps = [
        Step::Guard(2000),
        Step::Autoscale(1, 2),
        Step::WaitMs(24),
        Step::Guard(0),
        Step::WaitMs(4268),
        Step::Update("v2"),
    ];
    assert!(!fails(&Script { seed: 467, setting, period_ms: 20_706, steps: steps.into() }));
}

#[test]
fn a_restart_does_not_build_on_the_way_back_from_gardeners_update() {
    assert!(!fails(&Script::random(1634).without_life_events()));
}

#[test]
fn a_canary_gets_to_boot_although_each_reconcile_fills_the_surge() {
    assert!(!fails(&Script::random(2069).without_life_events()) && !fails(&Script::random(2596).without_life_events()));
}

#[test]
fn zones_that_are_all_empty_wait_for_no_other() {
    assert!(!fails(&Script::random(2178).without_life_events()) && !fails(&Script::random(3027).without_life_events()));
}

#[test]
fn a_machine_that_never_joined_makes_room_in_a_zone_that_can_borrow_none() {
    assert!(!fails(&Script::random(2294).without_life_events()));
}

#[test]
fn a_zone_that_waits_for_its_turn_keeps_a_new_machine_that_has_pods() {
    assert!(!fails(&Script::random(2984).without_life_events()));
}
