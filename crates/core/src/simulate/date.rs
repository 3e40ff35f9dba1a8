//! Dates as spreadsheets write them. UTC unless they have an offset.

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// The two ways to read 01/02/2026.
const SLASHED: [&str; 2] = ["%d/%m/%Y", "%m/%d/%Y"];
const UNAMBIGUOUS: [&str; 4] = ["%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

fn spelled(cell: &str, date: &str) -> Option<DateTime> {
    let parsed = CLOCKS.iter().find_map(|clock| DateTime::strptime(format!("{date} {clock}"), cell).ok());
    parsed.filter(|time| time.year() >= 1970)
}

/// The format of a column with slashes, as its first date that fits only one has it.
pub fn slashed_format(cells: impl Iterator<Item = String>) -> Option<&'static str> {
    let fits = cells.map(|cell| SLASHED.map(|date| spelled(&cell, date).is_some()));
    let [is_day_first, _] = fits.take_while(|fits| fits.contains(&true)).find(|fits| fits.contains(&false))?;
    Some(SLASHED[usize::from(!is_day_first)])
}

/// In seconds since 1970; `None` if it is no date.
pub fn timestamp(cell: &str, slashed: Option<&str>) -> Result<Option<f64>> {
    let text = cell.trim_end_matches("UTC").trim_end();
    let iso = text.replace('/', "-");
    let civil = match (iso.parse::<Timestamp>(), iso.parse::<DateTime>()) {
        (Ok(time), _) => Some(time.to_zoned(TimeZone::UTC).datetime()),
        (_, Ok(time)) => Some(time),
        _ => slashed.into_iter().chain(UNAMBIGUOUS).find_map(|date| spelled(text, date)),
    };
    if civil.is_none() && SLASHED.iter().any(|date| spelled(text, date).is_some()) {
        bail!(
            "the file does not settle whether {cell:?} has the day or the month first; write times such as 2026-03-01T09:30:00Z"
        );
    }
    let time = civil.and_then(|time| time.to_zoned(TimeZone::UTC).ok());
    Ok(time.map(|time| time.timestamp().as_duration().as_secs_f64()).filter(|&seconds| seconds >= 0.0))
}
