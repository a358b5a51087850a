//! A time in which no machine may be changed, as `--blackout` spells it.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::calendar::{self, DAY, Typed, Zone};
use super::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum Blackout {
    Between {
        span: Range<Time>,
        text: String,
    },
    /// It takes the place of the stored blackouts, and is not stored itself.
    None,
}

impl FromStr for Blackout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = calendar::with_plain_dashes(text);
        if text.eq_ignore_ascii_case("none") {
            return Ok(Self::None);
        }
        let form = "expected FROM..TO ZONE, such as '2026-12-24..2027-01-02 Europe/Berlin'";
        let (from, to) = text.split_once("..").ok_or(form)?;
        let (from, to) = (Typed::read(from.trim())?, Typed::read(to.trim())?);
        if !from.rest.is_empty() {
            return Err(format!("{form}, with one zone at the end"));
        }
        let zone: Zone = to.rest.parse()?;
        let reached = |typed: &Typed, if_bare: u32| {
            zone.first_reaching(calendar::wall_clock(typed.date, typed.time.unwrap_or(if_bare)))
        };
        let span = reached(&from, 0)..reached(&to, DAY);
        if span.is_empty() {
            return Err("it has to end after it begins".to_owned());
        }
        let show = |typed: &Typed| match typed.time {
            Some(time) => format!("{} {}", typed.date, calendar::show_time_of_day(time)),
            None => typed.date.to_string(),
        };
        Ok(Self::Between { span, text: format!("{}..{} {zone}", show(&from), show(&to)) })
    }
}

impl fmt::Display for Blackout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Between { text, .. } => text,
            Self::None => "none",
        })
    }
}
