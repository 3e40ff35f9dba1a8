//! A scaler, with every default filled in and every rule checked. Lengths of time are in seconds.

use schemars::JsonSchema;
use serde::Deserialize;
use strum::EnumIs;

use super::count::Stage;
use super::fleet::{Fleet, FleetState};
use super::promise::Promise;
use super::purchase::{Budget, FallbackFleet};
use super::schedule::Schedule;
use super::series::Series;
use super::source::{Exit, Source};
use super::time::{HOUR, Seconds};

/// A job of up to this many seconds is short: many finish while a worker boots, and Spot's notice covers one.
pub const SHORT_JOB: f64 = 120.0;

#[derive(Debug, Clone, PartialEq)]
pub struct Scaler {
    pub name: String,
    pub queues: Vec<Queue>,
    /// The stages that make up the backlog.
    pub counted: Vec<Stage>,
    /// Messages that one worker works on at once.
    pub slots: f64,
    pub mode: Mode,
    pub bounds: Bounds,
    pub schedules: Vec<Schedule>,
    pub scale_in: ScaleIn,
    /// A removed worker's time to finish, where the configuration gives it.
    pub grace: Option<f64>,
    /// The fleet is not made smaller than it needed to be within this time.
    pub cooldown: f64,
    /// The workers run under `guard`.
    pub guard: bool,
    pub startup: Option<f64>,
    /// `startup` was left out, and is the usual one for its kind of fleet.
    pub assumes_startup: bool,
    pub interval: f64,
    /// Of one worker for an hour.
    pub price: Option<f64>,
    pub fallback: Option<FallbackFleet>,
    pub budget: Option<Budget>,
    /// Of an instance from a warm pool.
    pub warm_startup: Option<f64>,
    pub shadow: bool,
    pub health: bool,
    pub metric: BacklogMetric,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Queue {
    pub source: Source,
    /// Printable ASCII, and unique within the scaler.
    pub label: String,
    pub latency: Option<f64>,
    pub duration: Option<f64>,
    /// The slowest ordinary message, where that is far above the duration.
    pub longest: Option<f64>,
}

/// Who turns the backlog into a fleet size.
#[derive(Debug, Clone, PartialEq, EnumIs, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    /// Nobody: there is no fleet, and the backlog itself is published.
    #[strum(serialize = "publish")]
    Count,
    /// A target-tracking policy, whose target may be unknown.
    Publish {
        fleet: Fleet,
        target: Option<f64>,
        promise: Option<Promise>,
    },
    Retarget {
        fleet: Fleet,
        retarget: Retarget,
    },
    Direct {
        fleet: Fleet,
        direct: Direct,
    },
    Steps {
        fleet: Fleet,
        steps: Steps,
    },
}

/// Queues that share a promise and a duration, and so are sized as one.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueGroup {
    /// Among the scaler's queues.
    pub places: Vec<usize>,
    pub label: String,
    pub latency: f64,
    /// The configured duration.
    pub guess: f64,
    pub longest: Option<f64>,
    pub duration_from: DurationFrom,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Direct {
    /// The tightest first.
    pub groups: Vec<QueueGroup>,
    /// The share of messages promised, from 0 to 1.
    pub on_time: Option<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Retarget {
    pub policy: String,
    pub every: f64,
    /// The target until one is learned.
    pub first_target: f64,
    pub min_target: f64,
    pub max_target: f64,
    pub promise: Promise,
    pub group: QueueGroup,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Steps {
    Fixed(StepRule),
    /// A parameter's keys are laid over `base` at each tick.
    Live {
        parameter: String,
        base: StepKeys,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StepRule {
    pub desired: u32,
    pub min: u32,
    pub max: u32,
    pub scale_out_above: f64,
    pub scale_in_below: f64,
    pub increment: u32,
    pub cooldown: f64,
}

// A `StepRule` as it is written, which a parameter may complete.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Steps")]
pub struct StepKeys {
    /// A Parameter Store parameter holding any of the other keys, as YAML or JSON. Read at each tick.
    pub parameter: Option<String>,
    /// The least size while the backlog is not below `scale_in_below`.
    pub desired: Option<u32>,
    pub min: Option<u32>,
    pub max: Option<u32>,
    /// In messages.
    pub scale_out_above: Option<f64>,
    /// In messages.
    pub scale_in_below: Option<f64>,
    /// One if left out.
    pub increment: Option<u32>,
    /// Five minutes if left out.
    pub cooldown: Option<Seconds>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Bounds {
    pub min: u32,
    pub max: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ScaleIn {
    /// Down to the number of busy workers. AWS may still pick a busy one.
    Gradual,
    /// Only while nothing runs.
    WhenIdle,
    /// Remove only workers that hold nothing.
    Drain,
    Never,
    /// The key is left out: as `gradual` while that can kill no job, and otherwise as `when-idle`.
    #[serde(skip)]
    WhenSafe,
}

#[derive(Debug, Clone, PartialEq)]
pub struct BacklogMetric {
    pub series: Series,
    pub divisor: Divisor,
    pub round_up: bool,
    /// The target of the policy that follows it, where the configuration gives or implies one.
    pub target: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Workers")]
pub enum Divisor {
    /// InService instances or running tasks.
    #[default]
    Serving,
    /// Every instance, whatever its state.
    All,
}

impl Divisor {
    pub fn of(self, fleet: FleetState) -> u32 {
        if self == Self::All { fleet.all } else { fleet.serving }
    }
}

impl Queue {
    /// The longest job that the configuration names.
    pub fn slowest(&self) -> Option<f64> {
        self.longest.or(self.duration)
    }

    /// How long a slow job takes: twice the mean, unless `longest` says.
    pub fn slow_job(&self, mean: Option<f64>) -> Option<f64> {
        let mean = mean.or(self.duration);
        self.longest.map(|longest| longest.max(mean.unwrap_or(0.0))).or(mean.map(|mean| 2.0 * mean))
    }
}

impl QueueGroup {
    /// How long a message may wait: the latency less a slow message, or half of what an ordinary one leaves.
    pub fn patience(&self, duration: f64) -> f64 {
        (self.latency - self.slowest(duration)).max((self.latency - duration) / 2.0).max(0.0)
    }

    /// How long the slowest ordinary message takes: twice the mean, unless `longest` says.
    pub fn slowest(&self, duration: f64) -> f64 {
        self.longest.map_or(2.0 * duration, |longest| longest.max(duration))
    }
}

impl Retarget {
    pub fn bound(&self, target: f64) -> f64 {
        target.max(self.min_target).min(self.max_target)
    }
}

impl Scaler {
    pub fn fleet(&self) -> Option<&Fleet> {
        match &self.mode {
            Mode::Count => None,
            Mode::Publish { fleet, .. }
            | Mode::Retarget { fleet, .. }
            | Mode::Direct { fleet, .. }
            | Mode::Steps { fleet, .. } => Some(fleet),
        }
    }

    /// The first, and then the fallback.
    pub fn fleets(&self) -> impl Iterator<Item = &Fleet> {
        self.fleet().into_iter().chain(self.fallback.as_ref().map(|fallback| &fallback.fleet))
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> + Clone {
        self.queues.iter().map(|queue| &queue.source)
    }

    /// The groups whose duration is learned.
    pub fn groups(&self) -> &[QueueGroup] {
        match &self.mode {
            Mode::Direct { direct, .. } => &direct.groups,
            Mode::Retarget { retarget, .. } => std::slice::from_ref(&retarget.group),
            _ => &[],
        }
    }

    /// The highest maximum: the usual one, or a schedule's.
    pub fn highest_max(&self, usual: u32) -> u32 {
        self.schedules.iter().filter_map(|schedule| schedule.max).fold(usual, u32::max)
    }

    pub fn on_time(&self) -> Option<f64> {
        if let Mode::Direct { direct, .. } = &self.mode { direct.on_time } else { None }
    }

    /// How far back history is read. One call returns a day at most.
    pub fn horizon(&self) -> f64 {
        (10.0 * self.slowest().unwrap_or(0.0)).max(self.cooldown).clamp(HOUR, 23.0 * HOUR)
    }

    /// The longest that a job is said to take.
    pub fn slowest(&self) -> Option<f64> {
        self.queues.iter().filter_map(Queue::slowest).reduce(f64::max)
    }

    /// True if this queue's jobs are timed only to tell whether a busy worker may go.
    pub fn times_for_safety(&self, place: usize) -> bool {
        self.scale_in == ScaleIn::WhenSafe && self.groups().is_empty() && self.queues[place].slowest().is_none()
    }

    /// A slow job of the slowest queue, if the configuration gives a length for each.
    pub fn slow_job(&self) -> Option<f64> {
        self.queues.iter().try_fold(0.0, |slowest: f64, queue| Some(slowest.max(queue.slow_job(None)?)))
    }

    /// The time that AWS gives a removed worker, unless it is told otherwise.
    pub fn usual_grace(&self) -> f64 {
        self.fleets().map(Fleet::usual_grace).fold(f64::MAX, f64::min)
    }

    /// True if the configuration shows that a removed worker has time to finish a slow job.
    pub fn has_time_for_slow_job(&self) -> bool {
        self.slow_job().is_some_and(|job| job <= self.grace.unwrap_or(self.usual_grace()))
    }

    /// True if it can keep a worker from being removed. With no target, the plain quotient is published.
    pub fn can_keep_workers(&self) -> bool {
        self.sets_size() || (self.fleet().is_some() && self.metric.target.is_some())
    }

    pub fn can_drain(&self) -> bool {
        self.sets_size() && self.sources().all(|source| source.offers().exit.is_some())
    }

    pub fn can_be_guarded(&self) -> bool {
        self.fleet().is_some() && self.scale_in != ScaleIn::Drain
    }

    /// The seconds that `guard` gives a worker whose queue it cannot see, as `--max-wait` does by default.
    pub fn guards_wait(&self) -> Option<f64> {
        (!self.runs_tasks() && !self.has_sqs()).then_some(2.0 * HOUR)
    }

    pub fn has_sqs(&self) -> bool {
        self.sources().any(Source::is_sqs)
    }

    pub fn is_on_sqs(&self) -> bool {
        self.sources().all(Source::is_sqs)
    }

    pub fn runs_tasks(&self) -> bool {
        self.fleet().is_some_and(|fleet| !fleet.abilities().keeps_size)
    }

    /// True if it works out a size itself, in shadow or not.
    pub fn sets_size(&self) -> bool {
        self.mode.is_direct() || self.mode.is_steps()
    }

    pub fn writes_size(&self) -> bool {
        self.sets_size() && !self.shadow
    }

    /// True if a target-tracking policy is meant to size the fleet.
    pub fn is_tracked(&self) -> bool {
        (self.mode.is_publish() || self.mode.is_retarget()) && !self.runs_tasks()
    }

    /// True where capacity follows from the promise, yet the configuration gives no boot time.
    pub fn lacks_startup(&self) -> bool {
        let derives = matches!(self.mode, Mode::Publish { target: None, promise: Some(_), .. });
        self.assumes_startup || (self.startup.is_none() && (derives || !self.groups().is_empty()))
    }

    /// Under `scale_in: drain`, the way out that all of its queues offer.
    pub fn exit(&self) -> Option<Exit> {
        let exits = self.sources().filter_map(|source| source.offers().exit);
        exits.reduce(|a, b| if a == b { a } else { Exit::WhileIdle }).filter(|_| self.scale_in == ScaleIn::Drain)
    }
}

/// Application Auto Scaling evaluates custom metrics by the minute, whatever their resolution.
pub fn policy_period(fleet: Option<&Fleet>, interval: f64) -> f64 {
    if fleet.is_none_or(|fleet| fleet.abilities().reads_seconds) { interval } else { 60.0 }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema, EnumIs)]
#[serde(rename_all = "snake_case")]
pub enum DurationFrom {
    /// From whatever the queue shows of finished work.
    Queue,
    /// Pinned to `duration`.
    Config,
    /// From a metric that the workers publish for each message.
    Metric(Series),
}
