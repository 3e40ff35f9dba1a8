//! One scaler's keys, and the rules across them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::control::{ControlKeys, ModeInputs};
use super::fleet::FleetKeys;
use super::problem::{Problem, Under, require};
use super::purchase::{self, BudgetKeys, FallbackKeys};
use super::schedule::ScheduleKeys;
use super::series::{check_label, check_metric};
use super::source::SourceKeys;
use crate::model::{
    BacklogMetric, Bounds, DAY, Dimensions, Divisor, DurationFrom, Mode, Queue, ScaleIn, Scaler, Seconds, Series,
    Source, Stage, dimension,
};

const MOST_SOURCES: usize = 100;
const MOST_SCHEDULES: usize = 100;

const INSTEAD_OF_DRAIN: &str = "Use `when-idle`; or `gradual`, with workers that protect themselves while busy or \
    finish their job when told to stop";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Scaler")]
pub struct ScalerKeys {
    name: String,
    /// The queues that the fleet works.
    sources: Vec<SourceKeys>,
    /// If left out, the backlog itself is published, as QueueSize.
    fleet: Option<FleetKeys>,
    /// The messages that make up the backlog. Waiting and running if left out.
    count: Option<Vec<Stage>>,
    /// Messages that one worker, or one unit of weight, works on at once. One if left out.
    concurrency: Option<u32>,
    /// The promise: from a message's arrival until it is finished.
    latency: Option<Seconds>,
    /// The share of messages promised. Given it, direct keeps spare workers and gets ahead of work.
    on_time: Option<Share>,
    /// The mean time to process one message; a first guess where it is learned.
    duration: Option<Seconds>,
    /// Where direct and retarget learn the duration. From the queue if left out.
    duration_from: Option<DurationFrom>,
    /// The slowest ordinary message, where that is far above `duration`.
    longest: Option<Seconds>,
    /// From a worker's launch until it takes its first message; a first guess under direct, which assumes 2m for
    /// a group and 90s for ECS.
    startup: Option<Seconds>,
    /// The same for an instance from a warm pool. 45s if left out.
    warm_startup: Option<Seconds>,
    /// The policy's target, instead of deriving it from `latency` and `duration`.
    target: Option<f64>,
    min: Option<u32>,
    max: Option<u32>,
    /// Other bounds at set times.
    schedules: Option<Vec<ScheduleKeys>>,
    /// Publish if left out.
    control: Option<ControlKeys>,
    /// If left out, a busy worker may go only if it is protected, or has time to finish a slow job.
    scale_in: Option<ScaleIn>,
    /// A removed worker's time to finish. If left out, ECS's stopTimeout; or on a group, systemd's 90s.
    grace: Option<Seconds>,
    /// Under direct, the fleet is not made smaller than it needed to be within this time.
    cooldown: Option<Seconds>,
    /// The workers run under `guard`, so `stack` writes its permissions and its hook.
    #[serde(default)]
    guard: bool,
    /// Of one worker for an hour, for `simulate`, `report` and `budget`.
    price: Option<f64>,
    /// A second fleet, which gets only what `fleet` cannot deliver.
    fallback: Option<FallbackKeys>,
    /// A cap on a day's spending.
    budget: Option<BudgetKeys>,
    /// Publish the capacity wanted, and change no fleet or policy.
    #[serde(default)]
    shadow: bool,
    /// Also publish Unhealthy, 0 or 1, to page on. If left out, true where the scaler resizes its fleet.
    health: Option<bool>,
    metric: Option<MetricKeys>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Metric")]
struct MetricKeys {
    /// BacklogPerInstance if left out, or QueueSize with no fleet.
    name: Option<String>,
    /// Replaces the default, Scaler: the scaler's name.
    dimensions: Option<Dimensions>,
    workers: Option<Divisor>,
    #[serde(default)]
    round_up: bool,
}

/// Such as 99% or 0.99.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["string", "number"]))]
struct Share(f64);

impl TryFrom<String> for Share {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = text.trim_end_matches(['%', ' ']).trim().replace(',', ".").parse::<f64>().unwrap_or(0.0);
        let share = if number > 1.0 || text.contains('%') { number / 100.0 } else { number };
        let expected = || format!("expected a share from 50% to 100%, such as 99%, not {text:?}");
        (0.5..=1.0).contains(&share).then_some(Self(share)).ok_or_else(expected)
    }
}

impl ScalerKeys {
    pub fn resolve(mut self, namespace: &str, interval: f64) -> Result<Scaler, Problem> {
        check_label("name", &self.name, 255)?;
        self.check_numbers()?;
        let queues = self.queues()?;
        let fleet = self.fleet.map(|fleet| fleet.resolve(&self.name)).transpose()?;
        let fallback = self.fallback.map(|keys| keys.resolve(&self.name, fleet.as_ref()));
        let metric = self.metric.unwrap_or_default();
        let usual = if fleet.is_some() { "BacklogPerInstance" } else { "QueueSize" };
        let dimensions = metric.dimensions.unwrap_or_else(|| dimension("Scaler", &self.name));
        let series = Series::new(namespace, metric.name.as_deref().unwrap_or(usual), dimensions);
        check_metric(&series).under("metric")?;

        let bounds = Bounds { min: self.min.unwrap_or(0), max: self.max };
        let schedules = self
            .schedules
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, schedule)| schedule.resolve(bounds).under(index).under("schedules"));
        let schedules = schedules.collect::<Result<Vec<_>, _>>()?;
        require(schedules.is_empty() || fleet.is_some(), "schedules", "a schedule needs a `fleet` to set bounds on")?;
        let startup = self.startup.map(|startup| startup.0);
        let inputs = ModeInputs {
            queues: &queues,
            interval,
            startup,
            target: self.target,
            max: self.max,
            on_time: self.on_time.map(|share| share.0),
            duration_from: self.duration_from.unwrap_or(DurationFrom::Queue),
        };
        if let DurationFrom::Metric(series) = &inputs.duration_from {
            check_metric(series).under("duration_from.metric")?;
        }
        let mode = self.control.unwrap_or_default().resolve(fleet, &inputs)?;
        let target = match &mode {
            Mode::Publish { target, promise, .. } => target.or(promise.map(|promise| promise.target())),
            Mode::Retarget { retarget, .. } => Some(retarget.first_target),
            Mode::Count | Mode::Direct { .. } | Mode::Steps { .. } => self.target,
        };
        let no_target = "a schedule needs a target, to steer the fleet's policy; give `target`, \
            or `latency` and `duration`";
        let is_powerless = mode.is_publish() && target.is_none();
        require(schedules.is_empty() || !is_powerless, "schedules", no_target)?;
        let assumed_startup = match &mode {
            Mode::Direct { fleet, .. } if startup.is_none() => Some(fleet.abilities().usual_startup),
            _ => None,
        };
        let budget = self.budget.map(|keys| keys.resolve().under("budget"));
        let mut scaler = Scaler {
            name: self.name,
            queues,
            counted: self.count.unwrap_or_else(|| vec![Stage::Waiting, Stage::Running]),
            slots: self.concurrency.map_or(1.0, f64::from),
            mode,
            bounds,
            schedules,
            scale_in: self.scale_in.unwrap_or(ScaleIn::Gradual),
            grace: self.grace.map(|grace| grace.0),
            cooldown: self.cooldown.map_or(0.0, |cooldown| cooldown.0),
            guard: self.guard,
            startup: startup.or(assumed_startup),
            assumes_startup: assumed_startup.is_some(),
            interval,
            price: self.price,
            fallback: fallback.transpose().under("fallback")?,
            budget: budget.transpose()?,
            warm_startup: self.warm_startup.map(|startup| startup.0),
            shadow: self.shadow,
            health: false,
            metric: BacklogMetric {
                series,
                divisor: metric.workers.unwrap_or_default(),
                round_up: metric.round_up,
                target,
            },
        };
        scaler.health = self.health.unwrap_or(scaler.writes_size());
        if self.scale_in.is_none() && scaler.can_keep_workers() {
            scaler.scale_in = ScaleIn::WhenSafe;
        }
        require(
            scaler.mode.is_direct() || scaler.cooldown == 0.0,
            "cooldown",
            "it needs `control: direct`; `steps` has one of its own",
        )?;
        require(scaler.cooldown <= DAY / 2.0, "cooldown", "must be 12h or less")?;
        require(scaler.can_be_guarded() || !scaler.guard, "guard", "it needs a fleet, and replaces `scale_in: drain`")?;
        scaler.grace = scaler.grace.or(scaler.guards_wait().filter(|_| scaler.guard));
        check_drain(&scaler)?;
        purchase::check(&scaler)?;
        check_metric_name(&scaler)?;
        Ok(scaler)
    }

    fn check_numbers(&self) -> Result<(), Problem> {
        require((1..=MOST_SOURCES).contains(&self.sources.len()), "sources", format!("list 1 to {MOST_SOURCES}"))?;
        let schedules = self.schedules.as_ref().map_or(0, Vec::len);
        require(schedules <= MOST_SCHEDULES, "schedules", format!("list {MOST_SCHEDULES} at most"))?;
        require(self.count.as_ref().is_none_or(|c| !c.is_empty()), "count", "list waiting, running or delayed")?;
        require(self.concurrency != Some(0), "concurrency", "must be 1 or more")?;
        require(self.target.is_none_or(|target| target >= 1e-6), "target", "must be above 0")?;
        super::source_rules::check_times([self.latency, self.duration, self.longest])?;
        require(self.max.is_none() || self.min <= self.max, "min", "cannot be above `max`")
    }

    fn queues(&mut self) -> Result<Vec<Queue>, Problem> {
        let mut sources = Vec::new();
        for (item, keys) in std::mem::take(&mut self.sources).into_iter().enumerate() {
            let (listed, times) = keys.resolve().under(item).under("sources")?;
            sources.extend(listed.into_iter().map(|source| (source, times)));
        }
        require(sources.len() <= MOST_SOURCES, "sources", format!("list {MOST_SOURCES} queues at most"))?;
        let mut queues: Vec<Queue> = Vec::new();
        for (place, (mut source, [latency, duration, longest])) in sources.into_iter().enumerate() {
            let mut label = source.name().trim().escape_default().take(200).collect::<String>();
            if label.is_empty() || queues.iter().any(|queue| queue.label == label) {
                label = format!("{label}#{}", place + 1);
                // Nothing else tells two HTTP sources on one server apart in a message.
                if let Source::Http(http) = &mut source {
                    http.name.clone_from(&label);
                }
            }
            let seconds = |time: Option<Seconds>| time.map(|time| time.0);
            queues.push(Queue {
                source,
                label,
                latency: seconds(latency.or(self.latency)),
                duration: seconds(duration.or(self.duration)),
                longest: seconds(longest.or(self.longest.filter(|_| duration.is_none()))),
            });
        }
        Ok(queues)
    }
}

fn check_drain(scaler: &Scaler) -> Result<(), Problem> {
    if scaler.scale_in != ScaleIn::Drain {
        return Ok(());
    }
    let by_policy = format!("a policy cannot choose workers, so `drain` needs `direct` or `steps`. {INSTEAD_OF_DRAIN}");
    require(scaler.sets_size(), "scale_in", by_policy)?;
    let Some(blind) = scaler.sources().find(|source| source.offers().exit.is_none()) else { return Ok(()) };
    let why = format!(
        "the {blind} does not show which hosts hold a job and which are idle, as `drain` needs. {INSTEAD_OF_DRAIN}"
    );
    Err(Problem::new(why).under("scale_in"))
}

fn check_metric_name(scaler: &Scaler) -> Result<(), Problem> {
    let clashes = scaler.extras().any(|extra| scaler.series(extra) == scaler.metric.series);
    require(!clashes, "metric.name", "this scaler publishes another metric by that name; pick a different one")
}
