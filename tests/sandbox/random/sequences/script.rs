//! Draws a pool, and what operators and the autoscaler do to it.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::world::network::Weather;
use crate::world::pod_referee::BAD_FOR_PODS;
use crate::world::secs;

/// A command that is to run to its end gets Ctrl-C after this long, since it may be waiting for `minReadySeconds`.
const PATIENCE: Duration = secs(150);

/// No canary that a script asks for is larger.
pub const LARGEST_CANARY: i64 = 2;

#[derive(Clone, Debug)]
pub struct Script {
    pub seed: u64,
    pub pool: Pool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub is_bare: bool,
    pub size: u32,
    pub surge: Value,
    pub unavailable: Value,
    pub min_ready_seconds: u32,
    pub history_limit: Option<u32>,
    pub pods: Pods,
    pub apps: Apps,
    pub has_daemon_set: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pods {
    None,
    /// Every rollout drains, and nobody resizes the pool or hands it to the controller.
    AlwaysDrained,
    SometimesDrained,
}

#[derive(Clone, Debug)]
pub enum Step {
    Run(Command),
    Wait(u64),
    Autoscale(u32),
    /// Someone sets the class `v2` with kubectl, if the pool is released.
    ControllerRollout,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub line: String,
    pub fate: Fate,
    pub is_retried: bool,
    /// How late its watches may be.
    pub lag_ms: u64,
    /// It comes this many milliseconds after the command began.
    pub mishap: Option<(u64, Mishap)>,
}

/// What runs on a pool that has Pods, beside a Deployment and a StatefulSet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Apps {
    Plain,
    WithoutProbes,
    Spread,
    SlowToEnd,
    /// A Pod takes longer than its grace period.
    StuckTerminating,
    /// Custom controllers: one that makes no replacement, and one that runs a task.
    Operated,
    /// One machine has the data of a claim, until the sequence ends.
    LocalData,
}

/// What happens while a command runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// The n-th Running machine's Node is not Ready for three seconds.
    NodeFlickers(usize),
    NodesClusterIsDown,
    ControlClusterIsDown,
    /// Someone sets the class `v2` with kubectl.
    TemplateChanges,
}

/// The times are milliseconds since the command began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Ends,
    Signalled(u64),
    Killed(u64),
    /// The write has been applied, or has not.
    DiesAtWrite(u32, bool),
    LeftRunning(u64),
}

pub fn pick<T>(dice: &mut Rng, choices: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> T {
    dice.choice(choices).unwrap()
}

pub fn sometimes(dice: &mut Rng, one_in: u8, words: &'static str) -> &'static str {
    if dice.u8(..one_in) == 0 { words } else { "" }
}

/// A bare set has no bounds of its own, so every command that begins a rollout repeats them.
pub fn bounds_as_flags(surge: &Value, unavailable: &Value) -> String {
    format!(" --max-surge {surge} --max-unavailable {unavailable}").replace('"', "")
}

impl Pool {
    fn random(dice: &mut Rng) -> Self {
        let bounds = [
            (json!(1), json!(0)),
            (json!(1), json!(0)),
            (json!(0), json!(1)),
            (json!(2), json!(1)),
            (json!("100%"), json!(0)),
            (json!(1), json!("50%")),
        ];
        let (surge, unavailable) = pick(dice, bounds);
        Self {
            is_bare: dice.u8(..4) == 0,
            size: pick(dice, [0, 1, 2, 3, 4, 4, 5, 6]),
            surge,
            unavailable,
            min_ready_seconds: pick(dice, [0, 0, 20, 500]),
            history_limit: pick(dice, [None, None, Some(0)]),
            pods: Pods::None,
            apps: Apps::Plain,
            has_daemon_set: false,
        }
    }
}

/// Any of the flags that a rollout may be given, at its start or later.
fn rolling_flags(dice: &mut Rng, pool: &Pool) -> String {
    let canary = pick(dice, ["", "", "", " --canary 2", " --canary 25%"]);
    let on_failure = pick(dice, ["", "", " --on-failure=rollback", " --on-failure=hold"]);
    let min_ready = pick(dice, ["", "", " --min-ready 0", " --min-ready 10m"]);
    let stop = sometimes(dice, 4, " --stop-after-canary");
    let park = sometimes(dice, 8, " --park=held");
    let deadline = sometimes(dice, 10, " --deadline 15s");
    let bounds = if pool.is_bare { bounds_as_flags(&pool.surge, &pool.unavailable) } else { String::new() };
    format!(" --timeout 20s{canary}{on_failure}{min_ready}{stop}{park}{deadline}{bounds}")
}

/// What a new user types. It is drawn more often than any other kind of command.
fn plain_command_line(dice: &mut Rng, pool: &Pool) -> String {
    let bounds = if pool.is_bare { bounds_as_flags(&pool.surge, &pool.unavailable) } else { String::new() };
    let command = pick(
        dice,
        [
            "rolling-update pool --class v2",
            "rolling-update pool --class v2",
            "rolling-update pool --restart=a",
            "resume pool",
            "rollback pool",
        ],
    );
    format!("{command}{bounds}")
}

/// The three bad classes only ever come with a gate that they cannot pass.
fn command_line(dice: &mut Rng, pool: &Pool) -> String {
    if dice.u8(..3) == 0 {
        return plain_command_line(dice, pool);
    }
    let gate = pick(dice, ["", "", " --check refuses-v3", " --check fails", " --soak 30s"]);
    let take_over = sometimes(dice, 3, " --take-over");
    let flags = rolling_flags(dice, pool);
    match dice.u8(..20) {
        0..3 => format!("rolling-update pool --class v2{gate}{flags}{take_over}"),
        3 => format!("rolling-update pool --class v1{gate}{flags}{take_over}"),
        4 | 5 => format!("rolling-update pool --class v3 --check refuses-v3{flags}{take_over}"),
        6 => format!("rolling-update pool --class never-ready --soak 30s{flags}{take_over}"),
        7 => format!("rolling-update pool --class flaps --soak 30s{flags}{take_over}"),
        8 => format!("rolling-update pool --restart=a{gate}{flags}"),
        9..12 => format!("resume pool{gate}{flags}{take_over}"),
        12 | 13 => pick(dice, ["pause pool", "pause pool", "pause --stale", "pause pool --park=held"]).to_owned(),
        14 => format!("rollback pool{gate}{flags}{take_over}"),
        15 => format!("rollback pool --to-revision {} --check refuses-v3 --soak 30s{flags}{take_over}", dice.u8(1..4)),
        16 => format!("rolling-update pool --rollback{take_over}"),
        17 | 18 => format!("scale pool --replicas {}", pick(dice, [0, 0, 1, 2, 4, 6, 8])),
        _ => format!("release pool{}{take_over}", sometimes(dice, 3, " --finish")),
    }
}

impl Step {
    fn leaves_pods_to_mcm(&self) -> bool {
        match self {
            Self::Run(command) => command.line.starts_with("scale") || command.line.starts_with("release"),
            Self::Wait(_) => false,
            Self::Autoscale(_) | Self::ControllerRollout => true,
        }
    }

    fn random(dice: &mut Rng, pool: &Pool) -> Self {
        match dice.u8(..12) {
            0 => Self::Wait(pick(dice, [1, 5, 30])),
            1 | 2 if !pool.is_bare => Self::Autoscale(pick(dice, [0, 0, 1, 2, 4, 6, 8])),
            3 if !pool.is_bare => Self::ControllerRollout,
            _ => Self::Run(Command::random(dice, |dice| command_line(dice, pool))),
        }
    }
}

impl Command {
    pub fn random(dice: &mut Rng, line: impl FnOnce(&mut Rng) -> String) -> Self {
        let longest = pick(dice, [1_000, 10_000, 40_000]);
        let millis = dice.u64(..longest);
        let dies = Fate::DiesAtWrite(dice.u32(1..25), dice.bool());
        let fates =
            [Fate::Ends, Fate::Ends, Fate::Signalled(millis), Fate::Killed(millis), dies, Fate::LeftRunning(millis)];
        Self {
            line: line(dice),
            fate: pick(dice, fates),
            is_retried: dice.u8(..4) == 0,
            lag_ms: if dice.bool() { 0 } else { dice.u64(..3000) },
            mishap: None,
        }
    }

    pub fn weather(&self, fate: Fate) -> Weather {
        let crash = if let Fate::DiesAtWrite(write, applied) = fate { Some((write, applied)) } else { None };
        Weather { seed: self.lag_ms, lag: Duration::from_millis(self.lag_ms), crash, ..Weather::default() }
    }
}

impl Fate {
    /// How long the command is left to itself.
    pub fn limit(self) -> Duration {
        match self {
            Self::Ends | Self::DiesAtWrite(..) => PATIENCE,
            Self::Signalled(millis) | Self::Killed(millis) | Self::LeftRunning(millis) => Duration::from_millis(millis),
        }
    }
}

fn is_rolling(line: &str) -> bool {
    ["rolling-update", "resume", "rollback"].iter().any(|verb| line.starts_with(verb))
}

impl Script {
    pub fn random(seed: u64) -> Self {
        let dice = &mut Rng::with_seed(seed);
        let pool = Pool::random(dice);
        let steps = (0..dice.u8(2..9)).map(|_| Step::random(dice, &pool)).collect();
        let mut script = Self { seed, pool, steps };
        if script.pool.size > 0 && dice.u8(..3) == 0 {
            script.add_pods(dice);
            // These have dice of their own, so that a seed which a test names goes on drawing the rest as it did.
            script.add_surges_and_daemons(&mut Rng::with_seed(!seed));
        }
        script
    }

    /// Gives the pool applications, and the rollouts flags about them.
    fn add_pods(&mut self, dice: &mut Rng) {
        use Apps::*;
        self.pool.pods = pick(dice, [Pods::AlwaysDrained, Pods::AlwaysDrained, Pods::SometimesDrained]);
        self.pool.apps =
            pick(dice, [Plain, WithoutProbes, WithoutProbes, Spread, SlowToEnd, StuckTerminating, Operated, LocalData]);
        let mut mishaps =
            vec![Mishap::NodeFlickers(dice.usize(..6)), Mishap::NodesClusterIsDown, Mishap::ControlClusterIsDown];
        let mut choices = vec!["", "", "", " --drain-timeout 20s", " --keep-drained 20s"];
        if self.pool.pods == Pods::AlwaysDrained {
            self.steps.retain(|step| !step.leaves_pods_to_mcm());
        } else {
            choices.extend([" --drain", " --no-drain"]);
            mishaps.extend((!self.pool.is_bare).then_some(Mishap::TemplateChanges));
        }
        for step in &mut self.steps {
            let Step::Run(Command { line, mishap, .. }) = step else { continue };
            *mishap = (dice.u8(..3) == 0).then(|| (dice.u64(..20_000), pick(dice, mishaps.clone())));
            if is_rolling(line) {
                *line += pick(dice, choices.clone());
            }
            if self.pool.pods == Pods::AlwaysDrained && dice.bool() {
                *line = line.replace("--class v2", &format!("--class {}", pick(dice, BAD_FOR_PODS)));
            }
        }
    }

    fn add_surges_and_daemons(&mut self, dice: &mut Rng) {
        self.pool.has_daemon_set = dice.bool();
        let choices =
            pick(dice, [[""; 4], [" --surge-pods"; 4], ["", " --surge-pods", " --no-surge-pods", " --surge-pods"]]);
        for step in &mut self.steps {
            let Step::Run(Command { line, .. }) = step else { continue };
            if is_rolling(line) && !line.contains("--no-drain") {
                *line += pick(dice, choices);
            }
            if self.pool.pods == Pods::AlwaysDrained && line.starts_with("rolling-update pool --class") {
                *line += pick(dice, ["", "", "", " --verify passes", " --verify sees-no-pod"]);
                if self.pool.has_daemon_set && dice.u8(..3) == 0 {
                    *line = line.replace("--class v2", "--class daemons-crash");
                }
            }
        }
    }

    /// This script with one step less, or with one command's retry, mishap, lag or fate taken away.
    pub fn simplifications(&self) -> Vec<Self> {
        let mut shorter = Vec::new();
        let mut plainer = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let mut script = self.clone();
            script.steps.remove(index);
            shorter.push(script);

            let Step::Run(command) = step else { continue };
            let variants = [
                command.is_retried.then(|| Command { is_retried: false, ..command.clone() }),
                command.mishap.map(|_| Command { mishap: None, ..command.clone() }),
                (command.lag_ms > 0).then(|| Command { lag_ms: 0, ..command.clone() }),
                (command.fate != Fate::Ends).then(|| Command { fate: Fate::Ends, ..command.clone() }),
            ];
            for variant in variants.into_iter().flatten() {
                let mut script = self.clone();
                script.steps[index] = Step::Run(variant);
                plainer.push(script);
            }
        }
        shorter.extend(plainer);
        shorter
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}: {:?}", self.seed, self.pool)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "  {step:?}"))
    }
}
