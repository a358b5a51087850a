//! A window, in which machines may be changed, as `--window` spells it.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::ToSpan;
use regex::Regex;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::calendar::{self, DAY, Zone};
use super::time::Time;

const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const EVERY_DAY: [bool; 7] = [true; 7];

#[derive(Clone, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub enum Window {
    Weekly(Weekly),
    /// The maintenance window of the pool's own Shoot.
    Shoot,
    /// It takes the place of the stored windows, and is not stored itself.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Weekly {
    /// The days on which it opens, from Monday on.
    days: [bool; 7],
    /// Both are seconds since the midnight of such a day, so one that ends on the next day ends after `DAY`.
    opens: u32,
    closes: u32,
    zone: Zone,
}

impl Weekly {
    fn new(days: [bool; 7], opens: u32, closes: u32, zone: Zone) -> Result<Self, String> {
        if opens == DAY {
            return Err("a window cannot open at 24:00; write 0:00, with the day that begins then".to_owned());
        }
        if opens == closes {
            return Err(
                "it opens and closes at the same time, which could mean never or always; a whole day is 0:00-24:00"
                    .to_owned(),
            );
        }
        Ok(Self { days, opens, closes: if closes < opens { closes + DAY } else { closes }, zone })
    }

    /// Reads the two ends of a Shoot's `timeWindow`, such as `220000+0100`. Each has an offset of its own.
    pub fn of_gardener(begin: &str, end: &str) -> Result<Self, String> {
        let read = |text: &str| {
            let (digits, offset) =
                text.split_at_checked(6).filter(|(digits, _)| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
            let time =
                calendar::parse_time_of_day(&format!("{}:{}:{}", &digits[..2], &digits[2..4], &digits[4..])).ok()?;
            Some((time, calendar::parse_offset(offset)?))
        };
        let wrong = |text: &str| format!("{text:?} is not a time as Gardener writes it, such as 220000+0100");
        let ((opens, offset), (closes, offset_of_end)) =
            (read(begin).ok_or_else(|| wrong(begin))?, read(end).ok_or_else(|| wrong(end))?);
        let closes = (closes as i32 - offset_of_end + offset).rem_euclid(DAY as i32);
        Self::new(EVERY_DAY, opens, closes as u32, begin[6..].parse()?)
    }

    /// The time for which it is open now, or else will be next.
    pub fn span_at(&self, now: Time) -> Range<Time> {
        let yesterday = self.zone.date_at(now).saturating_sub(1.day());
        // The change to summer time can swallow a short window whole, so the next may be two weeks away.
        let dates = yesterday
            .series(1.day())
            .take(16)
            .filter(|date| self.days[date.weekday().to_monday_zero_offset() as usize]);
        let reached = |date, seconds| self.zone.first_reaching(calendar::wall_clock(date, seconds));
        let mut spans = dates.map(|date| reached(date, self.opens)..reached(date, self.closes));
        spans.find(|span| span.end > now && !span.is_empty()).unwrap_or(Time::LAST..Time::LAST)
    }
}

/// Reads `Mon`, `tues` or `SUNDAY`.
fn parse_day(text: &str) -> Result<usize, String> {
    let typed = text.trim().to_lowercase();
    let found = DAYS.iter().position(|day| typed.len() >= 2 && day.to_lowercase().starts_with(&typed));
    found.ok_or_else(|| format!("{:?} is not a day; write Mon, Tue, Wed, Thu, Fri, Sat or Sun", text.trim()))
}

/// Reads `Mon-Thu`, `Sat,Sun` or `Fri-Mon, Wed`.
fn parse_days(text: &str) -> Result<[bool; 7], String> {
    let text = text.replace(" -", "-").replace("- ", "-");
    let mut days = [false; 7];
    for entry in text.split([',', ' ']).filter(|entry| !entry.is_empty()) {
        let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
        let (first, last) = (parse_day(first)?, parse_day(last)?);
        if first == last && entry.contains('-') {
            return Err(format!("{entry} could mean one day or a whole week"));
        }
        (first..=if last < first { last + 7 } else { last }).for_each(|day| days[day % 7] = true);
    }
    Ok(if days.contains(&true) { days } else { EVERY_DAY })
}

impl FromStr for Weekly {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = calendar::with_plain_dashes(text);
        if let Some((begin, end)) =
            text.split_once(',').filter(|_| text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(':'))
        {
            return Self::of_gardener(begin.trim(), end.trim());
        }
        let form = Regex::new(r"^([^0-9]*)([0-9]+:[0-9:]+) ?- ?([0-9]+:[0-9:]+) ?(.*)$").expect("the pattern is valid");
        let found = form
            .captures(&text)
            .ok_or("expected [DAYS] HH:MM-HH:MM ZONE, such as 'Mon-Thu 22:00-05:00 Europe/Berlin'")?;
        let (opens, closes) = (calendar::parse_time_of_day(&found[2])?, calendar::parse_time_of_day(&found[3])?);
        Self::new(parse_days(&found[1])?, opens, closes, found[4].parse()?)
    }
}

impl fmt::Display for Weekly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.days != EVERY_DAY {
            let names: Vec<&str> =
                DAYS.iter().zip(self.days).filter(|(_, opens)| *opens).map(|(day, _)| &day[..3]).collect();
            write!(f, "{} ", names.join(","))?;
        }
        let closes = if self.closes > DAY { self.closes - DAY } else { self.closes };
        write!(f, "{}-{} {}", calendar::show_time_of_day(self.opens), calendar::show_time_of_day(closes), self.zone)
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "shoot" => Ok(Self::Shoot),
            "any" => Ok(Self::Any),
            _ => text.parse().map(Self::Weekly),
        }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weekly(weekly) => weekly.fmt(f),
            Self::Shoot => f.write_str("shoot"),
            Self::Any => f.write_str("any"),
        }
    }
}
