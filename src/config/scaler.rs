//! One scaler's settings.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Control, Dimensions, Fleet, Seconds, Series, Source, dimension};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scaler {
    pub name: String,
    /// Their counts are summed.
    pub sources: Vec<Source>,
    /// If left out, the backlog itself is published, as QueueSize.
    pub fleet: Option<Fleet>,
    /// The messages that make up the backlog. Waiting and running if left out.
    pub count: Option<Vec<Stage>>,
    /// Messages that one worker, or one unit of weight, holds at once. One if left out.
    pub concurrency: Option<u32>,
    /// The promise: from a message's arrival until it is finished.
    pub latency: Option<Seconds>,
    /// The mean time to process one message; a first guess where it is learned.
    pub duration: Option<Seconds>,
    /// Where direct and retarget learn the duration.
    #[serde(default)]
    pub duration_from: DurationFrom,
    /// The slowest ordinary message, where that is far above `duration`.
    pub longest: Option<Seconds>,
    /// From a worker's launch until it takes its first message.
    pub startup: Option<Seconds>,
    /// The policy's target, instead of deriving it from `latency` and `duration`.
    pub target: Option<f64>,
    pub min: Option<u32>,
    pub max: Option<u32>,
    #[serde(default)]
    pub control: Control,
    pub scale_in: Option<ScaleIn>,
    /// Publish the capacity wanted, and change no fleet or policy.
    #[serde(default)]
    pub shadow: bool,
    /// Also publish Unhealthy, 0 or 1, to page on.
    #[serde(default)]
    pub health: bool,
    #[serde(default)]
    pub metric: Metric,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    Running,
    Delayed,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DurationFrom {
    /// From messages in flight and completions, where the queue counts them.
    #[default]
    Queue,
    /// Pinned to `duration`.
    Config,
    /// From a metric that the workers publish for each message.
    Metric(Series),
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ScaleIn {
    /// Down to the number of busy workers. AWS may still pick a busy one.
    Gradual,
    /// Only while nothing runs.
    WhenIdle,
    Never,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    /// BacklogPerInstance if left out, or QueueSize with no fleet.
    pub name: Option<String>,
    /// Replaces the default, Scaler: the scaler's name.
    pub dimensions: Option<Dimensions>,
    #[serde(default)]
    pub workers: Workers,
    #[serde(default)]
    pub round_up: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Workers {
    /// InService instances or running tasks.
    #[default]
    Serving,
    /// Every instance, whatever its state.
    All,
}

impl Scaler {
    pub fn counts(&self, stage: Stage) -> bool {
        self.count.as_ref().map_or(stage != Stage::Delayed, |stages| stages.contains(&stage))
    }

    pub fn concurrency(&self) -> f64 {
        self.concurrency.map_or(1.0, f64::from)
    }

    pub fn is_on_ecs(&self) -> bool {
        matches!(self.fleet, Some(Fleet::EcsService(_) | Fleet::EcsTasks(_)))
    }

    pub fn runs_tasks(&self) -> bool {
        matches!(self.fleet, Some(Fleet::EcsTasks(_)))
    }

    pub fn writes_size(&self) -> bool {
        self.control.resizes() && !self.shadow
    }

    /// True if a target-tracking policy is meant to size the fleet.
    pub fn is_tracked(&self) -> bool {
        !self.control.resizes() && self.fleet.is_some() && !self.runs_tasks()
    }

    /// Direct needs arrivals and completions even where the duration comes from elsewhere.
    pub fn reads_queue_history(&self) -> bool {
        self.control == Control::Direct || (self.control.learns() && self.duration_from == DurationFrom::Queue)
    }

    /// The backlog metric.
    pub fn series(&self, namespace: &str) -> Series {
        let usual = if self.fleet.is_some() { "BacklogPerInstance" } else { "QueueSize" };
        let dimensions = self.metric.dimensions.clone().unwrap_or_else(|| dimension("Scaler", &self.name));
        Series::new(namespace, self.metric.name.as_deref().unwrap_or(usual), dimensions)
    }

    pub fn extra_series(&self, namespace: &str, extra: Extra) -> Series {
        Series::new(namespace, extra.name(), dimension("Scaler", &self.name))
    }

    /// Each is billed, so a scaler publishes only those that its mode needs.
    pub fn extras(&self) -> impl Iterator<Item = Extra> {
        [
            (Extra::Demand, self.control == Control::Direct),
            (Extra::Wanted, self.fleet.is_some() && (self.shadow || self.runs_tasks() && self.control.resizes())),
            (Extra::Duration, self.control.learns()),
            (Extra::Target, matches!(self.control, Control::Retarget(_))),
            (Extra::Unhealthy, self.health),
        ]
        .into_iter()
        .filter_map(|(extra, needed)| needed.then_some(extra))
    }
}

/// What a scaler may publish beside its backlog.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extra {
    Demand,
    Wanted,
    Duration,
    Target,
    Unhealthy,
}

impl Extra {
    pub fn name(self) -> &'static str {
        match self {
            Self::Demand => "WorkersInDemand",
            Self::Wanted => "WantedCapacity",
            Self::Duration => "Duration",
            Self::Target => "Target",
            Self::Unhealthy => "Unhealthy",
        }
    }

    pub fn unit(self) -> &'static str {
        if self == Self::Duration { "Seconds" } else { "Count" }
    }
}
