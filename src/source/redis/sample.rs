//! One queue's share of a collection that holds the jobs of all queues.

use serde::Deserialize;

/// Jobs read from one collection. Counts are exact up to this size, and estimated beyond it.
pub const SIZE: u64 = 1000;

pub const UNSEEN: &str = "more jobs of other queues are due than can be read, and this queue's may be among the rest";

#[derive(Debug, Clone, Copy, Default)]
pub struct Share {
    pub total: u64,
    pub read: u64,
    pub ours: u64,
}

impl Share {
    pub fn of(total: u64, jobs: &[Vec<u8>], queue: &str) -> Self {
        Self { total, read: jobs.len() as u64, ours: in_queue(jobs, queue) }
    }

    pub fn estimate(self) -> u64 {
        if self.read >= self.total { self.ours } else { (self.ours * self.total).div_ceil(self.read.max(1)) }
    }

    /// True if an estimate of none could be wrong.
    pub fn may_hide_some(self) -> bool {
        self.ours == 0 && self.total > SIZE
    }
}

/// How many of these JSON objects name `queue` as theirs.
pub fn in_queue<'a>(jobs: impl IntoIterator<Item = &'a Vec<u8>>, queue: &str) -> u64 {
    #[derive(Deserialize)]
    struct Job {
        queue: String,
    }
    jobs.into_iter().filter(|job| serde_json::from_slice::<Job>(job).is_ok_and(|job| job.queue == queue)).count() as u64
}
