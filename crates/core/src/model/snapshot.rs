//! Everything that one scaler knows at one tick.

use super::count::{Count, Counts, Stage};
use super::fleet::{FleetState, Member, Safeguards};
use super::hold::{Hold, HoldKind};
use super::purchase::Refusal;
use super::reading::{Reading, Timing};
use super::scaler::StepRule;
use super::time::Time;

#[derive(Debug, Clone, Default)]
pub struct Snapshot<'a> {
    /// When it was taken.
    pub now: Time,
    /// In the scaler's order, each queue once.
    pub queues: Vec<QueueState<'a>>,
    pub fleet: Option<FleetState>,
    /// Where single workers are removed: the fleet's members, the least wanted first.
    pub members: &'a [Member],
    /// Absent too if it could not be read.
    pub fallback: Option<FleetReport<'a>>,
    /// The newest, where the first fleet has fewer workers than it was asked for.
    pub refusal: Option<&'a Refusal>,
    /// As last read, where `scale_in` is left out.
    pub safeguards: Safeguards,
    pub context: Context,
    /// What workers published, oldest first.
    pub timings: &'a [Timing],
    pub policy_target: Option<f64>,
    pub steps: Option<StepRule>,
    /// The fleet's own record of its last change of size.
    pub last_resize: Option<Time>,
    pub hold: Option<&'a Hold>,
    /// There may be a hold that could not be read.
    pub is_hold_unknown: bool,
}

/// One fleet, as AWS shows it.
#[derive(Debug, Clone, Copy)]
pub struct FleetReport<'a> {
    pub state: FleetState,
    pub members: &'a [Member],
    /// The newest, where it has fewer workers than it was asked for.
    pub refusal: Option<&'a Refusal>,
}

#[derive(Debug, Clone, Copy)]
pub struct QueueState<'a> {
    /// Among the scaler's queues.
    pub place: usize,
    pub reading: &'a Reading,
    /// As AWS recorded it, oldest first.
    pub history: &'a [Minute],
    /// Of the oldest message, by the reading or by AWS's last record.
    pub age: Option<f64>,
}

/// The state of what was read beside the counts and the fleet.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Context {
    #[default]
    Whole,
    /// Left for a later tick, to stay within AWS's quotas.
    Deferred,
    Unreadable,
}

/// One minute of a queue's past. What was not reported is `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Minute {
    pub start: Time,
    pub arrived: Option<f64>,
    /// Every attempt, failed ones included.
    pub received: Option<f64>,
    pub completed: Option<f64>,
    pub waiting: Option<f64>,
    /// Messages in flight.
    pub running: Option<f64>,
}

impl<'a> Snapshot<'a> {
    pub fn first_fleet(&self) -> FleetReport<'a> {
        FleetReport { state: self.fleet.unwrap_or_default(), members: self.members, refusal: self.refusal }
    }

    pub fn counts(&self) -> Counts {
        self.queues.iter().map(|queue| queue.reading.counts).sum()
    }

    /// The messages that surely wait.
    pub fn waiting(&self) -> f64 {
        self.counts().waiting.floor()
    }

    /// The messages that are surely in flight.
    pub fn in_flight(&self) -> f64 {
        self.counts().running.floor()
    }

    pub fn abandoned(&self) -> u64 {
        self.queues.iter().map(|queue| queue.reading.abandoned).sum()
    }

    pub fn needs_scheduler(&self) -> bool {
        self.queues.iter().any(|queue| queue.reading.needs_scheduler)
    }

    /// A hold that cannot be read may forbid either growing or shrinking, so it counts as a freeze.
    pub fn hold_kind(&self) -> Option<HoldKind> {
        self.hold.map(|hold| hold.kind).or(self.is_hold_unknown.then_some(HoldKind::Freeze))
    }

    pub fn is_frozen(&self) -> bool {
        self.hold_kind() == Some(HoldKind::Freeze)
    }

    pub fn has_failed_read(&self) -> bool {
        self.queues.iter().any(|queue| queue.reading.counts.waiting == Count::Failed)
    }

    /// Something that a decision rests on could not be read.
    pub fn is_blind(&self) -> bool {
        self.has_failed_read() || self.context == Context::Unreadable
    }

    /// True if there may be more work than was seen, in `stages` or on a worker.
    pub fn is_partial(&self, stages: &[Stage]) -> bool {
        let is_unsure = |counts: Counts| stages.iter().chain([&Stage::Running]).any(|&s| counts.of(s).may_be_higher());
        self.queues.iter().any(|queue| is_unsure(queue.reading.counts))
    }
}
