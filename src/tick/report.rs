//! What a tick read, decided and did.

use itertools::Itertools;
use serde::Serialize;

use crate::control::hosts::Step;
use crate::model::{Code, Counts, Datum, Extra, Failure, FleetState, Hold, Plan, Reason, Result, Scaler, Stage};

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub namespace: String,
    pub scalers: Vec<Outcome>,
    pub clusters: Vec<Outcome>,
    pub gauges: Vec<Outcome>,
}

/// Of one scaler, cluster or gauge.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub name: String,
    #[serde(flatten)]
    pub counts: Option<Counts>,
    /// The counts that may be higher than they say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub at_least: Vec<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_fleet: Option<FleetState>,
    #[serde(flatten)]
    pub plan: Option<Plan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    pub metrics: Vec<Datum>,
    pub reasons: Vec<Reason>,
    pub errors: Vec<Failure>,
    /// Tells scalers of one name apart in the logs of several functions.
    #[serde(skip)]
    pub fleet_name: Option<String>,
    #[serde(skip)]
    pub hold: Option<Hold>,
    #[serde(skip)]
    pub most_pressed: Option<QueueAge>,
}

/// The age of a queue's oldest message, and its promise, in seconds.
pub struct QueueAge {
    pub queue: String,
    pub age: f64,
    pub promise: f64,
}

impl QueueAge {
    /// The queue that has used most of its promise, given each one's place and age.
    pub fn most_pressed(scaler: &Scaler, ages: impl Iterator<Item = (usize, f64)>) -> Option<Self> {
        let promised = ages.filter_map(|(place, age)| {
            let queue = &scaler.queues[place];
            Some(Self { queue: queue.label.clone(), age, promise: queue.latency? })
        });
        promised.max_by(|a, b| (a.age / a.promise).total_cmp(&(b.age / b.promise)))
    }
}

impl Outcome {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn failed(name: &str, failure: Failure) -> Self {
        Self { errors: vec![failure], ..Self::new(name) }
    }

    /// The value, or else the failure is noted.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|failure| self.errors.push(failure)).ok()
    }

    /// The value of its main metric, if that is published.
    pub fn value(&self) -> Option<f64> {
        match &self.plan {
            Some(plan) => plan.measure.map(|measure| measure.value),
            None => self.metrics.first().map(|datum| datum.value),
        }
    }

    /// `status` reads these fields back.
    fn log(&self, kind: &str, namespace: &str) {
        let mut sentences =
            self.errors.iter().map(Failure::to_string).chain(self.reasons.iter().map(|r| r.text.clone()));
        let codes = self.reasons.iter().map(|reason| reason.code.name()).join(",");
        let no_plan = Plan::default();
        let (plan, counts) = (self.plan.as_ref().unwrap_or(&no_plan), self.counts.unwrap_or_default());
        let pressed = self.most_pressed.as_ref();
        let leaving = [Code::Quieten, Code::Draining, Code::Remove, Code::Drain, Code::Terminate];
        let draining = self.reasons.iter().filter(|reason| leaving.contains(&reason.code)).map(|it| it.text.clone());
        let draining = draining.reduce(|all, next| format!("{all} {next}"));
        // A level must be a constant.
        macro_rules! line {
            ($level:ident) => {
                tracing::$level!(
                    kind,
                    name = self.name,
                    namespace,
                    version = env!("CARGO_PKG_VERSION"),
                    fleet = self.fleet_name,
                    waiting = counts.waiting.number(),
                    running = counts.running.number(),
                    workers = self.fleet.map(|fleet| fleet.serving),
                    desired = self.fleet.map(|fleet| fleet.desired),
                    raw = plan.measure.map(|measure| measure.raw),
                    value = self.value(),
                    tracking_target = plan.target,
                    wanted = plan.wanted,
                    fallback = plan.fallback.as_ref().map(|order| order.wanted),
                    bound_by = plan.bound_by.map(Code::name),
                    oldest_seconds = plan.oldest_seconds,
                    queue = pressed.map(|pressed| &pressed.queue),
                    age = pressed.map(|pressed| pressed.age),
                    promise = pressed.map(|pressed| pressed.promise),
                    fallback_workers = self.fallback_fleet.map(|fleet| fleet.serving),
                    spent = plan.extra(Extra::Spent),
                    beliefs = plan.beliefs,
                    hold = self.hold.as_ref().map(ToString::to_string),
                    draining,
                    codes,
                    "{}",
                    sentences.join(" ")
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

    /// Each failure, with the name of what failed.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &Failure)> {
        self.outcomes().flat_map(|outcome| outcome.errors.iter().map(|failure| (outcome.name.as_str(), failure)))
    }

    /// One line for each outcome.
    pub fn log(&self) {
        for (kind, outcomes) in [("scaler", &self.scalers), ("cluster", &self.clusters), ("gauge", &self.gauges)] {
            for outcome in outcomes {
                outcome.log(kind, &self.namespace);
            }
        }
    }
}
