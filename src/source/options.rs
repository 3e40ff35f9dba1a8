//! What a scaler's settings mean for how its queues are read. Lengths of time are in seconds.

use crate::model::{HOUR, Mode, QueueGroup, ScaleIn, Scaler, Stage};

/// A clean-up that is on has run this long after a worker came up, with time to spare for a policy's alarm.
const CLEAN_UP: f64 = 600.0;

/// Where no start-up is given.
const USUAL_STARTUP: f64 = 300.0;

/// Workers may turn out faster than they have been, so this many times what they could do is counted.
const COUNTING_MARGIN: f64 = 4.0;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ReadOptions {
    /// When jobs that are not yet due will be.
    pub ahead: bool,
    /// Those jobs are part of the backlog.
    pub counts_delayed: bool,
    pub workers: bool,
    /// Whether there are recurring jobs, which matters only to a fleet.
    pub recurring: bool,
    /// No job is taken for dead on its age alone before this.
    pub longest_job: u64,
    /// Where the framework has no limit of its own, and nothing shows whether a worker is alive: when it is dead.
    pub abandoned_after: u64,
    /// For how long an abandoned job keeps a worker, where it is not known that one would clean it up.
    pub rescue_within: u64,
    /// Absent where any backlog could change what is decided or published.
    count_limit: Option<CountLimit>,
}

/// What the largest fleet could do within the promise.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CountLimit {
    slot_seconds: u64,
    /// At the configured duration, or the target.
    jobs: u64,
}

impl ReadOptions {
    pub fn of(scaler: &Scaler) -> Self {
        let counts_delayed = scaler.counted.contains(&Stage::Delayed);

        Self {
            ahead: scaler.on_time().is_some() || counts_delayed,
            counts_delayed,
            workers: scaler.scale_in == ScaleIn::Drain,
            recurring: scaler.fleet().is_some(),
            longest_job: scaler.queues.iter().filter_map(|queue| queue.slow_job(None)).fold(0.0, f64::max).ceil()
                as u64,
            abandoned_after: scaler.slowest().map_or(HOUR, |slowest| (10.0 * slowest).max(600.0)) as u64,
            rescue_within: (CLEAN_UP + 2.0 * scaler.startup.unwrap_or(USUAL_STARTUP)) as u64,
            count_limit: CountLimit::of(scaler),
        }
    }

    /// A backlog above this calls for the maximum, however long it is. `duration` is what the queue itself shows.
    pub fn enough(&self, duration: Option<f64>) -> u64 {
        self.count_limit.map_or(u64::MAX, |CountLimit { slot_seconds, jobs }| {
            let as_seen = duration.map_or(0.0, |duration| slot_seconds as f64 / duration);
            (COUNTING_MARGIN * as_seen.max(jobs as f64)) as u64
        })
    }
}

impl CountLimit {
    fn of(scaler: &Scaler) -> Option<Self> {
        let largest = scaler.highest_max(scaler.bounds.max?);
        let slots = f64::from(largest) * scaler.slots;
        let is_seen = |group: &QueueGroup| !group.duration_from.is_metric();
        let direct = match &scaler.mode {
            Mode::Direct { direct, .. } if direct.groups.iter().all(is_seen) => direct,
            Mode::Publish { .. } => {
                return Some(Self { slot_seconds: 0, jobs: (slots * scaler.metric.target?) as u64 });
            }
            _ => return None,
        };
        let latency = direct.groups.iter().map(|group| group.latency).fold(0.0, f64::max);
        let rounds = direct.groups.iter().map(|group| group.latency / group.guess).fold(1.0, f64::max);
        Some(Self { slot_seconds: (slots * latency) as u64, jobs: (slots * rounds) as u64 })
    }
}
