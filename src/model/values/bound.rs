//! Counts and percentages, and the ceiling and floor that they come to.

use std::fmt;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// The most machines that mcmctl will ask of one pool.
pub const MAX_REPLICAS: u32 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    pub fn rounded_up(self, of: u32) -> u32 {
        self.scaled(of, 99)
    }

    pub fn rounded_down(self, of: u32) -> u32 {
        self.scaled(of, 0)
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    fn scaled(self, of: u32, bias: u64) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => {
                u32::try_from((u64::from(of) * u64::from(percent) + bias) / 100).unwrap_or(u32::MAX)
            }
        }
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.strip_suffix('%').unwrap_or(text);
        if digits.starts_with('-') {
            return Err("it cannot be negative".to_owned());
        }
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("expected a whole number or a percentage, such as 2 or 25%".to_owned());
        }
        // The API stores these as 32-bit signed integers.
        let number = digits.parse::<i32>().map_err(|_| "the number is too large".to_owned())?.unsigned_abs();
        Ok(if digits == text { Self::Count(number) } else { Self::Percent(number) })
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u32(*count),
            Self::Percent(_) => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

/// The limits of a rollout at one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bounds {
    pub desired: u32,
    pub floor: u32,
    pub ceiling: u32,
}

impl Bounds {
    /// Rounds as MCM does, and like it allows one unavailable machine where nothing else could move.
    ///
    /// With 10 desired machines and 25% for both, the surge of 2.5 is rounded up and the 2.5 unavailable ones are
    /// rounded down. So the ceiling is 13 and the floor is 8. With 0 for both, they are 10 and 9.
    pub fn new(desired: u32, surge: Amount, unavailable: Amount) -> Self {
        let surge = surge.rounded_up(desired);
        let mut unavailable = unavailable.rounded_down(desired);
        if surge == 0 && unavailable == 0 {
            unavailable = 1;
        }
        Self { desired, floor: desired.saturating_sub(unavailable), ceiling: desired.saturating_add(surge) }
    }

    /// How many machines may exist above the desired number.
    pub fn surge(self) -> u32 {
        self.ceiling - self.desired
    }
}

/// Reads a number that is written in digits alone. Whoever types `+2` or `-0` means a change, and not the result.
pub fn parse_unsigned(text: &str) -> Result<u64, String> {
    if text.starts_with('-') {
        return Err("it cannot be negative; give the number itself, and not a change to it".to_owned());
    }
    if text.starts_with('+') {
        return Err("it cannot have a sign; give the number itself, and not a change to it".to_owned());
    }
    text.parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow => "the number is too large".to_owned(),
        _ => "expected a whole number".to_owned(),
    })
}

/// Reads a pool size.
pub fn parse_replicas(text: &str) -> Result<u32, String> {
    let count = u32::try_from(parse_unsigned(text)?).ok();
    count
        .filter(|count| *count <= MAX_REPLICAS)
        .ok_or_else(|| format!("a pool can have {MAX_REPLICAS} replicas at most"))
}
