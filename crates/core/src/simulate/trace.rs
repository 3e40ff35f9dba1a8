//! Messages to simulate: from a CSV file, a burst, or a queue's metrics.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::cell::{self, Notation};
use super::date;
use crate::model::{DAY, Minute, Seconds, Time, excerpt, minute_of};

pub const MOST_MESSAGES: usize = 10_000_000;
const MOST_BYTES: u64 = 512 * 1024 * 1024;

const LONGEST_SPAN: f64 = 92.0 * DAY;

/// No queue has a longer name, and no time a longer spelling.
const LONGEST_CELL: usize = 255;

/// Title rows above the header are skipped, up to this many.
const MOST_TITLE_LINES: usize = 50;

/// Spreadsheets count days from 1900. These are the years 1982 to 2091.
const DAY_NUMBERS: std::ops::Range<f64> = 30_000.0..70_000.0;

/// Times are in seconds from the start of the run.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Message {
    pub arrival: f64,
    pub duration: f64,
    /// How long before its arrival it can be seen as a scheduled job.
    pub notice: f32,
    /// Its place among the scaler's queues.
    pub queue: u16,
    /// A message waits until those before it in its FIFO group are done. 0 is no group.
    pub group: u16,
}

#[derive(Debug, Default)]
pub struct Trace {
    /// In order of arrival.
    pub messages: Vec<Message>,
    /// The date at which the run starts, if the trace has dates.
    pub origin: Option<Time>,
}

/// The scaler's queues, each with its name and its usual duration.
pub type Queues<'a> = &'a [(&'a str, Option<f64>)];

/// All at once, just after a tick: the worst moment.
pub fn burst(count: usize, duration: f64) -> Result<Vec<Message>> {
    ensure!((1..=MOST_MESSAGES).contains(&count), "a burst has 1 to {MOST_MESSAGES} messages");
    Ok(vec![Message { arrival: 1.0, duration, ..Message::default() }; count])
}

/// Each minute's arrivals from `origin` on, evenly spread, with the duration that `duration_at` gives for its place.
pub fn replay(
    history: &[Minute],
    origin: Time,
    queue: u16,
    duration_at: impl Fn(usize) -> f64,
) -> Result<Vec<Message>> {
    let total: f64 = history.iter().filter_map(|minute| minute.arrived).sum();
    ensure!(
        total <= MOST_MESSAGES as f64,
        "{total} messages are more than the limit of {MOST_MESSAGES}; take less time"
    );
    let minutes = history.iter().enumerate().flat_map(|(place, minute)| {
        let (count, duration, offset) = (minute.arrived.unwrap_or(0.0), duration_at(place), minute.start - origin);
        let arrival = move |n| offset + (f64::from(n) + 0.5) * 60.0 / count;
        (0..count as u32).map(move |n| Message { arrival: arrival(n), duration, queue, ..Message::default() })
    });
    Ok(minutes.collect())
}

pub fn read(path: &str, queues: Queues) -> Result<Trace> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    let too_large = || anyhow!("{path:?} is larger than the limit of 512 MiB");
    ensure!(file.metadata()?.len() <= MOST_BYTES, too_large());
    let text = std::io::read_to_string(file.take(MOST_BYTES + 1));
    let text = text.with_context(|| format!("cannot read {path:?} as UTF-8 text; save it as CSV UTF-8"))?;
    ensure!(text.len() as u64 <= MOST_BYTES, too_large());
    parse(&text, queues).with_context(|| path.to_owned())
}

pub fn parse(text: &str, queues: Queues) -> Result<Trace> {
    let text = text.trim_start_matches('\u{feff}');
    let found = b",;\t|".iter().filter_map(|&separator| Table::find(text, separator)).max_by_key(|table| table.rank());
    let table =
        found.context("no header names an `arrival` column; start the file with the line `arrival,duration`")?;
    let notation = table.notation(text);
    let slashed =
        date::slashed_format(table.rows(text).flatten().filter_map(|row| Some(shown(row.get(table.arrival)?))));
    let mut messages = Vec::new();
    for row in table.rows(text) {
        let row = row?;
        ensure!(messages.len() < MOST_MESSAGES, "it has more than the limit of {MOST_MESSAGES} messages");
        let line = row.position().map_or(0, |position| position.line());
        messages.push(table.message(&row, notation, slashed, queues).with_context(|| format!("line {line}"))?);
    }
    messages.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    let first = messages.first().context("it has no messages below its header")?.arrival;
    let last = messages[messages.len() - 1].arrival;
    ensure!(
        !(DAY_NUMBERS.contains(&first)
            && last - first <= LONGEST_SPAN / DAY
            && messages.iter().any(|m| m.arrival.fract() > 0.0)),
        "arrivals such as {first} look like a spreadsheet's day numbers, not seconds. Format the column as dates \
         (2026-03-01 09:30:00), or count seconds from the first arrival"
    );
    // So large a time is a date. The run then starts on the minute before the first arrival.
    let origin = (first > LONGEST_SPAN).then(|| minute_of(first));
    messages.iter_mut().for_each(|message| message.arrival -= origin.unwrap_or(0.0));
    let span = messages[messages.len() - 1].arrival;
    ensure!(
        span <= LONGEST_SPAN,
        "it spans {:.0} days, more than the limit of 92; are all arrivals in seconds?",
        span / DAY
    );
    Ok(Trace { messages, origin })
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    builder.from_reader(text.as_bytes()).into_records()
}

struct Table {
    separator: u8,
    header_row: usize,
    width: usize,
    arrival: usize,
    duration: Option<usize>,
    queue: Option<usize>,
    enqueued: Option<usize>,
    /// A heading that starts like `duration`, but is in no known unit.
    unclear: Option<String>,
}

impl Table {
    fn find(text: &str, separator: u8) -> Option<Self> {
        records(text, separator).take(MOST_TITLE_LINES).enumerate().find_map(|(header_row, row)| {
            let row = row.ok()?;
            let column = |name: &str| {
                row.iter().position(|heading| {
                    let letters = heading.to_lowercase().replace(|c: char| " _-()[]".contains(c), "");
                    letters
                        .strip_prefix(name)
                        .is_some_and(|rest| ["", "s", "sec", "seconds", "time", "at", "name"].contains(&rest))
                })
            };
            let (arrival, duration) = (column("arrival")?, column("duration"));
            let unclear = row.iter().find(|heading| {
                duration.is_none() && strsim::jaro_winkler(&shown(heading).to_lowercase(), "duration") > 0.85
            });
            Some(Self {
                separator,
                header_row,
                width: row.len(),
                arrival,
                duration,
                queue: column("queue"),
                enqueued: column("enqueued"),
                unclear: unclear.map(shown),
            })
        })
    }

    /// The separator that splits the header finest is the file's. A single column has none; it is
    /// read as if by semicolons, so that a decimal comma stays in its number.
    fn rank(&self) -> (usize, bool) {
        (self.width, self.separator == b';')
    }

    /// Without empty rows and comments. The space tells a comment from a spreadsheet's `#N/A`.
    fn rows(&self, text: &str) -> impl Iterator<Item = csv::Result<StringRecord>> {
        let is_filler = |row: &StringRecord| row.iter().all(str::is_empty) || row[0].starts_with("# ");
        records(text, self.separator).skip(self.header_row + 1).filter(move |row| !row.as_ref().is_ok_and(is_filler))
    }

    /// As the first number that shows its decimal mark has it.
    fn notation(&self, text: &str) -> Notation {
        let columns = || [self.arrival].into_iter().chain(self.duration);
        let shown = self.rows(text).flatten().find_map(|row| columns().find_map(|at| Notation::of(row.get(at)?)));
        // Spreadsheets separate by semicolons where the comma is the decimal mark.
        shown.unwrap_or(Notation::Unknown { doubts_points: self.separator == b';' && self.width > 1 })
    }

    fn message(
        &self,
        row: &StringRecord,
        notation: Notation,
        slashed: Option<&str>,
        queues: Queues,
    ) -> Result<Message> {
        if let Some(heading) = &self.unclear {
            bail!("the heading {heading:?} is unclear; name it `duration`, and give it in seconds");
        }
        ensure!(
            row.iter().skip(self.width).all(str::is_empty),
            "it has more cells than the header; is a comma a decimal mark?"
        );
        let filled = |column: Option<usize>| row.get(column?).filter(|cell| !cell.is_empty());
        if let Some(long) = [Some(self.arrival), self.duration, self.queue, self.enqueued]
            .into_iter()
            .filter_map(filled)
            .find(|cell| cell.len() > LONGEST_CELL)
        {
            bail!("the cell {:?} is {} bytes long; is a quote left open?", shown(long), long.len());
        }
        let time = |heading: &str, cell: &str| {
            let time =
                cell::seconds(cell, notation)?.map_or_else(|| date::timestamp(cell, slashed), |time| Ok(Some(time)))?;
            let time = time.with_context(|| {
                format!("the {heading} {cell:?} is neither seconds from 0 up nor a time such as 2026-03-01T09:30:00Z")
            })?;
            ensure!(time < 1e11, "the {heading} {cell:?} is too large for seconds; is it in milliseconds?");
            Ok(time)
        };
        let arrival = time("arrival", row.get(self.arrival).unwrap_or_default())?;
        let enqueued = filled(self.enqueued).map_or(Ok(arrival), |cell| time("enqueued time", cell))?;
        ensure!(enqueued <= arrival, "it is enqueued after its arrival, which is when it falls due");
        let queue = place(filled(self.queue), queues)?;
        let duration = match filled(self.duration) {
            None => queues[queue].1.context("it has no duration; add one, or set `duration` in the scaler")?,
            Some(cell) => cell::seconds(cell, notation)?
                .with_context(|| format!("the duration {cell:?} is not seconds from 0 up"))?,
        };
        ensure!(duration <= DAY, "a duration of {} is more than the limit of a day", Seconds(duration));
        Ok(Message { arrival, duration, notice: (arrival - enqueued) as f32, queue: queue as u16, group: 0 })
    }
}

fn shown(cell: &str) -> String {
    excerpt(cell, 40)
}

/// A scaler with one queue takes every message, and a message that names no queue goes to the first.
fn place(name: Option<&str>, queues: Queues) -> Result<usize> {
    let Some(name) = name.filter(|_| queues.len() > 1) else { return Ok(0) };
    let exact = queues.iter().position(|(known, _)| *known == name);
    exact.or_else(|| queues.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))).with_context(|| {
        let known: Vec<_> = queues.iter().map(|(known, _)| *known).collect();
        format!("the queue {name:?} is not one of the scaler's: {}", known.join(", "))
    })
}
