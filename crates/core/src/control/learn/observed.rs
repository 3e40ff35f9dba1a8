//! All that was seen of one group of queues at one tick.

use super::account::{self, Entry, PREFETCH, WholeFleet};
use super::duration::Timed;
use super::evidence::LASTING;
use super::history::fresh;
use crate::control::beliefs::FleetEstimate;
use crate::model::{Counts, Minute, QueueGroup, QueueState, Reading, Scaler, Stage, Time, Timing};

pub struct Observed<'a, 'b> {
    pub scaler: &'a Scaler,
    pub group: &'a QueueGroup,
    pub now: Time,
    /// Each with its own history, whether AWS kept that or the ledger.
    pub queues: Vec<QueueState<'b>>,
    pub timings: &'b [Timing],
    /// Of the queues together.
    pub history: Vec<Minute>,
    pub entries: Vec<Entry>,
    /// Where other groups use the same fleet.
    pub whole_fleet: Option<&'b WholeFleet>,
    pub fleet: &'b FleetEstimate<'b>,
    /// A removed worker's seconds to finish.
    pub grace: f64,
    /// In flight on all of the scaler's queues.
    pub all_running: f64,
    /// Work waits beside idle workers, so a backlog is no sign that they are full.
    pub is_untaken: bool,
}

impl Observed<'_, '_> {
    pub fn readings(&self) -> impl Iterator<Item = &Reading> + Clone {
        self.queues.iter().map(|queue| queue.reading)
    }

    pub fn counts(&self) -> Counts {
        self.readings().map(|reading| reading.counts).sum()
    }

    /// What the scaler's `count` takes for work in this stage.
    pub fn counted(&self, stage: Stage) -> f64 {
        if self.scaler.counted.contains(&stage) { self.counts().of(stage).floor() } else { 0.0 }
    }

    pub fn queued(&self) -> f64 {
        self.counted(Stage::Waiting) + self.counted(Stage::Delayed)
    }

    pub fn in_flight(&self) -> f64 {
        self.counts().running.floor()
    }

    /// The account, if it leads up to the present.
    pub fn current(&self) -> &[Entry] {
        account::current(&self.entries, self.now)
    }

    /// In each of the last few minutes, newest first, as so many a second.
    pub fn rates(&self, of: fn(&Minute) -> Option<f64>) -> impl Iterator<Item = f64> {
        fresh(&self.history, self.now).filter_map(of).take(LASTING).map(|count| count / 60.0)
    }

    /// Of the workers that have had time to start.
    pub fn slots(&self) -> f64 {
        self.fleet.ready * self.fleet.slots
    }

    /// All that is in flight may be with the workers: they can prefetch as much, and in these minutes most of what they
    /// took has not come back.
    pub fn may_hold_all(&self, minutes: &[Entry]) -> bool {
        let (received, came_back) =
            (account::total(minutes, |it| it.received), account::total(minutes, Entry::came_back));
        self.all_running <= PREFETCH * self.slots() && came_back <= received / 2.0
    }

    pub fn is_alone(&self) -> bool {
        self.scaler.groups().len() == 1
    }

    pub fn timed(&self) -> Timed<'_> {
        Timed {
            by_workers: self.timings,
            by_queue: self.readings().filter_map(|reading| reading.timing).collect(),
            is_shared: self.readings().any(|reading| reading.totals.is_some_and(|totals| totals.shared_with.is_some())),
        }
    }
}
