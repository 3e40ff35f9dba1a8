//! A model world around the same decisions that the function makes.

mod cell;
mod conditions;
mod configured;
mod date;
pub mod dice;
mod machines;
mod platform;
mod purchase;
mod queues;
pub mod rivals;
mod score;
mod sheet;
pub mod sight;
pub mod spot;
#[cfg(test)]
mod tests;
pub mod trace;
pub mod world;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use self::conditions::{Conditions, Fallback, Incident, Mishaps, Span, WarmPool};
pub use self::configured::Configured;
pub use self::dice::Dice;
pub use self::platform::Platform;
use self::rivals::{Handover, Keda, Policies};
pub use self::score::{QueueScore, Sample, Score};
use self::trace::Trace;
use self::world::Rule;
use crate::model::{DurationFrom, Fleet, HOUR, Mode, Promise, Scaler, policy_period};

/// The share of messages on time that counts as keeping the promise.
pub const GOOD_ENOUGH: f64 = 0.99;

/// Where a run has history, each rule takes the fleet over this long before scoring starts.
const TAKEOVER: f64 = 2.0 * HOUR;

/// For a scaler that does not say: a worker's start-up and SQS's visibility timeout, in seconds, and the largest fleet.
pub const USUAL_STARTUP: f64 = 90.0;
const USUAL_VISIBILITY: f64 = 30.0;
const USUAL_MAX: u32 = 1000;

pub struct Experiment<'a> {
    pub scaler: &'a Scaler,
    pub conditions: Conditions,
    /// The duration from which the recipe takes its target.
    pub duration: f64,
    /// KEDA's setting; searched for if absent.
    pub queue_length: Option<f64>,
    /// Seconds between losses of the function's memory.
    pub forget_every: Option<f64>,
}

#[derive(Serialize)]
pub struct Trial {
    pub rule: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_length: Option<f64>,
    #[serde(flatten)]
    pub score: Score,
    /// What the workers cost, where each fleet has a `price`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub money: Option<f64>,
    /// The reasons for which the scaler raised `Unhealthy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub codes: Option<Vec<String>>,
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

impl Trial {
    pub fn label(&self) -> String {
        self.queue_length
            .map_or_else(|| self.rule.to_owned(), |length| format!("{} (queue length {length})", self.rule))
    }
}

/// Rounded down, so that 100 % means all.
pub fn percent(share: f64) -> String {
    format!("{:.1} %", (share * 1000.0 + 1e-9).floor() / 10.0)
}

/// The scaler as the model can run it: live, with a fleet to act on, a target, and no workers' metric.
pub fn adapted(scaler: &Scaler, latency: f64, duration: f64, is_dated: bool) -> Scaler {
    let mut scaler = Scaler { shadow: false, ..scaler.clone() };
    let group = Fleet::Asg(String::new());
    let period = policy_period(scaler.fleet(), scaler.interval);
    let from_queue = |from: &mut DurationFrom| {
        if from.is_metric() {
            *from = DurationFrom::Queue;
        }
    };
    match &mut scaler.mode {
        Mode::Count => scaler.mode = Mode::Publish { fleet: group, target: None, promise: None },
        Mode::Retarget { retarget, .. } => from_queue(&mut retarget.group.duration_from),
        Mode::Direct { direct, .. } => direct.groups.iter_mut().for_each(|group| from_queue(&mut group.duration_from)),
        Mode::Publish { .. } | Mode::Steps { .. } => {}
    }
    if !scaler.sets_size() {
        scaler.metric.target.get_or_insert(Promise { latency, duration, startup: scaler.startup, period }.target());
    }
    scaler.schedules.retain(|_| is_dated);
    scaler
}

impl Conditions {
    /// The world as a scaler's settings describe it, with one fleet and no mishap.
    pub fn of(scaler: &Scaler) -> Result<Self> {
        let queues = scaler.queues.iter().map(|queue| Some((queue.label.clone(), queue.latency?)));
        let min = scaler.bounds.min;
        let max = scaler.highest_max(scaler.bounds.max.unwrap_or(USUAL_MAX.max(min)));
        ensure!(max <= 100_000, "the simulator takes a `max` up to 100000");
        Ok(Self {
            queues: queues.collect::<Option<_>>().context("a queue has no `latency`, which says what is on time")?,
            startup: scaler.startup.unwrap_or(USUAL_STARTUP),
            concurrency: scaler.slots as usize,
            min,
            max,
            grace: scaler.grace,
            platform: Platform { is_guarded: scaler.guard && scaler.guards_wait().is_none(), ..Platform::of(scaler) },
            mishaps: Mishaps { visibility: USUAL_VISIBILITY, ..Mishaps::default() },
            ..Self::default()
        })
    }
}

impl Experiment<'_> {
    /// Runs the scaler alone, or these policies in its place.
    pub fn run_one(&self, trace: &Trace, policies: Option<Policies>) -> Trial {
        match policies {
            Some(mut policies) => self.trial("policies", trace, &mut policies),
            None => self.configured(trace, 1.0),
        }
    }

    /// Runs the three rules. `progress` hears of each finished run, and of how many there will be.
    pub fn run(&self, trace: &Trace, progress: impl Fn(usize)) -> [Trial; 3] {
        let runs = self.queue_lengths().len() + 2;
        let progress = || progress(runs);
        let keda = self.best_keda(trace, &progress);
        let length = keda.queue_length.unwrap_or(1.0);
        let recipe = self.after_keda("recipe", trace, length, &mut Policies::recipe(self.recipe_target()));
        progress();
        let configured = self.configured(trace, length);
        progress();
        [configured, recipe, keda]
    }

    fn trial(&self, rule: &'static str, trace: &Trace, controller: &mut dyn Rule) -> Trial {
        let (score, samples) = world::run(&trace.messages, &self.conditions, controller);
        Trial { rule, queue_length: None, money: score.money(self.scaler), score, codes: None, samples }
    }

    fn best_keda(&self, trace: &Trace, progress: &dyn Fn()) -> Trial {
        let keda = |&length: &f64| {
            let trial = self.trial("keda", trace, &mut Keda::new(length));
            progress();
            Trial { queue_length: Some(length), ..trial }
        };
        let merit = |Trial { score, money, .. }: &Trial| {
            (score.on_time.min(GOOD_ENOUGH), -money.unwrap_or(0.0), -score.instance_minutes)
        };
        let better = |best: Trial, trial: Trial| if merit(&trial) > merit(&best) { trial } else { best };
        let lengths = self.queue_lengths();
        lengths[1..].iter().map(keda).fold(keda(&lengths[0]), better)
    }

    /// KEDA's rule, with this queue length, makes the history.
    fn after_keda(&self, rule: &'static str, trace: &Trace, length: f64, then: &mut dyn Rule) -> Trial {
        let at = self.conditions.scored_from - TAKEOVER;
        self.trial(rule, trace, &mut Handover { first: Some(Keda::new(length)), at, then })
    }

    fn configured(&self, trace: &Trace, length: f64) -> Trial {
        let mut ours = Configured::new(self.scaler, trace.origin.unwrap_or(0.0), self.forget_every);
        let trial = self.after_keda("configured", trace, length, &mut ours);
        Trial { codes: Some(Vec::from_iter(ours.troubles)), ..trial }
    }

    fn recipe_target(&self) -> f64 {
        self.conditions.tightest() / self.duration * self.conditions.concurrency as f64
    }

    /// The one that is given, or from 1 in steps of a quarter, up to twice what one worker can finish within the latency.
    fn queue_lengths(&self) -> Vec<f64> {
        if let Some(length) = self.queue_length {
            return vec![length];
        }
        let next = |&length: &f64| Some((length * 1.25).round().max(length + 1.0));
        std::iter::successors(Some(1.0), next)
            .take_while(|&length| length <= (2.0 * self.recipe_target()).max(1.0))
            .collect()
    }
}
