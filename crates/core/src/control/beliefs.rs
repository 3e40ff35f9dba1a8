//! What `learn` hands to the later stages. Work is counted in messages or slots, and time in seconds.

use super::members::Members;
use super::scale_in::Risk;
use crate::model::{Belief, Code, FleetState, Minute, QueueGroup, Reason, Refusal, Scaler, Term, Time, whole_workers};

/// Numbers within this factor of each other are alike: counts cannot tell them apart.
pub const ALIKE: f64 = 1.25;

/// Numbers that are further apart than this factor disagree.
pub const LEEWAY: f64 = 1.5;

/// Workers that are at work are counted on for this share of their pace: once they fall behind, help is a boot away.
pub const PACE: f64 = 0.85;

/// The same for new workers. Some boot slowly, start with cold caches, or never work at all.
pub const NEW_PACE: f64 = 0.7;

/// Boots vary, so a worker that must not be late is ordered this many usual start-ups ahead.
const SLOW_BOOT: f64 = 1.2;

pub struct Beliefs<'a> {
    pub fleet: FleetEstimate<'a>,
    /// The tightest promise first.
    pub queues: Vec<QueueEstimate<'a>>,
    pub demand: Demand,
    /// The workers that may hold a job. One at least, while a job may run unseen.
    pub busy: u32,
    pub risk: Risk,
    pub spending: Option<Spending>,
}

/// The workers that there is work for.
pub struct Demand {
    pub now: u32,
    /// The most of late. It is unknown at a first reading.
    pub recent: Option<u32>,
    /// A tick of the last minute or so could not see.
    pub was_blind: bool,
    /// Work keeps coming back after short pauses.
    pub is_frequent: bool,
}

pub struct FleetEstimate<'a> {
    /// Of the first fleet, as is `first_ready`. All else is of both together.
    pub members: Members<'a>,
    pub first_ready: u32,
    pub fallback: Option<Members<'a>>,
    pub supply: Supply<'a>,
    /// As AWS shows it.
    pub found: FleetState,
    /// Without the workers that take no more, and with the standalone tasks that died while work waited.
    pub active: FleetState,
    /// Running jobs that need no other worker, since theirs is on its way out.
    pub jobs_leaving: f64,
    /// Workers that have had time to start.
    pub ready: f64,
    /// The messages that one of them works on at once.
    pub slots: f64,
    /// The workers that get messages, where the queue surely feeds no more.
    pub fed: Option<f64>,
    pub startup: f64,
    pub is_startup_learned: bool,
    /// Of the `found.warm` workers that a warm pool has left.
    pub warm_startup: f64,
    /// Whichever of the two may have applied to the workers that are there.
    pub quickest_startup: f64,
    /// Seconds since it last grew.
    pub grown_for: f64,
    /// When AWS last took or replaced workers.
    pub disturbed_at: Time,
    pub is_booting: bool,
    pub is_overdue: bool,
    /// A service keeps starting tasks that nobody has ordered.
    pub is_restarting: bool,
    /// Standalone tasks die as they start; and whether it is time to try another.
    pub is_crashing: bool,
    pub may_relaunch: bool,
    /// It has one member too many, and AWS has not yet had long to end one.
    pub is_being_replaced: bool,
    pub last_resize: Option<Time>,
}

/// What the first fleet makes of its order.
#[derive(Clone, Copy)]
pub struct Supply<'a> {
    pub refusal: Option<&'a Refusal>,
    /// The fallback's own.
    pub second_refusal: Option<&'a Refusal>,
    /// Where there is a fallback, and the first fleet cannot be counted on for more than so many.
    pub delivers: Option<u32>,
}

/// Today's money, under a budget.
#[derive(Clone, Copy)]
pub struct Spending {
    pub spent: f64,
    pub left: f64,
    /// At the fleets' present sizes.
    pub per_hour: f64,
    pub hours_left: f64,
}

/// One group of queues as it is believed to stand.
pub struct QueueEstimate<'a> {
    pub group: &'a QueueGroup,
    pub history: Vec<Minute>,
    /// History leads up to the present, and shows completions.
    pub is_measured: bool,
    pub pace: Pace,
    pub trouble: Option<Trouble>,
    pub waiting: f64,
    pub working: f64,
    /// In flight, though no slot has them.
    pub parked: f64,
    /// Any message at all waits or is in flight.
    pub has_work: bool,
    /// Messages a second, leaving out any one burst.
    pub arrivals: f64,
    /// Messages a second, over the last minutes.
    pub completions: Option<f64>,
    /// Of the workers' time, what goes to the queues in which work waits. Under strict priorities that is the last's.
    pub share: f64,
    /// Work has waited at every tick for a minute, and more of it waits than then.
    pub is_growing: bool,
    /// The seconds for which work has waited, and none was seen to be done.
    pub unmoved_for: f64,
    pub age: Option<f64>,
    /// The slots that the framework itself allows.
    pub limit: Option<f64>,
    pub losses: Losses,
    pub ahead: Ahead,
}

/// How long a message takes, and whether more workers would finish more.
#[derive(Clone, Copy)]
pub struct Pace {
    /// It surely takes this long, whatever crowding adds.
    pub proven: Belief,
    /// It may take this long. What that exceeds `proven` by may be slower jobs, or a bottleneck.
    pub measured: f64,
    /// The slots beyond which surely no more is completed.
    pub ceiling: Option<f64>,
    /// The same, where that is likely enough to hold growth back.
    pub likely_ceiling: Option<f64>,
}

/// A name for a ceiling, chosen from what else is seen. It steers nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    Failing,
    Stalled,
    /// With the slots that the bottleneck can feed.
    Saturated(f64),
}

/// What removing workers has done to long jobs that are running.
#[derive(Clone, Copy, PartialEq)]
pub enum Losses {
    /// None are at risk, or none were lost.
    Absent,
    /// The fleet has not yet shrunk among them.
    Untested,
    /// The fleet has shrunk among them too recently to tell.
    Awaited,
    Seen,
}

/// What `on_time` prepares for.
#[derive(Default)]
pub struct Ahead {
    /// Slots to keep ready, where the promise cannot wait for a boot.
    pub reserve: Option<f64>,
    /// The share of messages that the reserve keeps on time, if that is less than the promise.
    pub shortfall: Option<f64>,
    pub wave: Option<Wave>,
}

/// Messages that are known to be coming, for which workers must be ordered now.
pub struct Wave {
    pub from: Time,
    pub messages: f64,
    pub slots: f64,
    /// How that is known, as the end of a sentence.
    pub grounds: &'static str,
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

    /// The slots that steady arrivals keep busy.
    pub fn load(&self) -> f64 {
        self.total(|queue| queue.load())
    }

    /// The workers that are ordered to take jobs.
    pub fn size(&self) -> u32 {
        self.fleet.active.desired
    }

    pub fn any(&self, is: impl Fn(&QueueEstimate) -> bool) -> bool {
        self.queues.iter().any(is)
    }

    /// As configured or as learned, whichever is longer. Nothing where neither is known.
    pub fn longest_job(&self, scaler: &Scaler) -> f64 {
        self.queues.iter().map(|queue| queue.pace.proven.seconds).chain(scaler.slowest()).fold(0.0, f64::max)
    }

    /// The workers that get messages, while work waits beside idle ones for no known cause.
    pub fn untaken(&self) -> Option<f64> {
        let is_unexplained = |it: &QueueEstimate| it.waiting > 0.0 && it.limit.is_none() && it.trouble.is_none();
        // Jobs may be too short to be seen in flight at all.
        let is_flowing = self.any(|queue| queue.completions > Some(0.0) && queue.unmoved_for == 0.0);
        self.fleet.fed.filter(|&workers| self.any(is_unexplained) && (workers > 0.0 || !is_flowing))
    }

    pub fn has_trouble(&self) -> bool {
        self.fleet.is_crashing || self.untaken().is_some() || self.any(|queue| queue.trouble.is_some())
    }

    pub fn term(&self, queue: &QueueEstimate, workers: u32, code: Code, text: String) -> Term {
        Term::new(workers, code, self.about(queue, code, text).text)
    }

    /// Where there are several queues, the text begins with this one's name.
    pub fn about(&self, queue: &QueueEstimate, code: Code, text: String) -> Reason {
        code.because(if self.queues.len() > 1 { format!("{}: {text}", queue.group.label) } else { text })
    }
}

impl FleetEstimate<'_> {
    /// The slots of workers that have outlasted a scale-in. Each is held by one long job, and takes no other.
    pub fn lingering(&self) -> f64 {
        f64::from(self.active.serving.saturating_sub(self.active.desired)) * self.slots
    }
}

impl QueueEstimate<'_> {
    /// The slots that steady arrivals keep busy.
    pub fn load(&self) -> f64 {
        self.arrivals * self.pace.measured
    }
}

impl Trouble {
    pub fn of(ceiling: f64) -> Self {
        if ceiling == 0.0 { Self::Stalled } else { Self::Saturated(ceiling) }
    }
}

impl Pace {
    pub fn is_doubtful(self) -> bool {
        self.likely_ceiling.is_some() || self.measured > LEEWAY * self.proven.seconds
    }
}
