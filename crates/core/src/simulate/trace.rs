//! Messages to simulate: from a CSV file, or a burst.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::cell;
use super::sheet::{self, LONGEST_SPAN, Sheet, Style, shown};
use crate::model::{DAY, Seconds, Time, minute_of};

pub const MOST_MESSAGES: usize = 10_000_000;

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

#[derive(Debug)]
pub struct Trace {
    /// In order of arrival.
    pub messages: Vec<Message>,
    /// The date at which the run starts, if the trace has dates.
    pub origin: Option<Time>,
}

impl Trace {
    /// In seconds, and above 0.
    pub fn mean_duration(&self) -> f64 {
        (self.messages.iter().map(|message| message.duration).sum::<f64>() / self.messages.len() as f64).max(0.001)
    }

    pub fn last_arrival(&self) -> f64 {
        self.messages.last().map_or(0.0, |message| message.arrival)
    }
}

/// The scaler's queues, each with its name and its usual duration.
pub type Queues<'a> = &'a [(&'a str, Option<f64>)];

/// All at once, just after a tick: the worst moment.
pub fn burst(count: usize, duration: f64) -> Result<Vec<Message>> {
    ensure!((1..=MOST_MESSAGES).contains(&count), "a burst has 1 to {MOST_MESSAGES} messages");
    Ok(vec![Message { arrival: 1.0, duration, ..Message::default() }; count])
}

pub fn read(path: &str, queues: Queues) -> Result<Trace> {
    parse(&sheet::read(path)?, queues).with_context(|| path.to_owned())
}

pub fn parse(text: &str, queues: Queues) -> Result<Trace> {
    let sheet = Sheet::find(text, &["arrival"])
        .context("no header names an `arrival` column; start the file with the line `arrival,duration`")?;
    let durations = sheet.column("duration");
    let columns = [Some(sheet.times), durations, sheet.column("queue"), sheet.column("enqueued")];
    let style = sheet.style(durations);
    // A heading that starts like `duration`, but is in no known unit.
    let is_unclear =
        |heading: &String| durations.is_none() && strsim::jaro_winkler(&heading.to_lowercase(), "duration") > 0.85;
    let unclear = sheet.header.iter().map(shown).find(is_unclear);
    let read = |row: &_| match &unclear {
        Some(heading) => bail!("the heading {heading:?} is unclear; name it `duration`, and give it in seconds"),
        None => message(sheet.cells(row, columns)?, style, queues),
    };
    let mut messages = sheet.entries(("arrival", "messages"), MOST_MESSAGES, read, |message| message.arrival)?;
    let first = messages[0].arrival;

    // So large a time is a date. The run then starts on the minute before the first arrival.
    let origin = (first > LONGEST_SPAN).then(|| minute_of(first));
    for message in &mut messages {
        message.arrival -= origin.unwrap_or(0.0);
    }
    let span = messages[messages.len() - 1].arrival;
    ensure!(
        span <= LONGEST_SPAN,
        "it spans {:.0} days, more than the limit of 92; are all arrivals in seconds?",
        span / DAY
    );
    Ok(Trace { messages, origin })
}

fn message([arrival, duration, queue, enqueued]: [Option<&str>; 4], style: Style, queues: Queues) -> Result<Message> {
    let arrival = style.time("arrival", arrival.unwrap_or_default())?;
    let enqueued = enqueued.map_or(Ok(arrival), |cell| style.time("enqueued time", cell))?;
    ensure!(enqueued <= arrival, "it is enqueued after its arrival, which is when it falls due");
    let queue = place(queue, queues)?;
    let duration = match duration {
        None => queues[queue].1.context("it has no duration; add one, or set `duration` in the scaler")?,
        Some(cell) => cell::seconds(cell, style.notation)?
            .with_context(|| format!("the duration {cell:?} is not seconds from 0 up"))?,
    };
    ensure!(duration <= DAY, "a duration of {} is more than the limit of a day", Seconds(duration));
    Ok(Message { arrival, duration, notice: (arrival - enqueued) as f32, queue: queue as u16, group: 0 })
}

/// A scaler with one queue takes every message, and a message that names no queue goes to the first.
fn place(name: Option<&str>, queues: Queues) -> Result<usize> {
    let Some(name) = name.filter(|_| queues.len() > 1) else { return Ok(0) };
    let exact = queues.iter().position(|(known, _)| *known == name);
    exact.or_else(|| queues.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))).with_context(|| {
        format!("the queue {name:?} is not one of the scaler's: {}", queues.iter().map(|(known, _)| known).join(", "))
    })
}
