//! What a fallback is worth: the same messages on Spot and On-Demand together, and on each alone.

use super::spot::Supply;
use super::trace::Trace;
use super::{Conditions, Experiment, Trial};
use crate::model::Scaler;

impl Experiment<'_> {
    /// The scaler on On-Demand alone, on Spot alone and on both; and KEDA's rule on both.
    pub fn run_on_spot(&self, trace: &Trace, supply: &Supply, progress: impl Fn(usize)) -> [Trial; 4] {
        let (fallback, runs) = (self.scaler.fallback.as_ref(), self.queue_lengths().len() + 4);
        let progress = || progress(runs);
        let dear = Scaler {
            price: fallback.and_then(|it| it.price),
            startup: fallback.and_then(|it| it.startup).or(self.scaler.startup),
            fallback: None,
            ..self.scaler.clone()
        };
        let startup = self.conditions.fallback.map_or(self.conditions.startup, |it| it.startup);
        let conditions = Conditions { startup, fallback: None, ..self.conditions.clone() };
        let on_demand = Experiment { scaler: &dear, conditions, ..*self };
        // Only the last hours of any history are the scaler's, so one queue length does for the rest.
        let length = self.queue_length.unwrap_or((self.recipe_target() / 2.0).max(1.0));
        // A budget changes what the scaler runs, and must not change what Spot has.
        let unlimited = Scaler { budget: None, ..dear.clone() };
        let unlimited = Experiment { scaler: &unlimited, conditions: on_demand.conditions.clone(), ..*self };
        let most = unlimited.configured(trace, length, &progress).score.peak;
        let on_demand = on_demand.configured(trace, length, &progress);

        let conditions = Conditions { spot: supply.limits(most), ..self.conditions.clone() };
        let both = Experiment { conditions: conditions.clone(), ..*self };
        let cheap = Scaler { fallback: None, ..self.scaler.clone() };
        let spot = Experiment { scaler: &cheap, conditions: Conditions { fallback: None, ..conditions }, ..*self };
        [
            Trial { rule: "on-demand", ..on_demand },
            Trial { rule: "spot", ..spot.configured(trace, length, &progress) },
            Trial { rule: "both", ..both.configured(trace, length, &progress) },
            both.best_keda(trace, &progress),
        ]
    }
}
