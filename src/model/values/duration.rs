//! Durations as people type and read them.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// Reads a duration that a person has typed, such as `1h30m`, `1.5h`, `30d` or `0`.
pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err("a duration cannot be negative".to_owned());
    }

    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| matches!(unit, "M" | "month" | "months" | "y" | "yr" | "yrs" | "year" | "years")) {
        return Err("months and years are not accepted; minutes are `m`".to_owned());
    }
    let duration =
        humantime::parse_duration(text).map_err(|error| format!("{error}; write a duration as 90s, 5m or 1h30m"))?;
    if duration > LONGEST {
        return Err("a duration can be a year at most".to_owned());
    }
    Ok(duration)
}

/// Reads a duration in an object as MCM does. One that it cannot read stops the controller for the whole namespace.
pub fn parse_as_go(text: &str) -> Option<Duration> {
    const LONGEST_IN_GO: Duration = Duration::from_nanos(i64::MAX as u64);
    let text = text.strip_prefix('+').unwrap_or(text);
    // kube takes more than Go does: an empty text, several signs, and a last 0 without a unit.
    let is_complete = (text == "0" || text.ends_with(char::is_alphabetic)) && !text.starts_with(['+', '-']);
    let duration = text.parse::<kube::core::Duration>().ok().map(Duration::from);
    duration.filter(|duration| is_complete && *duration <= LONGEST_IN_GO)
}

/// The two largest units, as in `1h30m`, `4m5s` or `250ms`.
pub fn brief(duration: Duration) -> String {
    const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")];
    let seconds = duration.as_secs();
    let Some(index) = UNITS.iter().position(|(size, _)| seconds >= *size) else {
        return if duration.is_zero() { "0s".to_owned() } else { format!("{}ms", duration.as_millis()) };
    };
    // 5,430 seconds are 1 hour with 1,830 seconds left over. Those hold 30 whole minutes, so the result is 1h30m.
    let (size, unit) = UNITS[index];
    let mut text = format!("{}{unit}", seconds / size);
    let left_over = seconds % size;
    if let Some(&(smaller_size, smaller_unit)) = UNITS.get(index + 1)
        && left_over >= smaller_size
    {
        text += &format!("{}{smaller_unit}", left_over / smaller_size);
    }
    text
}

/// [`brief`], in whole seconds.
pub fn age(duration: Duration) -> String {
    brief(Duration::from_secs(duration.as_secs()))
}

/// Stores an optional duration as whole milliseconds.
pub mod as_millis {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        duration.map(|duration| duration.as_nanos().div_ceil(1_000_000) as u64).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<u64>::deserialize(deserializer)?.map(Duration::from_millis))
    }
}
