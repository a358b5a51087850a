//! Durations as people type and read them.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// Reads Go's forms (`1h30m`, `1.5h`, `.5s`, `0`) and humantime's (`2 days`).
pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err("a duration cannot be negative".to_owned());
    }
    let text = text.strip_prefix('+').unwrap_or(text);
    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| matches!(unit, "M" | "month" | "months" | "y" | "yr" | "yrs" | "year" | "years")) {
        return Err("months and years are not accepted; minutes are `m`".to_owned());
    }
    let duration = go_form(text)
        .map_or_else(|| humantime::parse_duration(text), Ok)
        .map_err(|error| format!("{error}; write a duration as 90s, 5m or 1h30m"))?;
    if duration > LONGEST {
        return Err("a duration can be a year at most".to_owned());
    }
    Ok(duration)
}

/// Whether MCM could read it. One object that it cannot read stops the controller for the whole namespace.
pub fn is_go_form(text: &str) -> bool {
    const LONGEST_IN_GO: Duration = Duration::from_nanos(i64::MAX as u64);
    go_form(text.strip_prefix('+').unwrap_or(text)).is_some_and(|duration| duration <= LONGEST_IN_GO)
}

/// humantime refuses some fractions that Go takes, such as `.5s` and `0.0001h`.
fn go_form(mut text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos: u64 = 0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(numeric).unwrap_or(rest.len()));
        let scale: u64 = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        // This refuses a number with no digit or with two points.
        number.parse::<f64>().ok()?;
        // The whole part is kept apart, because a float is too coarse to tell where Go's range ends.
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let whole: u64 = format!("0{whole}").parse().unwrap_or(u64::MAX);
        let fraction: f64 = format!("0.{fraction}").parse().ok()?;
        let fraction_nanos = (fraction * scale as f64).round() as u64;
        nanos = nanos.saturating_add(whole.saturating_mul(scale)).saturating_add(fraction_nanos);
        if rest.is_empty() {
            return Some(Duration::from_nanos(nanos));
        }
        text = rest;
    }
}

/// The two largest units, as in `1h30m`, `4m5s` or `250ms`.
pub fn brief(duration: Duration) -> String {
    const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")];
    let seconds = duration.as_secs();
    let Some(index) = UNITS.iter().position(|(size, _)| seconds >= *size) else {
        return if duration.is_zero() { "0s".to_owned() } else { format!("{}ms", duration.as_millis()) };
    };
    let (size, unit) = UNITS[index];
    match UNITS.get(index + 1).map(|(small, name)| (seconds % size / small, name)) {
        Some((rest, name)) if rest > 0 => format!("{}{unit}{rest}{name}", seconds / size),
        _ => format!("{}{unit}", seconds / size),
    }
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
