//! The items of `schedules`.

use croner::Cron;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, Under, missing, require};
use crate::model::{Bounds, Schedule, Seconds, Starts, Time};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Schedule")]
pub struct ScheduleKeys {
    /// Each start: minute, hour, day of the month, month and day of the week.
    cron: Option<String>,
    /// A single start, such as 2027-01-05T09:00:00+01:00.
    from: Option<String>,
    /// Such as Europe/Paris. For `cron`, UTC if left out.
    zone: Option<String>,
    #[serde(rename = "for")]
    lasts: Seconds,
    /// The workers that are ready at the start.
    min: Option<u32>,
    /// In place of the scaler's.
    max: Option<u32>,
}

impl ScheduleKeys {
    pub fn resolve(self, usual: Bounds) -> Result<Schedule, Problem> {
        let Self { cron, from, zone, lasts, min, max } = self;
        let zone = zone.as_deref().map(self::zone).transpose()?;
        let starts = match (cron, from) {
            (Some(line), None) => Starts::Each(Box::new(parse_cron(&line)?), zone.unwrap_or(TimeZone::UTC)),
            (None, Some(text)) => Starts::Once(moment(&text, zone).under("from")?),
            (None, None) => return Err(missing("cron", "give it, or `from`")),
            (Some(_), Some(_)) => return Err(Problem::new("give either this or `cron`").under("from")),
        };
        require(lasts.0 >= 60.0, "for", "must be 1m or more")?;
        require(min.or(max).is_some(), "min", "missing; give it, or `max`")?;
        let fits = max.or(usual.max).is_none_or(|max| min.unwrap_or(0) <= max);
        require(fits, "min", "cannot be above `max`; a schedule may have its own")?;
        Ok(Schedule { starts, lasts: lasts.0, min, max })
    }
}

/// From its keys, as they stand between braces.
#[cfg(feature = "simulate")]
pub fn schedule(keys: &str) -> anyhow::Result<Schedule> {
    Ok(serde_saphyr::from_str::<ScheduleKeys>(&format!("{{{keys}}}"))?.resolve(Bounds::default())?)
}

pub fn zone(name: &str) -> Result<TimeZone, Problem> {
    TimeZone::get(name.trim())
        .map_err(|_| Problem::new("expected a zone's name, such as Europe/Paris or UTC").under("zone"))
}

fn parse_cron(line: &str) -> Result<Cron, Problem> {
    let refuse = |cause: String| Problem::new(cause).under("cron");
    // With six fields the first may be seconds or, as in EventBridge, the last a year.
    if line.split_whitespace().count() != 5 && !line.trim().starts_with('@') {
        return Err(refuse("expected five fields, such as \"0 9 * * MON-FRI\"".to_owned()));
    }
    let cron: Cron = line.parse().map_err(|error| refuse(format!("{error}")))?;
    let first = cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC), true);
    first.map(|_| cron).map_err(|_| refuse("this expression matches no date".to_owned()))
}

/// ISO 8601, also with a space or slashes. A time without an offset needs `zone`.
pub fn moment(text: &str, zone: Option<TimeZone>) -> Result<Time, Problem> {
    let text = text.trim();
    let plain = text.replace(" UTC", "Z").replacen('/', "-", 2);
    let exact = plain.parse::<Timestamp>().ok().or_else(|| Some(text.parse::<Zoned>().ok()?.timestamp()));
    let expected = "expected a time such as 2027-01-05T09:00:00+01:00";
    let time = match (exact, plain.parse::<DateTime>(), zone) {
        (Some(time), ..) => time,
        (None, Ok(local), Some(zone)) => local.to_zoned(zone).map_err(|_| Problem::new(expected))?.timestamp(),
        (None, Ok(_), None) => return Err(Problem::new(format!("{text:?} is in no zone; {expected}"))),
        (None, Err(_), _) => return Err(Problem::new(format!("{expected}, not {text:?}"))),
    };
    Ok(time.as_second() as f64)
}
