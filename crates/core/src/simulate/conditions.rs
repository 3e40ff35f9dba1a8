//! The model world's settings. Times are in seconds from the start of the run.

use super::dice::Dice;
use super::platform::Platform;
use super::trace::Message;

/// From the first time, until just before the second.
pub type Span = (f64, f64);

pub fn within(span: Option<Span>, now: f64) -> bool {
    span.is_some_and(|(from, to)| (from..to).contains(&now))
}

#[derive(Debug, Clone, Default)]
pub struct Conditions {
    /// Each queue's name and promise. A free slot takes from the first that has a message.
    pub queues: Vec<(String, f64)>,
    pub startup: f64,
    pub concurrency: usize,
    pub min: u32,
    pub max: u32,
    /// A removed worker loses what it has not finished after this long. Without it, it finishes all that it holds.
    pub grace: Option<f64>,
    /// Boots vary by a fifth either way, and any idle worker may get the next message.
    pub is_rough: bool,
    /// Idle workers take turns, and a leaving one shows in the fleet while it holds a job. A killed job stays in
    /// flight until its visibility ends, and a message that comes back goes to the front.
    pub is_lifelike: bool,
    /// What comes before is only history.
    pub scored_from: f64,
    /// Without it, the run goes on until the work is done.
    pub end: Option<f64>,
    /// The whole second of each minute at which an invocation starts.
    pub phase: f64,
    pub dice: Dice,
    pub platform: Platform,
    /// The most workers that the first fleet can have from each time on, in order. The first also holds before its time.
    pub spot: Vec<(f64, u32)>,
    pub fallback: Option<Fallback>,
    pub warm_pool: Option<WarmPool>,
    pub mishaps: Mishaps,
}

/// A second fleet. It always delivers, in one zone, and the first fleet's incidents pass it by.
#[derive(Debug, Clone, Copy)]
pub struct Fallback {
    pub startup: f64,
    pub max: u32,
}

/// The first fleet's stopped instances, which are not billed. One that is taken is replaced after a cold start-up.
#[derive(Debug, Clone, Copy)]
pub struct WarmPool {
    pub size: usize,
    pub startup: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Mishaps {
    pub incidents: Vec<(f64, Incident)>,

    // Jobs
    /// Every job that starts in it fails.
    pub outage: Option<Span>,
    /// The place of the one queue that the outage is limited to.
    pub failing_queue: Option<u16>,
    /// A job that starts in it gets nowhere until it ends.
    pub hang: Option<Span>,
    /// The share of messages that always fail, until they are given up on.
    pub poison: f64,
    /// Every message that arrives in it is poison.
    pub bad_batch: Option<Span>,
    /// The share of attempts that fail at their very end.
    pub flaky: f64,
    /// How often each message is looked at and put back before it is worked.
    pub snoozes: u8,
    /// Busy slots share the work of this many.
    pub ceiling: Option<f64>,
    /// When the ceiling holds. Always, if there are none.
    pub ceiling_spans: Vec<Span>,
    /// Each message of the trace sends this many more when it is done.
    pub fan_out: usize,

    // Queues
    /// How long after it was taken a failed message is handed out again.
    pub visibility: f64,
    /// Receipts after which any message is given up on. Without it, only poison is.
    pub dead_letter: Option<u8>,
    /// Each message of the trace is sent this long before it arrives.
    pub delay: f64,

    // Workers
    /// Messages that each slot holds beyond the one that it is working on.
    pub prefetch: usize,
    /// A worker receives only when it holds nothing, and then up to this many.
    pub batch: Option<usize>,
    /// A worker deletes nothing until it has worked all that it holds.
    pub deletes_together: bool,
    /// A worker that runs more jobs than this is slower in proportion.
    pub cores: Option<f64>,
    /// For so many seconds, a new worker takes so many times as long.
    pub warm_up: Option<(f64, f64)>,
    /// Nobody receives in it.
    pub pause: Option<Span>,
    /// Consumers outside the fleet, which are not billed.
    pub outsiders: usize,

    // The fleet
    /// The standard deviation of the logarithm of a boot's length.
    pub boot_spread: f64,
    /// How long after its launch a worker is in service, ready or not; half a minute without it.
    pub in_service: Option<f64>,
    /// The share of workers that never work, yet stay in service.
    pub duds: f64,
    pub no_launches: Option<Span>,

    // What can be seen
    /// How much later than usual CloudWatch shows a queue's minute.
    pub extra_lag: f64,
    /// CloudWatch never shows the minutes that end in it.
    pub no_metrics: Option<Span>,
    /// Counts are up to a minute old and somewhat off, and now and then show nothing waiting.
    pub is_noisy: bool,
    /// No queue can be read in these.
    pub failed_reads: Vec<Span>,
}

/// Something that happens at one moment. Those of the same moment come in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Incident {
    /// From then on the oldest worker does nothing, yet stays in service.
    Death,
    /// Half of the fleet is taken away with no notice, and replaced.
    HalfReclaimed,
    AllReclaimed,
    /// From then on the newest worker fails every job.
    Rot,
    /// Every worker is replaced, a fifth of the fleet at a time.
    Refresh,
    /// A person sets the fleet's size.
    Resize(u32),
    /// Everything that waits is thrown away, and is owed no longer.
    Purge,
}

impl Conditions {
    pub(super) fn spot_at(&self, now: f64) -> usize {
        let step = self.spot.partition_point(|&(from, _)| from <= now).saturating_sub(1);
        self.spot.get(step).map_or(u32::MAX, |&(_, workers)| workers) as usize
    }

    pub fn tightest(&self) -> f64 {
        self.queues.iter().map(|&(_, latency)| latency).fold(f64::MAX, f64::min)
    }
}

impl Mishaps {
    /// Spread evenly over the trace, by the golden ratio.
    pub(super) fn is_poison(&self, place: usize, message: &Message) -> bool {
        ((place + 1) as f64 * 0.618_033_988_749_895).fract() < self.poison || within(self.bad_batch, message.arrival)
    }

    pub(super) fn is_down(&self, queue: u16, now: f64) -> bool {
        within(self.outage, now) && self.failing_queue.is_none_or(|failing| failing == queue)
    }

    /// How many times as long jobs take while `running` of them share the ceiling.
    pub(super) fn crowding(&self, running: usize, now: f64) -> f64 {
        let holds = self.ceiling_spans.is_empty() || self.ceiling_spans.iter().any(|&span| within(Some(span), now));
        self.ceiling.filter(|_| holds).map_or(1.0, |ceiling| (running as f64 / ceiling).max(1.0))
    }

    pub fn is_unreadable(&self, now: f64) -> bool {
        self.failed_reads.iter().any(|&span| within(Some(span), now))
    }
}
