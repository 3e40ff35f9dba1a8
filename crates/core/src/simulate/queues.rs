//! First-in, first-out queues, with the records that a broker or AWS would keep of them.

use std::collections::{BTreeMap, VecDeque};

use super::conditions::{Conditions, within};
use super::dice::{Draws, Throw};
use super::trace::Message;
use crate::model::Minute;

/// SQS leaves a message out of its age once it has been received this many times.
const RECEIPTS_IN_AGE: u8 = 3;

/// Finished jobs that a broker keeps the times of.
const TIMED: usize = 50;

/// Noisy counts change this often, in seconds, and start from one of the last so many true ones.
pub const BEAT: f64 = 10.0;
const STALE_BEATS: usize = 7;

/// Messages are places in the trace.
#[derive(Default)]
pub struct ModelQueue {
    place: usize,
    /// Waiting, with nothing before them in their FIFO groups.
    pub takeable: VecDeque<usize>,
    /// For each FIFO group that has a message takeable or in flight: those that wait behind it.
    locked: BTreeMap<u16, VecDeque<usize>>,
    /// Sent, and yet to arrive.
    pub delayed: u64,
    /// Running, prefetched, or done and not yet deleted.
    pub held: u64,
    /// Failed, and waiting to be handed out again.
    pub parked: u64,
    /// Their workers are gone, and the queue does not know yet.
    pub orphaned: u64,
    /// Counted when they are sent.
    pub arrived: u64,
    pub received: u64,
    pub completed: u64,
    pub failed: u64,
    /// The newest last.
    pub durations: VecDeque<f64>,
    pub minutes: Vec<Minute>,
    /// Of the oldest message in each of `minutes`.
    pub ages: Vec<f64>,
    /// Arrived, received and completed at the end of the last minute.
    counted: [u64; 3],
    /// Waiting and in flight, the newest first.
    recent_counts: VecDeque<(u64, u64)>,
    /// In order of arrival. Only the front is kept up to date.
    unfinished: VecDeque<usize>,
}

impl ModelQueue {
    pub fn new(place: usize) -> Self {
        Self { place, ..Self::default() }
    }

    pub fn waiting(&self) -> u64 {
        (self.takeable.len() + self.locked.values().map(VecDeque::len).sum::<usize>()) as u64
    }

    pub fn in_flight(&self) -> u64 {
        self.held + self.parked + self.orphaned
    }

    /// A message is sent.
    pub fn accept(&mut self) {
        (self.arrived, self.delayed) = (self.arrived + 1, self.delayed + 1);
    }

    pub fn arrive(&mut self, message: usize, group: u16) {
        self.delayed -= 1;
        self.unfinished.push_back(message);
        if let Some(behind) = self.locked.get_mut(&group) {
            return behind.push_back(message);
        }
        self.takeable.push_back(message);
        if group != 0 {
            self.locked.insert(group, VecDeque::new());
        }
    }

    pub fn receive(&mut self) -> Option<usize> {
        let message = self.takeable.pop_front()?;
        (self.held, self.received) = (self.held + 1, self.received + 1);
        Some(message)
    }

    pub fn complete(&mut self, seconds: f64) {
        (self.held, self.completed) = (self.held - 1, self.completed + 1);
        self.durations.push_back(seconds);
        self.durations.drain(..self.durations.len().saturating_sub(TIMED));
    }

    /// The group's next message takes its place in line, by its age.
    pub fn unlock(&mut self, group: u16) {
        if let Some(next) = self.locked.get_mut(&group).and_then(VecDeque::pop_front) {
            self.takeable.insert(self.takeable.partition_point(|&other| other < next), next);
        } else {
            self.locked.remove(&group);
        }
    }

    /// Returns all that waited.
    pub fn purge(&mut self, messages: &[Message]) -> Vec<usize> {
        let mut purged: Vec<_> = self.locked.values_mut().flat_map(std::mem::take).collect();
        for message in std::mem::take(&mut self.takeable) {
            self.unlock(messages[message].group);
            purged.push(message);
        }
        purged
    }

    pub fn note_counts(&mut self) {
        self.recent_counts.push_front((self.waiting(), self.in_flight()));
        self.recent_counts.truncate(STALE_BEATS);
    }

    /// Waiting and in flight, as the queue reports them.
    pub fn approximate(&self, now: f64, conditions: &Conditions) -> (u64, u64) {
        if !conditions.mishaps.is_noisy || self.recent_counts.is_empty() {
            return (self.waiting(), self.in_flight());
        }
        let mut luck = conditions.dice.throw(Throw::Count { queue: self.place, beat: (now / BEAT) as u64 });
        let (waiting, in_flight) = self.recent_counts[luck.usize(..self.recent_counts.len())];
        let waiting = if luck.chance(1.0 / 30.0) { 0 } else { waiting };
        let mut blur = |count| (count as f64 * luck.lognormal(0.15)).round() as u64;
        (blur(waiting), blur(in_flight))
    }

    /// `receipts` has, for each message, how often it was received; or far more, once it has left the queue.
    pub fn close_minute(&mut self, now: f64, messages: &[Message], receipts: &[u8], conditions: &Conditions) {
        let totals = [self.arrived, self.received, self.completed];
        let [arrived, received, completed] = [0, 1, 2].map(|index| Some((totals[index] - self.counted[index]) as f64));
        self.counted = totals;
        while self.unfinished.pop_front_if(|&mut message| receipts[message] >= RECEIPTS_IN_AGE).is_some() {}
        if within(conditions.mishaps.no_metrics, now) {
            return;
        }
        let (waiting, in_flight) = self.approximate(now, conditions);
        let (waiting, running) = (Some(waiting as f64), Some(in_flight as f64));
        self.minutes.push(Minute { start: now - 60.0, arrived, received, completed, waiting, running });
        self.ages.push(self.unfinished.front().map_or(0.0, |&message| now - messages[message].arrival));
    }
}
