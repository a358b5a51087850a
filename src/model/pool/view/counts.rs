//! A pool's machines, counted by what they are doing.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub desired: u32,
    /// Healthy machines of the target set.
    pub updated: u32,
    /// Living machines of the other sets.
    pub old: u32,
    /// Those of `old` whose Pods a drain is moving, and those that it has drained and keeps.
    #[serde(skip_serializing_if = "is_zero")]
    pub evicting: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub kept: u32,
    /// Living machines of the target set that are not healthy.
    pub booting: u32,
    /// Those of `booting` with which something has gone wrong.
    pub failing: u32,
    /// Machines on their way out.
    pub draining: u32,
    /// Those of `draining` that are past their drain, or never had a Node.
    pub deleting: u32,
    /// Healthy machines of any set, less those that a drain has taken out of service.
    pub available: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Counts {
    /// Every Machine that exists.
    pub fn total(&self) -> u32 {
        self.updated + self.booting + self.old + self.draining
    }

    /// With 3 booting machines of which 1 is failing, this says `2 booting, 1 failing`, so each is counted once.
    pub fn describe(&self) -> String {
        let Self { desired, updated, old, evicting, kept, booting, failing, draining, deleting, available } = *self;
        let if_any = |count: u32, word: &str| if count == 0 { String::new() } else { format!(", {count} {word}") };
        let coming = format!("{} booting{}", booting - failing, if_any(failing, "failing"));
        let (old, draining) = (old - evicting - kept, draining - deleting + evicting);
        let going = format!("{draining} draining{}{}", if_any(kept, "kept"), if_any(deleting, "deleting"));
        format!("{updated} of {desired} updated, {old} old, {coming}, {going}, {available} available")
    }
}
