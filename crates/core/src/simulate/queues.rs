//! First-in, first-out queues, with the records that a broker or AWS would keep of them.

use std::collections::VecDeque;

use super::trace::Message;
use crate::model::Minute;

/// SQS leaves a message out of its age once it has been received this many times.
const RECEIPTS_IN_AGE: u8 = 3;

/// Finished jobs that a broker keeps the times of.
const TIMED: usize = 50;

/// Messages are places in the trace.
#[derive(Default)]
pub struct ModelQueue {
    pub waiting: VecDeque<usize>,
    /// Running, or prefetched.
    pub held: u64,
    /// Failed, and waiting to be handed out again.
    pub parked: u64,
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
    /// In order of arrival. Only the front is kept up to date.
    unfinished: VecDeque<usize>,
}

impl ModelQueue {
    pub fn arrive(&mut self, message: usize) {
        self.waiting.push_back(message);
        self.unfinished.push_back(message);
        self.arrived += 1;
    }

    pub fn complete(&mut self, seconds: f64) {
        self.completed += 1;
        self.durations.push_back(seconds);
        self.durations.drain(..self.durations.len().saturating_sub(TIMED));
    }

    /// `receipts` has, for each message, how often it was received; or the most that fits, once it is finished.
    pub fn close_minute(&mut self, now: f64, messages: &[Message], receipts: &[u8]) {
        let totals = [self.arrived, self.received, self.completed];
        let [arrived, received, completed] = [0, 1, 2].map(|index| Some((totals[index] - self.counted[index]) as f64));
        let (waiting, running) = (Some(self.waiting.len() as f64), Some((self.held + self.parked) as f64));
        self.minutes.push(Minute { start: now - 60.0, arrived, received, completed, waiting, running });
        self.counted = totals;
        while self.unfinished.pop_front_if(|&mut message| receipts[message] >= RECEIPTS_IN_AGE).is_some() {}
        self.ages.push(self.unfinished.front().map_or(0.0, |&message| now - messages[message].arrival));
    }
}
