//! One account of a queue, minute by minute: what arrived, was worked on, completed, or came back.
//!
//! Not all that is in flight is work. No more runs than the fleet has slots; the rest is prefetched, or parked.

use super::evidence::{WINDOW, chance};
use super::history::{self, is_fresh};
use super::sizes::Sizes;
use crate::control::beliefs::LEEWAY;
use crate::model::{Minute, Time};

/// Messages for each slot. SQS hands out ten at a time at most.
pub const PREFETCH: f64 = 10.0;

/// The fleet's slots in the past.
#[derive(Clone, Copy)]
pub struct Capacity<'a> {
    pub sizes: &'a Sizes,
    /// Of one worker.
    pub slots: f64,
    pub startup: f64,
    /// Other queues use the same slots.
    pub is_shared: bool,
    /// A minute's counts were taken this many seconds after its end.
    pub delay: f64,
}

/// One minute. Each pair is for its start and its end.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub start: Time,
    pub arrived: f64,
    pub received: f64,
    pub completed: f64,
    pub waiting: [f64; 2],
    pub in_flight: [f64; 2],
    /// The part of `in_flight` that the fleet had slots for.
    pub working: [f64; 2],
    /// The slots that had had time to start, where the fleet's past is known and no other queue shares them.
    pub ready: Option<f64>,
    /// Many of those took nothing.
    pub has_idle: bool,
}

/// Newest first.
pub fn entries(history: &[Minute], capacity: Option<Capacity>) -> Vec<Entry> {
    let mut held = 0.0;
    let entry = |pair: &[Minute]| {
        let [earlier, minute] = [pair[0], pair[1]];
        let (in_flight, completed) = ([earlier.running?, minute.running?], minute.completed?);
        let before = Use::of(in_flight[0], held, minute.start, capacity);
        let after = Use::of(in_flight[1], before.working, minute.start + 60.0, capacity);
        held = before.working;
        (minute.start - earlier.start == 60.0).then(|| Entry {
            start: minute.start,
            arrived: minute.arrived.unwrap_or(completed),
            received: minute.received.unwrap_or((completed + in_flight[1] - in_flight[0]).max(0.0)),
            completed,
            waiting: [earlier, minute].map(|minute| minute.waiting.unwrap_or(0.0)),
            in_flight,
            working: [before.working, after.working],
            ready: before.ready.zip(after.ready).map(|(before, after)| (before + after) / 2.0),
            has_idle: before.has_idle || after.has_idle,
        })
    };
    let mut entries: Vec<_> = history.windows(2).filter_map(entry).collect();
    entries.reverse();
    entries
}

/// Several queues' accounts as one, with all work counted in messages of one duration.
pub struct WholeFleet {
    pub entries: Vec<Entry>,
    pub duration: f64,
}

impl WholeFleet {
    /// `durations` are of the queues in `histories`.
    pub fn of(histories: &[Vec<Minute>], durations: &[f64], capacity: Capacity) -> Self {
        let duration = durations.iter().copied().fold(0.0, f64::max);
        let weighed = |(history, own): (&Vec<Minute>, &f64)| -> Vec<_> {
            let weigh = |&minute: &Minute| {
                let [arrived, received, completed, waiting] =
                    [minute.arrived, minute.received, minute.completed, minute.waiting]
                        .map(|it| Some(it? * own / duration));
                Minute { arrived, received, completed, waiting, ..minute }
            };
            history.iter().map(weigh).collect()
        };
        let weighed: Vec<_> = histories.iter().zip(durations).map(weighed).collect();
        let sum = history::sum(&weighed.iter().map(Vec::as_slice).collect::<Vec<_>>());
        Self { entries: entries(&sum, Some(Capacity { is_shared: false, ..capacity })), duration }
    }
}

/// How the fleet's slots were used at one moment.
struct Use {
    working: f64,
    ready: Option<f64>,
    has_idle: bool,
}

impl Use {
    /// `held` is what was being worked on a minute before.
    fn of(in_flight: f64, held: f64, at: Time, capacity: Option<Capacity>) -> Self {
        let at = at + capacity.map_or(0.0, |fleet| fleet.delay);
        let known =
            capacity.and_then(|fleet| Some((fleet, fleet.sizes.able(at, fleet.startup)?, fleet.sizes.most(at)?)));
        let Some((fleet, able, most)) = known else { return Self { working: in_flight, ready: None, has_idle: false } };
        let [ready, most] = [able, most].map(|workers| f64::from(workers) * fleet.slots);
        // What fits the fleet, or was running before, may all be running: workers come early, and leave late.
        let working = if in_flight <= most.max(held) { in_flight } else { in_flight.min(ready) };
        Self {
            working,
            ready: (!fleet.is_shared).then_some(ready),
            has_idle: !fleet.is_shared && in_flight < ready / LEEWAY,
        }
    }
}

/// The minutes, if they lead up to the present.
pub fn current(entries: &[Entry], now: Time) -> &[Entry] {
    if entries.first().is_some_and(|newest| is_fresh(newest.start, now)) { entries } else { &[] }
}

pub fn total(entries: &[Entry], of: impl Fn(&Entry) -> f64) -> f64 {
    entries.iter().map(of).sum()
}

impl Entry {
    /// The mean number of slots at work.
    pub fn busy(&self) -> f64 {
        (self.working[0] + self.working[1]) / 2.0
    }

    /// The messages' worth of work that was done. What has been begun is taken to be half done.
    pub fn done(&self) -> f64 {
        self.completed + (self.working[1] - self.working[0]) / 2.0
    }

    /// Messages that left flight without being completed.
    pub fn came_back(&self) -> f64 {
        self.received - self.completed - (self.in_flight[1] - self.in_flight[0])
    }

    /// Messages that were taken, but neither completed nor kept at work.
    pub fn dropped(&self) -> f64 {
        self.received - self.completed - (self.working[1] - self.working[0])
    }

    /// Its two samples stand for the whole minute: every slot had work, or the jobs outlast it.
    pub fn is_pressed(&self) -> bool {
        self.is_full() || self.working[0].min(self.working[1]) > self.completed
    }

    pub fn is_overfull(&self) -> bool {
        self.working != self.in_flight
    }

    /// Every slot had work all through it. A few waiting at both ends would not do: the queue may have run dry in between.
    pub fn is_full(&self) -> bool {
        self.waiting[0] > self.completed / 2.0 && self.waiting[1] > 0.0 && !self.has_idle
    }
}

/// How messages have lately passed through a queue.
pub struct Passage {
    /// The most that one can have stood in line, in seconds.
    pub longest_wait: f64,
    pub has_failures: bool,
}

/// Over the last `span` seconds of history. A message is still in line until as many have been taken as were waiting.
pub fn passage(history: &[Minute], now: Time, span: f64) -> Option<Passage> {
    let entries = entries(history, None);
    let entries = current(&entries, now);
    let lately = &entries[..entries.len().min((span / 60.0).ceil() as usize)];
    let minutes_in_line = |end: usize| {
        let mut taken = 0.0;
        let is_still_in_line = |entry: &&Entry| {
            taken += entry.received;
            entry.waiting[0] > taken
        };
        1 + entries[end..].iter().take_while(is_still_in_line).count()
    };
    let is_known = history.iter().any(|minute| minute.received.is_some() && minute.waiting.is_some());
    let longest = (0..lately.len()).map(minutes_in_line).max().filter(|_| is_known)?;
    Some(Passage { longest_wait: 60.0 * longest as f64, has_failures: total(lately, Entry::came_back) >= 1.0 })
}

/// Of the messages in flight, those that no worker has.
///
/// More in flight than there are slots may be prefetched. But that would keep every slot busy, so where the slots were
/// seen to complete much less than they could, all but the work that they did was parked. What fits the slots may be
/// stragglers, so no more of that is parked than has lately been seen to come back.
pub fn parked(entries: &[Entry], duration: f64, slowest: f64) -> f64 {
    let overfull = &entries[..entries.iter().take_while(|entry| entry.is_overfull()).count()];
    let lately = &entries[..entries.len().min(3 * WINDOW)];
    let minutes = (slowest / 60.0).ceil().max(2.0);
    let idle = |entries: &[Entry]| {
        entries.windows(minutes as usize).find_map(|window| {
            let (could, did) = (60.0 * total(window, Entry::busy) / duration, total(window, |entry| entry.completed));
            let is_idle = !window.iter().any(Entry::is_full) && did < (could / LEEWAY).min(could - chance(could));
            is_idle.then(|| window[0].in_flight[1] - did * duration / 60.0 / minutes)
        })
    };
    // One may be an error of the gauges.
    let came_back = Some(total(lately, Entry::came_back)).filter(|&messages| messages >= 2.0);
    idle(overfull).or_else(|| Some(came_back?.min(idle(lately)?))).unwrap_or(0.0)
}

/// The seconds from being taken to being completed, by Little's law. Nothing where all that was in flight was running.
pub fn in_flight_for(entries: &[Entry]) -> f64 {
    let lately = &entries[..entries.iter().take(2 * WINDOW).take_while(|entry| entry.completed > 0.0).count()];
    let seconds = 60.0 * total(lately, |entry| entry.in_flight[1]) / total(lately, |entry| entry.completed).max(1.0);
    if lately.iter().any(Entry::is_overfull) { seconds } else { 0.0 }
}
