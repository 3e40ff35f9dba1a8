//! The keys that hold the jobs of all queues, sorted by queue.

use std::collections::HashMap;

use serde::Deserialize;

use crate::model::{Count, Counts, Due, Reading, Time, Totals, Worker};

const UNSEEN: &str = "more jobs are due or held than can be read, so some of this queue's may be uncounted";

#[derive(Default)]
pub struct Census {
    pub queues: HashMap<String, QueueShare>,
    /// Which of due, running and later jobs were not all read.
    pub is_cut: [bool; 3],
    /// Every attempt, and those that failed, of all queues together.
    pub processed: Option<(u64, u64)>,
    /// How many queues the framework has known.
    pub known_queues: u64,
    pub workers: Vec<Worker>,
}

/// One queue's jobs in the shared keys.
#[derive(Clone, Default)]
pub struct QueueShare {
    /// Scheduled, and already due: with no worker up, nothing moves them to their queue.
    pub overdue: u64,
    pub overdue_since: Option<Time>,
    pub later: u64,
    /// Those of the later ones that have failed before.
    pub retrying: u64,
    pub due: Due,
    pub running: u64,
    /// When each dead worker that holds a job was taken for dead.
    pub orphaned: Vec<Time>,
    /// When each running job was taken, where that is all that can be known of its worker.
    pub taken: Vec<Time>,
}

impl QueueShare {
    /// `stands_for` is more than 1 where only a sample is read. It serves to get ahead, never to count.
    pub fn add_scheduled(&mut self, now: Time, at: Time, stands_for: f64) {
        if at <= now {
            self.overdue += 1;
            self.overdue_since = Some(self.overdue_since.map_or(at, |since| since.min(at)));
        } else {
            self.later += 1;
            self.due.add(now, at, stands_for);
        }
    }
}

impl Census {
    /// The portion of the queue that a job's JSON names.
    pub fn portion_of(&mut self, job: &[u8]) -> Option<&mut QueueShare> {
        #[derive(Deserialize)]
        struct Named {
            queue: String,
        }
        Some(self.queues.entry(serde_json::from_slice::<Named>(job).ok()?.queue).or_default())
    }

    pub fn share_of(&self, queue: &str) -> QueueShare {
        self.queues.get(queue).cloned().unwrap_or_default()
    }

    /// The reading of a queue that has `listed` jobs in its own list.
    pub fn reading(&self, share: QueueShare, listed: u64) -> Reading {
        let [waiting_is_cut, running_is_cut, delayed_is_cut] = self.is_cut;
        let others = self.queues.values().map(|portion| portion.running).sum::<u64>() - share.running;
        Reading {
            doubt: self.is_cut.contains(&true).then_some(UNSEEN),
            due: share.due,
            retrying: share.retrying,
            totals: self.processed.map(|(attempts, failed)| Totals {
                failed: Some(failed),
                completed: attempts.checked_sub(failed),
                shared_with: (others > 0 || self.known_queues > 1).then_some(others),
                ..Totals::default()
            }),
            workers: self.workers.clone(),
            ..Reading::of(Counts {
                waiting: Count::of(listed + share.overdue, !waiting_is_cut),
                running: Count::of(share.running, !running_is_cut),
                delayed: Count::of(share.later, !delayed_is_cut),
            })
        }
    }
}
