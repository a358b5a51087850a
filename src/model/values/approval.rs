//! The string that stands for some pools and the target that each was going to when a person looked.
//!
//! It is no secret and grants nothing. It only keeps `resume` from promoting something that nobody has seen.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// The hexadecimal digits of one hash.
const DIGITS: usize = 8;

/// What a pool is going to, as hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub template: u32,
    /// The machines that `replace` has chosen.
    pub choice: Option<u32>,
}

/// Each pool's target, by the hash of its name. A pool's hashes are written as one word, with dashes between the pools.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Approval(BTreeMap<u32, Target>);

impl Approval {
    pub fn of_one(pool: u32, target: Target) -> Self {
        Self(BTreeMap::from([(pool, target)]))
    }

    pub fn of_all<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0.clone()).collect())
    }

    pub fn target_of(&self, pool: u32) -> Option<Target> {
        self.0.get(&pool).copied()
    }

    pub fn pool_count(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |(pool, target): (&u32, &Target)| {
            let hashes = [*pool, target.template].into_iter().chain(target.choice);
            hashes.map(|hash| format!("{hash:0DIGITS$x}")).collect::<String>()
        };
        f.write_str(&self.0.iter().map(word).collect::<Vec<_>>().join("-"))
    }
}

impl Serialize for Approval {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Approval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read_part = |part: &str| {
            if ![2 * DIGITS, 3 * DIGITS].contains(&part.len()) || !part.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                return None;
            }
            let hash = |index: usize| u32::from_str_radix(part.get(index * DIGITS..(index + 1) * DIGITS)?, 16).ok();
            Some((hash(0)?, Target { template: hash(1)?, choice: hash(2) }))
        };
        let parts: Option<_> = text.split('-').map(read_part).collect();
        parts.map(Self).ok_or_else(|| "it is not an approval; a run with --stop-after-canary ends with one".to_owned())
    }
}
