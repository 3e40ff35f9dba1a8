//! How long one message takes: slots at work over completions (Little's law), or as the workers time it.

use super::account::{self, Entry};
use super::evidence::{self, AMPLE, FEW, LASTING, SURE, Tally};
use crate::model::{Basis, Belief, Code, DurationFrom, Minute, QueueGroup, Reason, Seconds, Timing};

/// A measurement this many times above or below the first guess is taken for a fault.
const WILD: f64 = 20.0;

/// Evidence other than the minutes.
#[derive(Default)]
pub struct Timed<'a> {
    /// Oldest first.
    pub by_workers: &'a [Timing],
    pub by_queue: Vec<Timing>,
    /// Completions may include other queues', which makes ours look faster than they are.
    pub is_shared: bool,
}

/// What the evidence says, weighed against what was known. A pinned duration is measured too, to show a bottleneck.
pub fn measure(group: &QueueGroup, known: Option<f64>, timed: &Timed, entries: &[Entry]) -> Belief {
    let prior = known.unwrap_or(group.guess);
    let counted = counted(entries, prior, evidence::spread(group, prior));
    let (basis, evidence) = match (&group.duration_from, counted, from_timings(timed.by_queue.iter())) {
        (DurationFrom::Metric(_), ..) => (Basis::Workers, from_timings(timed.by_workers.iter().rev())),
        (_, counted, timed) if counted.weight >= timed.weight.min(FEW) => (Basis::Queue, counted),
        (.., timed) => (Basis::Queue, timed),
    };
    if evidence.weight <= 0.0 || evidence.count <= 0.0 {
        return Belief { seconds: prior, messages: 0.0, basis: known.map_or(Basis::Guess, |_| Basis::Remembered) };
    }
    let measured = (1.0 / evidence.rate()).max(if timed.is_shared { group.guess } else { 0.0 });
    let plausible = measured.clamp(group.guess / WILD, group.guess * WILD);
    // Too long a duration costs money; too short a one breaks the promise.
    let caution = if plausible < prior && basis == Basis::Queue { evidence.weight / AMPLE } else { 1.0 };
    let trust = (evidence.weight / FEW).min(caution).min(1.0);
    Belief {
        seconds: trust * plausible + (1.0 - trust) * prior,
        messages: evidence.weight.round(),
        basis: if plausible == measured { basis } else { Basis::Wild },
    }
}

/// What would have been believed at the end of `history`, with nothing else to go by.
pub fn replayed(group: &QueueGroup, history: &[Minute]) -> Belief {
    match group.duration_from {
        DurationFrom::Config => pinned(group),
        _ => measure(group, None, &Timed::default(), &account::entries(history, None)),
    }
}

pub fn pinned(group: &QueueGroup) -> Belief {
    Belief { seconds: group.guess, messages: 0.0, basis: Basis::Pinned }
}

/// Whether a minute shows what workers can do. In one that took no new work, only stragglers are left; in one in
/// which the number at work jumped, its mean is unknown; and in one in which most came back, little was real work.
fn is_telling(entry: &Entry) -> bool {
    let is_fed = entry.is_full() || entry.received > entry.completed / 2.0;
    let has_jumped = (entry.working[1] - entry.working[0]).abs() > SURE * (entry.busy() + 1.0).sqrt();
    let is_sound = (entry.is_full() && entry.completed > 0.0) || entry.came_back() <= entry.received / 2.0;
    is_fed && !has_jumped && is_sound
}

/// Completions, over seconds of a slot's time.
///
/// While work waits, every slot is at work. At other times some of what is in flight may be parked, so such minutes
/// show that jobs are slower than was thought only if the account has no sign of that.
fn counted(entries: &[Entry], prior: f64, spread: f64) -> Tally {
    // Jobs that start together end together, so a window must outlast three of them.
    let settled = (3.0 * prior / 60.0).ceil() as usize;
    // A stop is no measure of pace, and nor is the minute in which it began.
    let runs = entries.chunk_by(|newer, _| newer.completed == 0.0).enumerate();
    let is_going = |(age, run): &(usize, &[Entry])| run.len() <= if *age == 0 { 1 } else { 1 + settled.max(LASTING) };
    let minutes = runs.filter(is_going).flat_map(|(_, run)| run).filter(|entry| is_telling(entry));
    let tally = |entry: &Entry| Tally {
        count: entry.done(),
        exposure: 60.0 * entry.busy(),
        // Running jobs are sampled once a minute, which misses most short ones.
        weight: (entry.completed / spread).min(if entry.is_full() { f64::MAX } else { entry.busy() }),
    };
    let all = evidence::pool(minutes.clone().map(tally), settled);
    let is_clean = !entries.iter().any(Entry::is_overfull) && account::total(entries, Entry::came_back) < 1.0;
    if is_clean || all.rate() >= 1.0 / prior {
        return all;
    }
    let full = evidence::pool(minutes.filter(|entry| entry.is_full()).map(tally), settled);
    if full.rate() < all.rate() { all } else { full }
}

fn from_timings<'a>(newest_first: impl Iterator<Item = &'a Timing>) -> Tally {
    let mut tally = Tally::default();
    for timing in newest_first {
        if tally.count < AMPLE {
            let count = tally.count + timing.messages;
            tally = Tally { count, exposure: tally.exposure + timing.total_seconds, weight: count };
        }
    }
    tally
}

pub fn explain(belief: Belief) -> Reason {
    let (duration, messages) = (Seconds(belief.seconds), belief.messages);
    let grounds = match belief.basis {
        Basis::Pinned => "as pinned in the configuration".to_owned(),
        Basis::Guess => "as configured: no completed messages are known".to_owned(),
        Basis::Remembered => "as learned earlier".to_owned(),
        Basis::Queue => format!("learned from {messages} messages through the queue"),
        Basis::Workers => format!("from {messages} messages timed by the workers"),
        Basis::Wild => {
            return Code::WildDuration.because(format!(
                "{messages} messages imply a duration over {WILD} times off `duration`, so it is limited to \
                 {duration}; correct `duration`, or pin it."
            ));
        }
    };
    Code::Duration.because(format!("One message takes {duration}, {grounds}."))
}
