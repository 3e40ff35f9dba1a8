//! What `learn` hands to the later stages. Work is counted in messages or slots, and time in seconds.

use std::ops::Range;

use super::members::Members;
use super::scale_in::Risk;
use crate::model::{Belief, Code, FleetState, Minute, QueueGroup, Reason, Refusal, Scaler, Time, whole_workers};

/// Numbers within this factor of each other agree. A fleet may exceed what it has earned by as much.
pub const LEEWAY: f64 = 1.5;

/// Workers that are at work are counted on for this share of their pace: once they fall behind, help is a boot away.
pub const PACE: f64 = 0.85;

/// The same for new workers. Some boot slowly, start with cold caches, or never work at all.
pub const NEW_PACE: f64 = 0.7;

/// A boot is worth it only for this many seconds of work.
pub const WORTH_A_BOOT: f64 = 60.0;

/// Boots vary, so a worker that must not be late is ordered this many usual start-ups ahead.
const SLOW_BOOT: f64 = 1.2;

#[derive(Debug, Clone)]
pub struct Beliefs<'a> {
    pub fleet: FleetEstimate<'a>,
    /// The tightest promise first.
    pub queues: Vec<QueueEstimate<'a>>,
    /// The workers that there is work for now.
    pub demand: u32,
    /// The most that there has been work for of late; unknown at a first reading.
    pub recent_demand: Option<u32>,
    /// The workers that may hold a job. One at least, while a job may run unseen.
    pub busy: u32,
    pub risk: Risk,
    /// A tick of the last minute or so could not see.
    pub was_blind: bool,
    /// Jobs that no live worker holds.
    pub abandoned: u64,
    /// While work waits beside idle workers: the most messages that they have lately taken.
    pub untaken: Option<f64>,
    pub purse: Option<Purse>,
    /// The back-off has run out, so each trouble's cap is raised for a while.
    pub is_trying: bool,
}

#[derive(Debug, Clone)]
pub struct FleetEstimate<'a> {
    /// Of the first fleet. All else is of both together.
    pub members: Members<'a>,
    pub fallback: Option<Members<'a>>,
    pub supply: Supply<'a>,
    /// When AWS may have taken workers back. Known only where there is a fallback.
    pub reclaims: Vec<Range<Time>>,
    /// As AWS shows it.
    pub found: FleetState,
    /// Running jobs that need no other worker, since theirs is on its way out.
    pub jobs_leaving: f64,
    /// Without the workers that take no more, and with the standalone tasks that died while work waited.
    pub active: FleetState,
    /// Workers that have had time to start.
    pub ready: f64,
    /// Messages that one ready worker is seen to work on at once, and the same as far as that is proven.
    pub slots: f64,
    pub proven_slots: f64,
    pub startup: f64,
    pub is_startup_measured: bool,
    /// Of the `found.warm` workers that a warm pool has left.
    pub warm_startup: f64,
    /// Seconds since it last grew.
    pub grown_for: f64,
    pub is_booting: bool,
    /// History has had time to show what its present size does.
    pub is_settled: bool,
    pub is_overdue: bool,
    pub is_crashing: bool,
    /// It has one member too many, and AWS has not yet had long to end one.
    pub is_being_replaced: bool,
    pub last_resize: Option<Time>,
}

/// What the first fleet makes of its order.
#[derive(Debug, Clone, Copy)]
pub struct Supply<'a> {
    pub refusal: Option<&'a Refusal>,
    /// The fallback's own.
    pub second_refusal: Option<&'a Refusal>,
    /// Where there is a fallback, and the first fleet cannot be counted on for more than so many.
    pub delivers: Option<u32>,
    /// Its workers that have had time to start.
    pub ready: u32,
}

/// Today's money, under a budget.
#[derive(Debug, Clone, Copy)]
pub struct Purse {
    pub spent: f64,
    pub left: f64,
    /// At the fleets' present sizes.
    pub per_hour: f64,
    pub hours_left: f64,
}

/// One group of queues as it is believed to stand.
#[derive(Debug, Clone)]
pub struct QueueEstimate<'a> {
    pub group: &'a QueueGroup,
    pub history: Vec<Minute>,
    pub pace: Pace,
    /// In the queue, or held by a worker that has not begun them.
    pub waiting: f64,
    pub working: f64,
    /// In flight, though no worker has them.
    pub parked: f64,
    /// Messages a second, leaving out any one burst.
    pub arrivals: f64,
    /// The slots that those keep busy.
    pub load: f64,
    /// Messages a second.
    pub completions: f64,
    /// From first being taken to being completed, where prefetch or retries make that longer than a job.
    pub in_flight_for: f64,
    /// Of the workers' time, what goes to the queues in which work waits. Under strict priorities that is the last's.
    pub share: f64,
    /// The change in `waiting` each second, if work was waiting at the last tick too.
    pub slope: Option<f64>,
    /// Work has waited at every tick for a minute, and more of it waits than then.
    pub is_growing: bool,
    /// Work has not moved for so long that the workers may be dead.
    pub is_stuck: bool,
    pub age: Option<f64>,
    /// The slots that the framework itself allows.
    pub limit: Option<f64>,
    pub losses: Losses,
    /// How many times as long as usual its running jobs may take.
    pub slowdown: f64,
    pub ahead: Ahead,
}

/// How long a message takes, and whether more workers would finish more.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// Known to owe nothing to crowding.
    pub proven: Belief,
    /// At present. What it exceeds `proven` by may be slower jobs, or a bottleneck.
    pub measured: f64,
    /// While that is not known: the fewest slots that were at work, and slow.
    pub tried: Option<f64>,
    pub trouble: Option<Trouble>,
}

/// Why more workers would finish no more.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    Failing,
    Stalled,
    /// With the slots that may be at work behind the bottleneck.
    Saturated(f64),
}

/// What removing workers has done to long jobs that are running.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Losses {
    /// None are at risk, or none were lost.
    Absent,
    /// The fleet has not lately shrunk among them.
    Untested,
    /// It has, but too recently to tell.
    Awaited,
    Seen,
}

/// What `on_time` prepares for.
#[derive(Debug, Clone, Default)]
pub struct Ahead {
    /// Slots to keep ready, where the promise cannot wait for a boot.
    pub reserve: Option<f64>,
    /// The share of messages that the reserve keeps on time, if that is less than the promise.
    pub shortfall: Option<f64>,
    pub wave: Option<Wave>,
}

/// Messages that are known to be coming, for which workers must be ordered now.
#[derive(Debug, Clone)]
pub struct Wave {
    pub from: Time,
    pub messages: f64,
    pub slots: f64,
    /// How that is known, as the end of a sentence.
    pub grounds: String,
}

/// How far ahead workers are ordered to be ready at a set time: a slow boot, and a tick.
pub fn lead(startup: f64, scaler: &Scaler) -> f64 {
    SLOW_BOOT * startup + scaler.interval
}

impl Beliefs<'_> {
    pub fn workers_for(&self, slots: f64) -> u32 {
        whole_workers(slots / self.fleet.slots)
    }

    pub fn total(&self, of: impl Fn(&QueueEstimate) -> f64) -> f64 {
        self.queues.iter().map(of).sum()
    }

    pub fn any(&self, is: impl Fn(&QueueEstimate) -> bool) -> bool {
        self.queues.iter().any(is)
    }

    /// As configured or as learned, whichever is longer. Nothing where neither is known.
    pub fn longest_job(&self, scaler: &Scaler) -> f64 {
        self.queues.iter().map(|queue| queue.pace.proven.seconds).chain(scaler.slowest()).fold(0.0, f64::max)
    }

    pub fn has_trouble(&self) -> bool {
        self.fleet.is_crashing || self.untaken.is_some() || self.any(|queue| queue.pace.trouble.is_some())
    }

    /// For a sentence, where there are several: " of NAME".
    pub fn of(&self, queue: &QueueEstimate) -> String {
        if self.queues.len() > 1 { format!(" of {}", queue.group.label) } else { String::new() }
    }

    pub fn about(&self, queue: &QueueEstimate, reason: Reason) -> Reason {
        let prefix = if self.queues.len() > 1 { format!("{}: ", queue.group.label) } else { String::new() };
        reason.code.because(format!("{prefix}{}", reason.text))
    }
}

impl FleetEstimate<'_> {
    /// The slots of workers that have outlasted a scale-in. Each is held by one long job, and takes no other.
    pub fn lingering(&self) -> f64 {
        f64::from(self.active.serving.saturating_sub(self.active.desired)) * self.slots
    }
}

impl Pace {
    pub fn sound(proven: Belief) -> Self {
        Self { proven, measured: proven.seconds, tried: None, trouble: None }
    }

    pub fn is_doubtful(self) -> bool {
        self.measured > LEEWAY * self.proven.seconds
    }
}

impl Trouble {
    /// Those that are published by their place here, from 1.
    const NUMBERED: [Self; 2] = [Self::Failing, Self::Stalled];

    pub fn number(self) -> Option<f64> {
        Self::NUMBERED.iter().position(|&known| known == self).map(|place| place as f64 + 1.0)
    }

    pub fn numbered(number: f64) -> Option<Self> {
        Self::NUMBERED.into_iter().find(|trouble| trouble.number() == Some(number))
    }

    pub fn reason(self) -> Reason {
        match self {
            Self::Failing => Code::Failing
                .because("Most messages that are taken come back, so more workers would not help. Check their logs."),
            Self::Stalled => Code::Stalled
                .because("Workers are up and work waits, yet nothing completes, so more would not help. Check them."),
            Self::Saturated(slots) => Code::Saturated.because(format!(
                "More workers finished no more, so {} jobs run at once. Check what the jobs wait for.",
                slots.ceil()
            )),
        }
    }
}
