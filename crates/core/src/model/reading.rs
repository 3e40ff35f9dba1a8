//! What one queue showed at one moment. What its kind does not offer is absent.
//!
//! Every source puts a job in one of these places, or in none if only a person or another job can free it:
//!
//! | the job | is |
//! |---|---|
//! | A worker that started now would take it. | `counts.waiting` |
//! | Its time has not come. | `counts.delayed` |
//! | A live worker has it. | `counts.running` |
//! | No live worker has it, and one would clean it up. | `abandoned` |
//! | No live worker has it, and none would. | `stranded` |

use super::count::{Count, Counts};
use super::source::Rescue;
use super::time::Time;
use super::worker::Worker;

/// How far ahead scheduled jobs are looked for, in seconds.
pub const LOOK_AHEAD: f64 = 1800.0;

/// Scheduled jobs are counted in steps of this many seconds.
const DUE_STEP: f64 = 10.0;

#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// The same for every spelling of one queue, so that it counts once.
    pub identity: String,
    pub counts: Counts,
    /// Why a count is only "at least".
    pub doubt: Option<&'static str>,
    /// Jobs that no live worker holds, and that only a worker's clean-up hands out again.
    pub abandoned: u64,
    /// Jobs that no live worker holds, and that a worker has had its chance to clean up, or never would.
    pub stranded: u64,
    /// The store shows recurring jobs, which nothing enqueues while the fleet is empty.
    pub needs_scheduler: bool,
    /// A queue that is read, though the store would show a trace of it and has none.
    pub unknown_queue: Option<String>,
    /// Its waiting jobs are left out of `counts`: no worker would take them.
    pub paused: bool,
    /// The framework's own ceiling.
    pub limit: Option<Limit>,
    /// Seconds for which the oldest message has waited.
    pub age: Option<f64>,
    /// Where a failed message goes on counting as running: the seconds for which it does.
    pub retry_after: Option<f64>,
    pub due: Due,
    /// Failed jobs that wait for their retry, where the framework keeps those apart.
    pub retrying: u64,
    pub totals: Option<Totals>,
    /// Where there are no totals: the jobs that finished in the last minute.
    pub per_minute: Option<f64>,
    /// Of jobs that finished lately.
    pub timing: Option<Timing>,
    /// Every live process on the server, whatever queues it works. Read only for `scale_in: drain`.
    pub workers: Vec<Worker>,
}

impl Reading {
    pub fn of(counts: Counts) -> Self {
        Self { counts, ..Self::default() }
    }

    /// Moves the jobs of dead workers to where their framework's `rescue` puts them.
    pub fn rescued_by(self, rescue: Rescue) -> Self {
        match rescue {
            _ if self.abandoned == 0 => self,
            Rescue::Requeued => {
                let waiting = self.counts.waiting + Count::Exactly(self.abandoned);
                Self { counts: Counts { waiting, ..self.counts }, abandoned: 0, ..self }
            }
            Rescue::ByWorker => self,
            Rescue::Never => Self { abandoned: 0, stranded: self.stranded + self.abandoned, ..self },
        }
    }

    /// No worker would take what waits in a paused queue, so it is left out.
    pub fn unless_paused(self) -> Self {
        if !self.paused {
            return self;
        }
        let Self { identity, counts, workers, stranded, needs_scheduler, .. } = self;
        let delayed = counts.delayed.number().map_or(counts.delayed, |_| Count::Exactly(0));
        let counts = Counts { waiting: Count::Exactly(0), delayed, ..counts };
        Self { identity, counts, workers, stranded, needs_scheduler, paused: true, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Limit {
    pub at_once: Option<f64>,
    pub per_second: Option<f64>,
}

/// Jobs that fall due within [`LOOK_AHEAD`]: when, and how many, soonest first.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Due(pub Vec<(Time, f64)>);

impl Due {
    pub fn add(&mut self, now: Time, at: Time, jobs: f64) {
        if at > now + LOOK_AHEAD {
            return;
        }
        let step = (at / DUE_STEP).floor() * DUE_STEP;
        match self.0.binary_search_by(|(known, _)| known.total_cmp(&step)) {
            Ok(place) => self.0[place].1 += jobs,
            Err(place) => self.0.insert(place, (step, jobs)),
        }
    }
}

/// A broker's running totals, where it keeps them.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub arrived: Option<u64>,
    /// Every attempt that has begun, failed ones included.
    pub received: Option<u64>,
    pub completed: Option<u64>,
    pub failed: Option<u64>,
    /// Where the totals cover other queues too: how many of their jobs are running.
    pub shared_with: Option<u64>,
    /// Totals from different epochs cannot be compared.
    pub epoch: u64,
}

/// How long some messages took, together.
#[derive(Debug, Clone, Copy, Default, PartialEq, derive_more::Add)]
pub struct Timing {
    pub messages: f64,
    pub total_seconds: f64,
}

impl Timing {
    pub fn of(durations: impl Iterator<Item = f64>) -> Option<Self> {
        let each =
            durations.filter(|&seconds| seconds >= 0.0).map(|total_seconds| Self { messages: 1.0, total_seconds });
        each.reduce(|a, b| a + b)
    }
}
