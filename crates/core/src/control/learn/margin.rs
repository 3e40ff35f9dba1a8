//! How many slots to keep ready for a promise that is shorter than a boot: the recent load, plus a margin that grows
//! with its square root. The margin is the least that would have kept the promised share over the last day.

use crate::model::{HOUR, Time, whole_workers};

/// The margins that are tried, in square roots of the load.
const MARGINS: [f64; 12] = [0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0];

/// With less than this many minutes of history, the margin is the usual one.
const TOO_SHORT: usize = 120;
const USUAL_MARGIN: f64 = 1.5;

/// The load is the mean of at least and at most this many minutes, which CloudWatch shows this many late.
const LOAD_MINUTES: usize = 5;
const LONGEST_MEAN: u32 = 30;
const LAG_MINUTES: usize = 2;

/// The standard errors by which a few arrivals prove a rise.
const PROOF: f64 = 2.0;

/// This many arrivals put the error near a tenth, so no mean reaches back for more.
const AMPLE: f64 = 100.0;

/// The replay sees whole minutes and mean durations, so it may spend only this part of the lateness allowed.
const CAUTION: f64 = 0.5;

/// The seconds for which a margin stands. Choosing one replays a day.
const RECONSIDER: f64 = HOUR / 2.0;

/// Lengths of time are in seconds.
#[derive(Clone, Copy)]
pub struct Terms {
    pub share: f64,
    pub duration: f64,
    pub slots: f64,
    /// How long a message may wait.
    pub patience: f64,
    /// From a backlog forming until new workers take from it.
    pub help_after: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Margin {
    roots: f64,
    chosen: Time,
    /// The share that it would have kept, if that is less than the promise.
    pub shortfall: Option<f64>,
}

impl Margin {
    pub fn choose(counts: &[f32], terms: Terms, now: Time) -> Self {
        if counts.len() < TOO_SHORT {
            // Only the part of the wait for help that messages cannot sit out needs a margin.
            let exposed = 1.0 - terms.patience.max(0.0) / terms.help_after;
            return Self { roots: USUAL_MARGIN * exposed.sqrt(), chosen: now, shortfall: None };
        }
        let loads = loads(counts, counts.len(), terms.duration);
        let tried = MARGINS.map(|roots| (roots, late_share(counts, &loads, roots, terms)));
        let (allowed, least) = (1.0 - terms.share, tried[tried.len() - 1].1);
        // What no margin prevents is not chased.
        let goal = CAUTION * allowed + if least <= CAUTION * allowed { 0.0 } else { least };
        let (roots, late) = tried.into_iter().find(|&(_, late)| late <= goal).unwrap_or(tried[tried.len() - 1]);

        Self { roots, chosen: now, shortfall: (least > allowed).then_some(1.0 - late) }
    }

    pub fn is_current(self, now: Time) -> bool {
        now - self.chosen < RECONSIDER
    }

    pub fn slots(self, counts: &[f32], duration: f64) -> f64 {
        with_margin(loads(counts, 1, duration).first().copied().unwrap_or(0.0), self.roots)
    }
}

/// Messages a minute at the end of `counts`. Few arrivals are averaged over longer, unless the last prove a rise.
fn rate(counts: &[f32], duration: f64) -> f64 {
    let (mut arrived, mut rate, mut proven) = (0.0, 0.0, 0.0_f64);
    for (&count, minutes) in counts.iter().rev().zip(1..=LONGEST_MEAN) {
        arrived += f64::from(count);
        // Messages that came within one job's length take a slot each, and no more.
        let span = f64::from(minutes).max(duration / 60.0);
        rate = arrived / span;
        proven = proven.max((arrived - PROOF * arrived.sqrt()) / span);
        if arrived >= AMPLE && minutes as usize >= LOAD_MINUTES {
            break;
        }
    }
    rate.max(proven)
}

/// In slots, after each of the last `minutes`. A worker that has just gone is a whole boot away, so a load counts
/// for some minutes.
fn loads(counts: &[f32], minutes: usize, duration: f64) -> Vec<f64> {
    let first = counts.len().saturating_sub(minutes + LOAD_MINUTES - 1);
    let rates: Vec<_> = (first..counts.len()).map(|last| rate(&counts[..=last], duration)).collect();
    let highest = |last: usize| rates[last.saturating_sub(LOAD_MINUTES - 1)..=last].iter().copied().fold(0.0, f64::max);
    (rates.len().saturating_sub(minutes)..rates.len()).map(|last| highest(last) * duration / 60.0).collect()
}

/// In slots, and never less than one: the first message cannot wait for a boot.
fn with_margin(load: f64, roots: f64) -> f64 {
    (load + roots * load.sqrt()).max(1.0)
}

/// Replays the minutes as a fluid, with the reserve that each would have had. Help ends any backlog that lasts.
fn late_share(counts: &[f32], loads: &[f64], roots: f64, terms: Terms) -> f64 {
    let help_minutes = (terms.help_after / 60.0).ceil() as usize;
    let (mut backlog, mut backlog_minutes, mut all) = (0.0, 0, 0.0);
    let mut late = vec![0.0; counts.len().div_ceil(60)];
    for (minute, &arrived) in counts.iter().enumerate().skip(help_minutes + LAG_MINUTES + LOAD_MINUTES) {
        let workers = whole_workers(with_margin(loads[minute - help_minutes - LAG_MINUTES], roots) / terms.slots);
        let per_second = f64::from(workers) * terms.slots / terms.duration;
        let arrived = f64::from(arrived);
        backlog = (backlog + arrived - 60.0 * per_second).max(0.0);
        late[minute / 60] += (backlog - per_second * terms.patience.max(0.0)).clamp(0.0, arrived);
        all += arrived;
        backlog_minutes = if backlog > 0.0 { backlog_minutes + 1 } else { 0 };
        if backlog_minutes >= help_minutes {
            backlog = 0.0;
        }
    }
    // One bad hour in a day is a freak, for which a margin would be paid all day.
    let worst = late.iter().copied().fold(0.0, f64::max);
    if all > 0.0 { (late.iter().sum::<f64>() - worst) / all } else { 0.0 }
}
