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
        let on_demand = Conditions { startup, fallback: None, ..self.conditions.clone() };
        // Only the last hours of any history are the scaler's, so one queue length does for the rest.
        let length = self.queue_length.unwrap_or((self.recipe_target() / 2.0).max(1.0));
        let run = |rule, scaler: &Scaler, conditions: &Conditions| {
            let trial = Experiment { scaler, conditions: conditions.clone(), ..*self }.configured(trace, length);
            progress();
            Trial { rule, ..trial }
        };
        // A budget changes what the scaler runs, and must not change what Spot has.
        let most = run("", &Scaler { budget: None, ..dear.clone() }, &on_demand).score.peak;
        let both = Conditions { spot: supply.limits(most), ..self.conditions.clone() };
        let cheap = Scaler { fallback: None, ..self.scaler.clone() };
        [
            run("on-demand", &dear, &on_demand),
            run("spot", &cheap, &Conditions { fallback: None, ..both.clone() }),
            run("both", self.scaler, &both),
            Experiment { conditions: both, ..*self }.best_keda(trace, &progress),
        ]
    }
}
