//! Moments, and lengths of time.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

/// Seconds since the Unix epoch.
pub type Time = f64;

pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 86_400.0;

const LONGEST: f64 = 366.0 * DAY;

pub fn minute_of(time: Time) -> Time {
    (time / 60.0).floor() * 60.0
}

/// To the second, in UTC.
pub fn timestamp(time: Time) -> jiff::Timestamp {
    jiff::Timestamp::from_second(time as i64).unwrap_or_default()
}

/// Seconds, or with a unit: 90s, 5m, 1h 30m.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["string", "number"]))]
pub struct Seconds(pub f64);

// Parsing admits no NaN.
impl Eq for Seconds {}

impl Hash for Seconds {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0 as u64).hash(state);
    }
}

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Lower case first: to humantime, `5M` is five months.
        let with_unit = || humantime::parse_duration(&text.to_lowercase()).ok().map(|d| d.as_secs_f64());
        match text.trim().parse().ok().or_else(with_unit) {
            Some(seconds) if (0.0..=LONGEST).contains(&seconds) => Ok(Self(seconds)),
            _ => Err(format!("expected a length of time up to a year, such as 300, 300s or 5m, not {text:?}")),
        }
    }
}

impl TryFrom<String> for Seconds {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let precision = if self.0.abs() < 1.0 { 1000.0 } else { 10.0 };
        write!(out, "{} s", (self.0 * precision).round() / precision)
    }
}
