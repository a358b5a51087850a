//! Seeded sequences of commands on one pool, among resizes, signals, kills, a second client and late watches.
//!
//! `MCMCTL_SEEDS` sets how many, and `MCMCTL_FIRST_SEED` where to start. A failure prints the shortest sequence that
//! still fails.

mod gardener;
mod judge;
mod replace;
mod script;
mod windows;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::sandbox::fleet::{App, Builder, rolling};
use serde_json::json;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use self::judge::Judge;
use self::script::{Apps, Command, Fate, Mishap, Pods, Pool, Script, Step};
use crate::size;
use crate::world::apps::web;
use crate::world::honesty::decision;
use crate::world::kinds::{ending_in, never_replaced, operated, spread, task_of, without_probe};
use crate::world::network::Faulty;
use crate::world::{Client, Run, World, epoch, secs, simulate, stage};

struct Play {
    world: Rc<World>,
    judge: Rc<Judge>,
    is_bare: bool,
    /// The flag that names the Nodes' cluster, if they have one of their own.
    target: &'static str,
    has_mishaps: bool,
    /// Whether each command is tried in a dry run first, and what it suggests afterwards. That takes several times as long.
    is_held_to_its_word: bool,
    /// The command that was left running beside the next ones.
    background: Option<(String, Client)>,
}

fn applications(apps: Apps) -> Vec<App<'static>> {
    let db = App::new("StatefulSet", "db", 2).with_volume();
    match apps {
        Apps::Plain | Apps::LocalData => vec![web(4), db],
        Apps::WithoutProbes => vec![without_probe(web(4)), without_probe(db)],
        Apps::Spread => vec![spread(web(4)), db],
        Apps::SlowToEnd => vec![web(4), ending_in(db, 40, 600)],
        Apps::StuckTerminating => vec![ending_in(web(4), 40, 5), db],
        Apps::Operated => {
            let (agent, task) =
                (never_replaced(operated("NodeAgent", "agent", 2)), task_of(operated("Workflow", "build", 1), 60));
            vec![web(4), db, agent, task]
        }
    }
}

/// Runs beside a command, and outlives it.
async fn befall(world: Rc<World>, judge: Rc<Judge>, network: Rc<Faulty>, (millis, mishap): (u64, Mishap)) {
    sleep(Duration::from_millis(millis)).await;
    match mishap {
        Mishap::NodeFlickers(index) => {
            let running = world.machines_of("v1");
            if let Some(node) = running.get(index % running.len().max(1)) {
                world.flicker(node).await;
            }
        }
        Mishap::NodesClusterIsDown => world.cut_off_shoot(40),
        Mishap::ControlClusterIsDown => {
            world.blind_for.set(secs(60));
            network.down_until.set(Instant::now() + secs(40));
        }
        Mishap::TemplateChanges => {
            judge.note_new_template();
            world.patch_class("v2");
        }
    }
}

impl Play {
    async fn begin(pool: &Pool, seed: u64) -> Self {
        let mut builder = Builder::new(epoch());
        if pool.is_bare {
            builder.bare_set("pool", pool.size, "v1");
        } else {
            let mut spec = rolling(pool.surge.clone(), pool.unavailable.clone());
            spec["revisionHistoryLimit"] = json!(pool.history_limit);
            builder.deployment("pool", pool.size, &spec, &[stage("v1", pool.size, 1)]);
        }
        if pool.pods != Pods::None {
            let mut apps = applications(pool.apps);
            apps.extend(pool.has_daemon_set.then(|| without_probe(App::new("DaemonSet", "csi", 0))));
            builder.apps("pool", 8, &apps);
            builder.budget("web", json!({"maxUnavailable": 2}));
        }
        let world = World::with_pods(builder.store, seed).await;
        world.only_drains_move_pods.set(pool.pods == Pods::AlwaysDrained);
        let world = world.judged(pool.size, pool.surge.clone(), pool.unavailable.clone());
        let kind = if pool.is_bare { Kind::Set } else { Kind::Deployment };
        world.patch(kind, "pool", json!({"spec": {"minReadySeconds": pool.min_ready_seconds}}));
        if pool.pods != Pods::None {
            world.move_nodes_to_shoot();
        }
        if pool.apps == Apps::LocalData {
            world.put_data_on(&world.names(Kind::Machine)[0]);
        }
        let target = if pool.pods == Pods::None { "" } else { " --target-context shoot" };
        Self {
            judge: Judge::watch(&world),
            world,
            is_bare: pool.is_bare,
            target,
            background: None,
            has_mishaps: false,
            is_held_to_its_word: seed.is_multiple_of(4),
        }
    }

    async fn take(&mut self, step: &Step) {
        match step {
            Step::Wait(seconds) => sleep(secs(*seconds)).await,
            Step::Autoscale(size) => {
                self.judge.note_autoscaler();
                self.world.patch_pool(json!({"spec": {"replicas": size}}));
            }
            Step::ControllerRollout if self.judge.is_released() => self.world.patch_class("v2"),
            Step::ControllerRollout => {}
            Step::Run(command) => {
                self.run(command, command.fate).await;
                if command.is_retried {
                    self.run(command, Fate::Ends).await;
                }
            }
        }
        self.judge.assert_nothing_was_wrong();
    }

    async fn run(&mut self, command: &Command, fate: Fate) {
        let is_alone = self.background.is_none() && !self.has_mishaps && command.mishap.is_none();
        let dry_run = format!("{}{} --dry-run -o json", command.line, self.target);
        let foreseen =
            if self.is_held_to_its_word && is_alone { Some(self.world.run_idle(&dry_run).await) } else { None };
        let had_lease = !self.world.held_leases().is_empty();
        self.judge.note_command(&command.line);
        let mut client =
            self.world.start_in(command.weather(fate), &format!("{}{} -o json", command.line, self.target));
        if let Some(mishap) = command.mishap {
            self.has_mishaps = true;
            spawn_local(befall(self.world.clone(), self.judge.clone(), client.network.clone(), mishap));
        }
        let run = match (client.end_within(fate.limit()).await, fate) {
            (Some(run), _) => run,
            (None, Fate::Killed(_)) => return client.kill(),
            (None, Fate::LeftRunning(_)) => {
                if let Some((line, earlier)) = self.background.replace((command.line.clone(), client)) {
                    self.judge.judge_output(&line, &earlier.interrupt().await);
                }
                return;
            }
            (None, _) => client.interrupt().await,
        };
        self.judge.judge_output(&command.line, &run);
        // A command cannot be held to what it could not see or reach as it ended.
        if self.background.is_none() && !self.has_mishaps {
            self.judge.judge_success(&run);
            self.judge.judge_cordons(&command.line, &run);
        }
        if let Some(foreseen) = foreseen.filter(|_| run.code.is_some_and(|code| code < 128)) {
            // The pool goes on changing while a run watches the Lease of a dead one.
            assert!(
                had_lease || decision(&foreseen) == decision(&run),
                "`{dry_run}`:\n{}{}\nbut:\n{}{}",
                foreseen.out,
                foreseen.err,
                run.out,
                run.err
            );
            self.world.try_suggestions(Some(&run), self.target).await;
        }
    }

    /// Whatever has happened, the pool can be taken back to a proven class, and then on to a new one.
    async fn end(mut self) {
        if let Some((line, client)) = self.background.take() {
            self.judge.judge_output(&line, &client.interrupt().await);
        }
        sleep(secs(if self.has_mishaps { 70 } else { 20 })).await;
        self.world.delete(Kind::Claim, "data");
        // A Pod under a budget cannot leave the only machine of a pool that has no surge, unless MCM forces it.
        let has_nowhere_to_go = self.judge.size() == 1 && self.world.terms.borrow().as_ref().unwrap().bounds(1).1 == 1;
        let drains = if has_nowhere_to_go { " --no-drain" } else { " --drain --drain-timeout 15m" };
        let flags = format!("--take-over --min-ready 0 --timeout 30m{drains}{}", self.target);
        let back: Run = self.world.run(&format!("rolling-update pool --rollback {flags}")).await;
        // Someone may have forced a broken class on the pool, and then there is no healthy state to go back to.
        if !self.judge.has_excused_a_class() {
            back.exits(0);
        }
        self.judge.assert_nothing_was_wrong();
        if self.is_bare && self.judge.has_excused_a_class() {
            return;
        }
        sleep(secs(20)).await;
        self.world.run(&format!("rolling-update pool --class v0 {flags}{}", self.judge.bare_flags())).await.exits(0);
        self.world.assert_settled("v0", self.judge.size() as usize).await;
        self.judge.assert_nothing_was_wrong();
    }
}

fn fails(script: &Script) -> bool {
    let play = async {
        let mut play = Play::begin(&script.pool, script.seed).await;
        for step in &script.steps {
            play.take(step).await;
        }
        play.end().await;
    };
    catch_unwind(AssertUnwindSafe(|| simulate(play))).is_err()
}

fn shortest(mut script: Script) -> Script {
    while let Some(simpler) = script.simplifications().into_iter().find(fails) {
        script = simpler;
    }
    script
}

#[test]
fn no_sequence_of_commands_loses_a_machine_or_promotes_an_unproven_class() {
    let first = size("MCMCTL_FIRST_SEED", 0);
    let scripts = (first..first + size("MCMCTL_SEEDS", 200)).map(Script::random);
    let failures: Vec<Script> = scripts.filter(fails).take(size("MCMCTL_FAILURES", 1) as usize).map(shortest).collect();
    for script in &failures {
        println!("\n==== The shortest sequence that fails:\n{script}");
        fails(script);
    }
    assert!(failures.is_empty(), "run one again with MCMCTL_FIRST_SEED=N MCMCTL_SEEDS=1");
}
