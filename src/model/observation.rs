//! What the adapters read and the decisions are given.

use serde::Serialize;

use crate::config::{Scaler, Stage, StepRule};

/// Seconds since the Unix epoch.
pub type Time = f64;

/// A count is `None` where the kind of queue does not offer it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Counts {
    pub waiting: u64,
    pub running: Option<u64>,
    pub delayed: Option<u64>,
}

impl Counts {
    pub fn plus(self, other: Self) -> Self {
        let add = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        Self {
            waiting: self.waiting.saturating_add(other.waiting),
            running: add(self.running, other.running),
            delayed: add(self.delayed, other.delayed),
        }
    }

    pub fn running(self) -> f64 {
        self.running.unwrap_or(0) as f64
    }

    /// The messages in `stage`, if the scaler counts that stage.
    pub fn counted(self, scaler: &Scaler, stage: Stage) -> f64 {
        let count = match stage {
            Stage::Waiting => Some(self.waiting),
            Stage::Running => self.running,
            Stage::Delayed => self.delayed,
        };
        count.filter(|_| scaler.counts(stage)).unwrap_or(0) as f64
    }

    pub fn backlog(self, scaler: &Scaler) -> f64 {
        [Stage::Waiting, Stage::Running, Stage::Delayed].map(|stage| self.counted(scaler, stage)).iter().sum()
    }
}

/// Sizes are in instances or tasks, or in units of weight where a group has weights.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct FleetState {
    /// What has been ordered, booting or not.
    pub desired: u32,
    /// InService instances or running tasks.
    pub serving: u32,
    pub all: u32,
    pub min: u32,
    pub max: Option<u32>,
    pub deploying: bool,
}

/// One minute of a queue's past. What was not reported is `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Minute {
    pub start: Time,
    pub arrived: Option<f64>,
    pub completed: Option<f64>,
    /// Messages in flight.
    pub running: Option<f64>,
}

/// One minute of the durations that workers published.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    pub messages: f64,
    pub total_seconds: f64,
}

/// Everything that one scaler knows at one tick.
#[derive(Debug, Clone, Copy, Default)]
pub struct Observation<'a> {
    pub now: Time,
    pub counts: Counts,
    /// The true counts may be higher: a source was unreadable.
    pub partial: bool,
    /// Something other than the counts and the fleet was unreadable.
    pub context_missing: bool,
    pub fleet: Option<FleetState>,
    /// Oldest first, as is `timings`.
    pub history: &'a [Minute],
    pub timings: &'a [Timing],
    pub policy_target: Option<f64>,
    pub steps: Option<StepRule>,
    /// The fleet's own record of its last change.
    pub last_resize: Option<Time>,
}

/// Rounds a number of workers up, ignoring the last bits of floating-point error.
pub fn whole_workers(workers: f64) -> u32 {
    (workers * (1.0 - 1e-12)).ceil() as u32
}
