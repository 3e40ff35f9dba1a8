//! What a tick read, decided and did.

use serde::Serialize;

use crate::control::Decision;
use crate::control::hosts::Step;
use crate::io::publish::Datum;
use crate::model::failure::{Failure, Result};
use crate::model::observation::{Counts, FleetState};
use crate::model::reason::Reason;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub namespace: String,
    pub scalers: Vec<Outcome>,
    pub clusters: Vec<Outcome>,
    pub gauges: Vec<Outcome>,
}

/// Of one scaler, cluster or gauge.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub name: String,
    #[serde(flatten)]
    pub counts: Option<Counts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetState>,
    #[serde(flatten)]
    pub decision: Option<Decision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    pub metrics: Vec<Datum>,
    pub reasons: Vec<Reason>,
    pub errors: Vec<Failure>,
}

impl Outcome {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// The value, or else the failure is noted.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|failure| self.errors.push(failure)).ok()
    }

    /// The value of its main metric, if that is published.
    pub fn value(&self) -> Option<f64> {
        match &self.decision {
            Some(decision) => decision.measure.map(|measure| measure.value),
            None => self.metrics.first().map(|datum| datum.value),
        }
    }

    fn log(&self, kind: &str) {
        let sentences = self.errors.iter().map(Failure::to_string).chain(self.reasons.iter().map(|r| r.text.clone()));
        let codes = self.reasons.iter().map(|reason| reason.code.name()).collect::<Vec<_>>().join(",");
        let decision = self.decision.as_ref();
        let measure = decision.and_then(|decision| decision.measure);
        // A level must be a constant.
        macro_rules! line {
            ($level:ident) => {
                tracing::$level!(
                    kind,
                    name = self.name,
                    waiting = self.counts.map(|counts| counts.waiting),
                    running = self.counts.and_then(|counts| counts.running),
                    workers = self.fleet.map(|fleet| fleet.serving),
                    desired = self.fleet.map(|fleet| fleet.desired),
                    raw = measure.map(|measure| measure.raw),
                    value = self.value(),
                    tracking_target = decision.and_then(|decision| decision.target),
                    wanted = decision.and_then(|decision| decision.wanted),
                    codes,
                    "{}",
                    sentences.collect::<Vec<_>>().join(" ")
                )
            };
        }
        if !self.errors.is_empty() {
            line!(error);
        } else if self.reasons.iter().any(|reason| reason.code.is_warning()) {
            line!(warn);
        } else {
            line!(info);
        }
    }
}

impl Report {
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.scalers.iter().chain(&self.clusters).chain(&self.gauges)
    }

    pub fn outcomes_mut(&mut self) -> impl Iterator<Item = &mut Outcome> {
        self.scalers.iter_mut().chain(&mut self.clusters).chain(&mut self.gauges)
    }

    /// Each failure, with the name of what failed.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &Failure)> {
        self.outcomes().flat_map(|outcome| outcome.errors.iter().map(|failure| (outcome.name.as_str(), failure)))
    }

    /// One line for each outcome.
    pub fn log(&self) {
        for (kind, outcomes) in [("scaler", &self.scalers), ("cluster", &self.clusters), ("gauge", &self.gauges)] {
            outcomes.iter().for_each(|outcome| outcome.log(kind));
        }
    }
}
