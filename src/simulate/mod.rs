//! A model world around the same decisions that the function makes.

mod cell;
pub mod html;
mod rules;
#[cfg(test)]
mod tests;
pub mod trace;
mod world;

use serde::Serialize;

use self::rules::{Configured, Keda, Recipe};
use self::trace::Message;
pub use self::world::Conditions;
use self::world::{Sample, Score};
use crate::config::Scaler;

/// The share of messages on time that counts as keeping the promise.
const GOOD_ENOUGH: f64 = 0.99;

pub struct Experiment<'a> {
    pub scaler: &'a Scaler,
    pub interval: f64,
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
    pub outcome: Score,
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

impl Trial {
    pub fn label(&self) -> String {
        self.queue_length
            .map_or_else(|| self.rule.to_owned(), |length| format!("{} (queue length {length})", self.rule))
    }

    /// Rounded down, so that 100 % means all.
    pub fn percent_on_time(&self) -> String {
        format!("{:.1} %", (self.outcome.on_time * 1000.0 + 1e-9).floor() / 10.0)
    }
}

impl Experiment<'_> {
    /// Runs the three rules. `progress` hears of each finished run, and of how many there will be.
    pub fn run(&self, messages: &[Message], progress: impl Fn(usize)) -> [Trial; 3] {
        let lengths = self.queue_length.map_or_else(|| self.queue_lengths(), |length| vec![length]);
        let run = |rule, queue_length, controller: &mut dyn world::Rule| {
            let (outcome, samples) = world::run(messages, self.conditions, controller);
            progress(lengths.len() + 2);
            Trial { rule, queue_length, outcome, samples }
        };
        let configured = run("configured", None, &mut Configured::new(self.scaler, self.interval, self.forget_every));
        let recipe = run("recipe", None, &mut Recipe::new(self.recipe_target()));
        let keda = |&length: &f64| run("keda", Some(length), &mut Keda::new(length));
        let merit = |run: &Trial| (run.outcome.on_time.min(GOOD_ENOUGH), -run.outcome.instance_minutes);
        let better = |best: Trial, run: Trial| if merit(&run) > merit(&best) { run } else { best };
        [configured, recipe, lengths[1..].iter().map(keda).fold(keda(&lengths[0]), better)]
    }

    fn recipe_target(&self) -> f64 {
        self.conditions.latency / self.duration * f64::from(self.conditions.concurrency)
    }

    /// From 1 in steps of a quarter, up to twice what one worker can finish within the latency.
    fn queue_lengths(&self) -> Vec<f64> {
        let next = |&length: &f64| Some((length * 1.25).round().max(length + 1.0));
        std::iter::successors(Some(1.0), next)
            .take_while(|&length| length <= (2.0 * self.recipe_target()).max(1.0))
            .collect()
    }
}
