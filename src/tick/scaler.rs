//! One scaler's part in a tick: from what was read to a decision, and from that to a write.

use std::collections::{HashMap, HashSet};

use super::context::{Context, Past};
use super::{Readings, Tick};
use crate::config::Scaler;
use crate::control::history::{self, Ledger};
use crate::control::{self, Action, Decision, Memory, duration};
use crate::fleet::policy::{self, Policy};
use crate::fleet::{self, Roster};
use crate::io::publish::Datum;
use crate::model::failure::Result;
use crate::model::observation::{Counts, FleetState, Minute, Observation};
use crate::model::reason::Code;
use crate::source::Reading;
use crate::tick::report::Outcome;

pub struct State {
    pub scaler: Scaler,
    pub memory: Memory,
    pub roster: Roster,
    /// Absent if it could not be read.
    pub past: Option<Past>,
    /// By the source's place in the scaler.
    ledgers: HashMap<usize, Ledger>,
    policy: Option<Policy>,
}

impl State {
    pub fn new(scaler: &Scaler) -> Self {
        let (memory, roster) = Default::default();
        Self { scaler: scaler.clone(), memory, roster, past: None, ledgers: HashMap::new(), policy: None }
    }

    pub(super) fn decide(
        &mut self,
        tick: Tick,
        readings: &Readings,
        fleet: Option<Result<FleetState>>,
        context: Context,
    ) -> Outcome {
        let mut outcome = Outcome::new(&self.scaler.name);
        let queues = self.distinct_queues(readings, &mut outcome);
        let partial = !outcome.errors.is_empty();
        outcome.counts = queues.iter().map(|(_, reading)| reading.counts).reduce(Counts::plus);
        outcome.fleet = fleet.and_then(|fleet| outcome.keep(fleet));

        let errors_before_context = outcome.errors.len();
        if let Some(past) = context.past {
            self.past = outcome.keep(past);
        }
        self.policy = context.policy.and_then(|policy| outcome.keep(policy));
        let steps = context.steps.and_then(|steps| outcome.keep(steps));
        if let Some(recalled) = context.recalled.and_then(|recalled| outcome.keep(recalled)) {
            self.memory.restore(tick.now, recalled.demand, recalled.ordered);
        }

        let fleet_is_known = outcome.fleet.is_some() == self.scaler.fleet.is_some();
        let mut decision = Decision { unhealthy: true, ..Decision::default() };
        if let Some(counts) = outcome.counts.filter(|_| fleet_is_known) {
            let history = self.history(tick, &queues);
            let seen = Observation {
                now: tick.now,
                counts,
                partial,
                context_missing: outcome.errors.len() > errors_before_context,
                fleet: outcome.fleet,
                history: &history,
                timings: self.past.as_ref().map_or(&[], |past| &past.timings),
                policy_target: self.policy.as_ref().and_then(|policy| policy.target),
                steps: steps.map(|(rule, _)| rule),
                last_resize: steps.and_then(|(_, last_resize)| last_resize),
            };
            decision = control::decide(&self.scaler, tick.config.interval, &seen, &mut self.memory);
        }
        outcome.reasons.append(&mut decision.reasons);
        outcome.metrics = self.metrics(&tick.config.namespace, &decision);
        outcome.decision = Some(decision);
        outcome
    }

    /// The readings of this scaler's queues, each once, with their places among its sources.
    fn distinct_queues<'a>(&self, readings: &'a Readings, outcome: &mut Outcome) -> Vec<(usize, &'a Reading)> {
        let (mut queues, mut identities) = (Vec::new(), HashSet::new());
        for (place, source) in self.scaler.sources.iter().enumerate() {
            match readings.get(source) {
                Some(Ok(reading)) if identities.insert(&reading.identity) => {
                    outcome.errors.extend(reading.doubt.clone());
                    if reading.paused {
                        outcome
                            .reasons
                            .push(Code::Paused.because(format!("The jobs of the paused {source} are left out.")));
                    }
                    queues.push((place, reading));
                }
                Some(Err(failure)) => outcome.errors.push(failure.clone()),
                _ => {}
            }
        }
        queues
    }

    fn history(&mut self, tick: Tick, queues: &[(usize, &Reading)]) -> Vec<Minute> {
        if !self.scaler.reads_queue_history() {
            return Vec::new();
        }
        for &(place, reading) in queues {
            if let Some(totals) = reading.totals {
                let ledger = self.ledgers.entry(place).or_default();
                ledger.record(tick.now, totals, reading.counts.running(), duration::horizon(&self.scaler));
            }
        }
        let of_queue = |place: &usize| {
            let from_cloudwatch = || self.past.as_ref().map(|past| &past.minutes[*place][..]);
            self.ledgers.get(place).map(Ledger::minutes).or_else(from_cloudwatch).unwrap_or_default()
        };
        history::sum(&queues.iter().map(|(place, _)| of_queue(place)).collect::<Vec<_>>())
    }

    fn metrics(&self, namespace: &str, decision: &Decision) -> Vec<Datum> {
        let backlog = decision.measure.map(|measure| Datum::new(self.scaler.series(namespace), measure.value, "Count"));
        let extras = self.scaler.extras().filter_map(|extra| {
            Some(Datum::new(self.scaler.extra_series(namespace, extra), decision.extra(extra)?, extra.unit()))
        });
        backlog.into_iter().chain(extras).collect()
    }

    pub(super) async fn act(&self, tick: Tick<'_>, outcome: &Outcome) -> Result<()> {
        let (aws, Scaler { name, fleet, .. }) = (&tick.services.aws, &self.scaler);
        match (outcome.decision.as_ref().and_then(|decision| decision.action), fleet, &self.policy) {
            (Some(Action::Resize(size)), Some(fleet), _) => {
                let write = Box::pin(fleet::resize(aws, name, fleet, &self.roster, size, tick.now));
                tick.write_by.limit("resizing", fleet, write).await
            }
            (Some(Action::Retarget(target)), Some(fleet), Some(policy)) => {
                tick.write_by.limit("retargeting", fleet, Box::pin(policy::retarget(aws, policy, target))).await
            }
            _ => Ok(()),
        }
    }
}
