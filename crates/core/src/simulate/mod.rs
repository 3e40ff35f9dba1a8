//! A model world around the same decisions that the function makes.

mod cell;
mod conditions;
mod configured;
mod date;
mod dice;
pub mod gauntlet;
mod machines;
mod platform;
mod queues;
mod rivals;
mod score;
mod sight;
#[cfg(test)]
mod tests;
pub mod trace;
mod world;

use serde::Serialize;

pub use self::conditions::{Conditions, Incident, Mishaps, Span};
use self::configured::Configured;
pub use self::dice::Dice;
pub use self::platform::Platform;
use self::rivals::{Handover, Keda, Recipe};
pub use self::score::{QueueScore, Sample, Score};
use self::trace::Trace;
use self::world::Rule;
use crate::model::{DurationFrom, Fleet, HOUR, Mode, Promise, Scaler, policy_period};

/// The share of messages on time that counts as keeping the promise.
const GOOD_ENOUGH: f64 = 0.99;

/// Where a run has history, each rule takes the fleet over this long before scoring starts.
const TAKEOVER: f64 = 2.0 * HOUR;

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

#[derive(Debug, Serialize)]
pub struct Trial {
    pub rule: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_length: Option<f64>,
    #[serde(flatten)]
    pub score: Score,
    /// What the workers cost, where the scaler has a `price`.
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
        if matches!(from, DurationFrom::Metric(_)) {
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

impl Experiment<'_> {
    /// Runs the three rules. `progress` hears of each finished run, and of how many there will be.
    pub fn run(&self, trace: &Trace, progress: impl Fn(usize)) -> [Trial; 3] {
        let lengths = self.queue_length.map_or_else(|| self.queue_lengths(), |length| vec![length]);
        let run = |rule, queue_length, controller: &mut dyn Rule| {
            let (score, samples) = world::run(&trace.messages, &self.conditions, controller);
            progress(lengths.len() + 2);
            let money = self.scaler.price.map(|price| price * score.instance_minutes / 60.0);
            Trial { rule, queue_length, score, money, codes: None, samples }
        };
        let keda = |&length: &f64| run("keda", Some(length), &mut Keda::new(length));
        let merit = |trial: &Trial| (trial.score.on_time.min(GOOD_ENOUGH), -trial.score.instance_minutes);
        let better = |best: Trial, trial: Trial| if merit(&trial) > merit(&best) { trial } else { best };
        let keda = lengths[1..].iter().map(keda).fold(keda(&lengths[0]), better);

        let at = self.conditions.scored_from - TAKEOVER;
        let after_keda = |rule, then: &mut dyn Rule| {
            run(rule, None, &mut Handover::new(Keda::new(keda.queue_length.unwrap_or(1.0)), at, then))
        };
        let mut ours = Configured::new(self.scaler, trace.origin.unwrap_or(0.0), self.forget_every);
        let configured = after_keda("configured", &mut ours);
        let recipe = after_keda("recipe", &mut Recipe::new(self.recipe_target()));
        [Trial { codes: Some(ours.troubles()), ..configured }, recipe, keda]
    }

    fn recipe_target(&self) -> f64 {
        self.conditions.tightest() / self.duration * self.conditions.concurrency as f64
    }

    /// From 1 in steps of a quarter, up to twice what one worker can finish within the latency.
    fn queue_lengths(&self) -> Vec<f64> {
        let next = |&length: &f64| Some((length * 1.25).round().max(length + 1.0));
        std::iter::successors(Some(1.0), next)
            .take_while(|&length| length <= (2.0 * self.recipe_target()).max(1.0))
            .collect()
    }
}
