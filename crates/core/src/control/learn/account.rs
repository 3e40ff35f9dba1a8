//! One account of a queue, minute by minute: what arrived, was worked on, was completed, or came back.

use crate::control::beliefs::LEEWAY;
use crate::model::{Minute, Time};

/// A job on a removed worker is taken to end within this many jobs' lengths, as a rule.
const LONGEST_FINISH: f64 = 20.0;

/// Workers that complete less than this share of what they drop are failing.
const HARDLY_ANY: f64 = 0.125;

/// One minute. Each pair is for its start and its end.
#[derive(Clone, Copy)]
pub struct Entry {
    pub start: Time,
    pub arrived: f64,
    pub received: f64,
    pub completed: f64,
    pub waiting: [f64; 2],
    pub in_flight: [f64; 2],
    /// The part of `in_flight` that the fleet had slots for, or that completions bear out. The rest was prefetched, or waited for a retry.
    pub working: [f64; 2],
}

/// Oldest first. `slots_at` gives the slots that the fleet had at a time, if that is known. A job is said to take
/// `duration` seconds.
pub fn entries(history: &[Minute], duration: f64, slots_at: impl Fn(Time) -> Option<f64>) -> Vec<Entry> {
    let mut going_on = 0.0;
    let entry = |pair: &[Minute]| {
        let [earlier, minute] = [pair[0], pair[1]];
        let (in_flight @ [before, after], completed) = ([earlier.running?, minute.running?], minute.completed?);
        let most = |at, jobs: f64| slots_at(at).unwrap_or(f64::MAX).max(completed * duration / 60.0).max(jobs);
        let first = before.min(most(minute.start, going_on));
        // A removed worker finishes its job, so what was running and has not been completed may be running still.
        going_on = after
            .min(most(minute.start + 60.0, (first - completed) * (1.0 - 60.0 / LONGEST_FINISH / duration).max(0.0)));
        (minute.start - earlier.start == 60.0).then(|| Entry {
            start: minute.start,
            arrived: minute.arrived.unwrap_or(completed),
            received: minute.received.unwrap_or(completed + after - before),
            completed,
            waiting: [earlier, minute].map(|minute| minute.waiting.unwrap_or(0.0)),
            in_flight,
            working: [first, going_on],
        })
    };
    history.windows(2).filter_map(entry).collect()
}

pub fn total(entries: &[Entry], of: impl Fn(&Entry) -> f64) -> f64 {
    entries.iter().map(of).sum()
}

/// The messages that left flight in these minutes without being completed, if history tells.
pub fn came_back(history: &[Minute]) -> Option<f64> {
    let counts_receipts = history.iter().any(|minute| minute.received.is_some());
    counts_receipts.then(|| total(&entries(history, 0.0, |_| None), Entry::came_back))
}

impl Entry {
    /// The mean number of slots at work.
    pub fn busy(&self) -> f64 {
        (self.working[0] + self.working[1]) / 2.0
    }

    /// The jobs that were begun, less those that ended.
    pub fn begun(&self) -> f64 {
        self.working[1] - self.working[0]
    }

    /// Messages that left flight without being completed.
    pub fn came_back(&self) -> f64 {
        self.received - self.completed - (self.in_flight[1] - self.in_flight[0])
    }

    /// Messages that were taken, but neither completed nor kept at work.
    pub fn dropped(&self) -> f64 {
        self.received.min(self.received - self.completed - self.begun())
    }

    pub fn is_failing(&self) -> bool {
        self.completed < HARDLY_ANY * self.dropped()
    }

    /// Clearly more was in flight than was worked on.
    pub fn is_overfull(&self) -> bool {
        self.in_flight[1] > LEEWAY * self.working[1] + 1.0
    }

    /// So much waited that the queue cannot have run dry.
    pub fn had_backlog(&self) -> bool {
        self.waiting[0] > self.completed && self.waiting[1] > 0.0
    }
}
