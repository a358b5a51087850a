//! Draws a worker pool, and what the Shoot's owner, operators and the autoscaler do to it.

use std::fmt;

use fastrand::Rng;
use mcmctl::testkit::sandbox::gardener::Release;

use crate::random::sequences::script::{Command, pick, sometimes};
use crate::world::gardener::{CLEARS_PAUSED, CPU, DROPS_ANNOTATIONS, Setting};

/// None of these can pass the gates that every guard has.
pub const BAD_IMAGES: [&str; 2] = ["v3", "never-ready"];
pub const GATES: &str = "--check refuses-v3 --timeout 20s";

#[derive(Clone, Debug)]
pub struct Script {
    pub seed: u64,
    pub setting: Setting,
    /// How long Gardener waits between two reconciles.
    pub period_ms: u64,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Kills the guard, if there is one, and starts another, whose watches may be this many milliseconds late.
    Guard(u64),
    KillGuard,
    /// Ctrl-C.
    SignalGuard,
    /// SIGTERM.
    ReplaceGuardsPod,
    Update(&'static str),
    Reconcile,
    /// The zone, and its new size.
    Autoscale(usize, u32),
    /// The Shoot sleeps for this long after its hibernation has begun, and then wakes.
    HibernateMs(u64),
    /// The control plane moves to another seed, where a new guard starts.
    Migrate,
    WaitMs(u64),
    Run(Command),
}

fn setting(dice: &mut Rng) -> Setting {
    let (surge, unavailable) = pick(dice, [(1, 0), (1, 0), (2, 0), (2, 1)]);
    Setting {
        zones: pick(dice, [&[1][..], &[3], &[1, 1], &[2, 2], &[3, 0], &[2, 1, 2]]),
        surge,
        unavailable,
        release: pick(dice, [Release::RECENT, Release::RECENT, CLEARS_PAUSED, DROPS_ANNOTATIONS]),
        has_policy: dice.bool(),
        pods: pick(dice, [0, 0, 0, 3]),
    }
}

fn command_line(dice: &mut Rng, zone: &str) -> String {
    let on_failure = sometimes(dice, 3, " --on-failure=rollback");
    let surge = sometimes(dice, 2, " --max-surge 1 --max-unavailable 0");
    let take_over = sometimes(dice, 2, " --take-over");
    let flags = format!("{GATES} --min-ready 0{on_failure}{surge}{take_over}");
    match dice.u8(..10) {
        0 | 1 => format!("rolling-update {zone} --restart=a {flags}"),
        2 => format!("rolling-update {CPU} --restart=b {flags}"),
        3 => format!("resume {zone} {flags}"),
        4 => format!("resume {zone}"),
        5 | 6 => format!("pause {zone}"),
        7 => format!("rolling-update {zone} --rollback{take_over}"),
        8 => format!("release {zone}{take_over}"),
        _ => format!("guard {CPU} --once {GATES}"),
    }
}

impl Step {
    fn random(dice: &mut Rng, setting: Setting, has_commands: bool) -> Self {
        let zone = dice.usize(..setting.zones.len());
        match dice.u8(..if has_commands { 16 } else { 11 }) {
            0 | 1 => Self::Guard(pick(dice, [0, 0, 2000])),
            2 => pick(dice, [Self::KillGuard, Self::SignalGuard, Self::ReplaceGuardsPod]),
            3..7 => Self::Update(pick(dice, ["v1", "v2", "v2", "v3", "v3", "never-ready"])),
            7 => Self::Reconcile,
            8 | 9 => Self::Autoscale(zone, dice.u32(..5)),
            10 => Self::WaitMs(30_000),
            _ => Self::Run(Command::random(dice, |dice| command_line(dice, &setting.worker_pool().deployment(zone)))),
        }
    }
}

impl Script {
    pub fn random(seed: u64) -> Self {
        let dice = &mut Rng::with_seed(seed);
        let (setting, has_commands) = (setting(dice), dice.bool());
        let mut steps = Vec::new();
        if !has_commands || dice.bool() {
            steps.extend([Step::Guard(0), Step::WaitMs(1000)]);
        }
        for _ in 0..dice.u8(2..7) {
            let longest = pick(dice, [50, 5_000, 20_000]);
            steps.extend([Step::random(dice, setting, has_commands), Step::WaitMs(dice.u64(..longest))]);
        }
        let period_ms = pick(dice, [1_000, 5_000, 20_000]) + dice.u64(..1000);
        // These have dice of their own, so that a seed which a test names goes on drawing the rest as it did.
        let dice = &mut Rng::with_seed(!seed);
        if dice.u8(..3) == 0 {
            let event = pick(dice, [Step::HibernateMs(2_000), Step::HibernateMs(60_000), Step::Migrate]);
            steps.insert(dice.usize(..=steps.len()), event);
        }
        Self { seed, setting, period_ms, steps }
    }

    pub fn has_commands(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Run(_)))
    }

    pub fn without_life_events(mut self) -> Self {
        self.steps.retain(|step| !matches!(step, Step::HibernateMs(_) | Step::Migrate));
        self
    }

    /// This script with one step less, in every way.
    pub fn simplifications(&self) -> impl Iterator<Item = Self> {
        (0..self.steps.len()).map(|index| {
            let mut script = self.clone();
            script.steps.remove(index);
            script
        })
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}: {:?}, reconciled every {} ms", self.seed, self.setting, self.period_ms)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "  {step:?}"))
    }
}
