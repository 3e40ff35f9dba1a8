//! How many workers the first fleet can have, where it is on Spot: from a CSV file, or drawn from a seed.

use anyhow::{Context, Result, ensure};

use super::cell;
use super::dice::{Dice, Draws, Throw};
use super::sheet::{self, LONGEST_SPAN, Sheet, Style};
use super::trace::Trace;
use crate::model::HOUR;

const MOST_ROWS: usize = 1_000_000;

/// The mean length of a drawn shortage, in seconds, and the shares that one may leave.
const SHORTAGE: f64 = HOUR;
const LEFT: [f64; 4] = [0.0, 0.0, 0.25, 0.5];

#[derive(Clone, Copy, PartialEq)]
pub enum Available {
    Workers(u32),
    /// Of the most workers that the run needs. All of them means no limit.
    Share(f64),
}

/// What is available from each time on, in order. Times are in seconds from the start of the run.
#[derive(PartialEq)]
pub struct Supply(Vec<(f64, Available)>);

impl Supply {
    pub fn read(path: &str, trace: &Trace) -> Result<Self> {
        Self::parse(&sheet::read(path)?, trace).with_context(|| path.to_owned())
    }

    pub fn parse(text: &str, trace: &Trace) -> Result<Self> {
        const START: &str = "start the file with the line `time,workers` or `time,share`";
        let sheet = Sheet::find(text, &["time", "timestamp", "seconds", "date"]);
        let sheet = sheet.with_context(|| format!("no header names a `time` column; {START}"))?;
        let (workers, share) = (sheet.column("worker"), sheet.column("share"));
        let amounts = workers.xor(share).with_context(|| format!("it needs either `workers` or `share`; {START}"))?;
        let style = sheet.style(Some(amounts));
        let step = |row: &_| {
            let [time, amount] = sheet.cells(row, [Some(sheet.times), Some(amounts)])?.map(Option::unwrap_or_default);
            let read = if share.is_some() { share_in } else { workers_in };
            Ok((style.time("time", time)?, read(amount, style)?))
        };
        let mut steps = sheet.entries(("time", "rows"), MOST_ROWS, step, |step| step.0)?;
        let (first, last) = (steps[0].0, steps[steps.len() - 1].0);
        let origin = if first > LONGEST_SPAN { trace.origin.unwrap_or(first) } else { 0.0 };
        ensure!(
            origin <= last && first - origin <= trace.last_arrival().max(HOUR),
            "none of its times is within the run; give the messages' dates, or seconds from 0"
        );
        for step in &mut steps {
            step.0 -= origin;
        }
        Ok(Self(steps))
    }

    /// Shortages come at random, and take up this `short` share of the time in the long run.
    pub fn draw(seed: u64, short: f64) -> Self {
        let (mut luck, mut steps, mut at) = (Dice(seed).throw(Throw::Spot), Vec::new(), 0.0);
        let mut is_short = luck.chance(short);
        while at < LONGEST_SPAN {
            steps.push((at, Available::Share(if is_short { luck.one_of(&LEFT) } else { 1.0 })));
            at += SHORTAGE * luck.exponential() * if is_short { 1.0 } else { (1.0 - short) / short };
            is_short = !is_short;
        }
        Self(steps)
    }

    /// The seconds before `end` in which there is a limit.
    pub fn short_until(&self, end: f64) -> f64 {
        let ends = self.0.iter().skip(1).map(|step| step.0).chain([end]);
        let limited = self.0.iter().zip(ends).filter(|((_, available), _)| *available != Available::Share(1.0));
        limited.fold(0.0, |sum, ((from, _), to)| sum + (to.min(end) - from.max(0.0)).max(0.0))
    }

    /// For a run that needs `most` workers at its peak.
    pub fn limits(&self, most: u32) -> Vec<(f64, u32)> {
        let workers = |available| match available {
            Available::Workers(workers) => workers,
            Available::Share(1.0) => u32::MAX,
            Available::Share(share) => (share * f64::from(most)).round() as u32,
        };
        let mut limits: Vec<_> = self.0.iter().map(|&(at, available)| (at.max(0.0), workers(available))).collect();
        limits.dedup_by_key(|limit| limit.1);
        limits
    }
}

fn number(cell: &str, style: Style) -> Result<Option<f64>> {
    let has_unit = cell.contains(|c: char| c.is_alphabetic() || c == ':');
    if has_unit { Ok(None) } else { cell::seconds(cell, style.notation) }
}

fn workers_in(cell: &str, style: Style) -> Result<Available> {
    let workers = number(cell, style)?.filter(|workers| workers.fract() == 0.0);
    Ok(Available::Workers(workers.with_context(|| format!("{cell:?} is not a whole number of workers"))? as u32))
}

fn share_in(cell: &str, style: Style) -> Result<Available> {
    let (digits, whole) = cell.strip_suffix('%').map_or((cell, 1.0), |digits| (digits, 100.0));
    let share = number(digits, style)?.map(|number| number / whole).filter(|&share| share <= 1.0);
    Ok(Available::Share(share.with_context(|| format!("the share {cell:?} is not from 0 to 1, or from 0% to 100%"))?))
}
