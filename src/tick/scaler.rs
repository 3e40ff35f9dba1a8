//! One scaler's part in a tick: observe, decide, read what the plan is curious about, decide again, act.

use std::collections::HashSet;
use std::rc::Rc;

use futures_util::future::{OptionFuture, join_all};
use tokio::time::Instant;

use super::act::{self, FRESH_READING};
use super::alerts;
use super::context::Tick;
use super::fleets::Watch;
use super::holds::HoldStatus;
use super::past::{self, Past};
use super::report::{Outcome, QueueAge};
use crate::config::step_rule;
use crate::control::{self, Memory};
use crate::fleet::policy::{self, Policy};
use crate::fleet::{self, FleetReading};
use crate::model::{Action, Context, Count, Counts, Datum, Failure, Mode, Need, Plan, QueueState, Reading, Result};
use crate::model::{FleetReport, Order, Safeguards, Scaler, Snapshot, Stage, StepRule, Steps, Time};
use crate::source::{ReadOptions, Round};

/// What a scaler keeps between ticks.
pub struct State {
    pub settings: Scaler,
    memory: Memory,
    past: Past,
    /// Of the first fleet, and of the fallback.
    watches: [Watch; 2],
    has_failed: bool,
    /// The last tick at which it had room to read history.
    served_at: Time,
}

/// What was read at this tick.
#[derive(Default)]
struct Observation {
    /// By queue. One that failed has failed counts, and a second spelling of a queue has no entry.
    readings: Vec<(usize, Rc<Reading>)>,
    fleet: Option<FleetReading>,
    fallback: Option<FleetReading>,
    policy: Option<Policy>,
    steps: Option<StepRule>,
    last_resize: Option<Time>,
    hold_status: HoldStatus,
    context: Context,
}

impl Observation {
    fn keep<T>(&mut self, result: Result<T>, outcome: &mut Outcome) -> Option<T> {
        outcome.keep(result.inspect_err(|_| self.context = Context::Unreadable))
    }
}

impl State {
    pub fn new(scaler: &Scaler) -> Self {
        let (memory, past, watches) = Default::default();
        Self { settings: scaler.clone(), memory, past, watches, has_failed: false, served_at: 0.0 }
    }

    /// Those that failed go last, so that however many hang, they crowd out no others.
    pub fn turn(&self) -> (bool, u64) {
        (self.has_failed, self.served_at as u64)
    }

    pub async fn run(&mut self, tick: &Tick<'_>, scaler: &Scaler) -> Outcome {
        let (mut outcome, needs, began) = (Outcome::new(&scaler.name), scaler.needs(), Instant::now());
        let mut seen = self.observe(tick, scaler, &needs, &mut outcome).await;
        let mut plan = Plan { unhealthy: true, ..Plan::default() };
        if seen.fleet.is_some() == scaler.fleet().is_some() {
            let mut decided = self.decide(tick, scaler, &seen);
            if Box::pin(self.look_closer(tick, scaler, &needs, &decided.0, &mut seen, &mut outcome)).await {
                decided = self.decide(tick, scaler, &seen);
            }
            let desired = seen.fleet.as_ref().map_or(0, |found| found.state.desired);
            if decided.0.shrinks(desired) && scaler.exit().is_none() && began.elapsed().as_secs_f64() > FRESH_READING {
                let again = Round::new(tick.services, tick.connections, tick.write_by.halfway());
                seen.readings = Box::pin(read_queues(&again, scaler, &mut outcome)).await;
                decided = self.decide(tick, scaler, &seen);
            }
            (plan, self.memory) = decided;
            if !tick.dry_run {
                plan = Box::pin(self.act(tick, scaler, &seen, plan, &mut outcome)).await;
            }
        } else {
            self.memory = std::mem::take(&mut self.memory).blinded(tick.now);
        }
        self.has_failed = !outcome.errors.is_empty();
        let ages = seen.readings.iter().filter_map(|(place, it)| Some((*place, self.age(*place, it, tick.now)?)));
        outcome.most_pressed = QueueAge::most_pressed(scaler, ages);
        describe(scaler, &seen, plan, outcome)
    }

    fn age(&self, place: usize, reading: &Reading, now: Time) -> Option<f64> {
        reading.age.or(self.past.age(place, now))
    }

    async fn observe(
        &mut self,
        tick: &Tick<'_>,
        scaler: &Scaler,
        needs: &[Need<'_>],
        outcome: &mut Outcome,
    ) -> Observation {
        let (aws, fleet) = (&tick.services.aws, scaler.fleet());
        let policy = needs
            .iter()
            .find_map(|need| if let Need::Policy(fleet, name) = *need { Some((fleet, name)) } else { None });
        let ([first, second], fallback) = (&mut self.watches, scaler.fleets().nth(1));
        let (readings, found, found_fallback, hold_status, policy, steps) = tokio::join!(
            read_queues(&tick.queues, scaler, outcome),
            OptionFuture::from(fleet.map(|fleet| first.read(tick, fleet))),
            OptionFuture::from(fallback.map(|fleet| Box::pin(second.read(tick, fleet)))),
            Box::pin(tick.holds.look_up(aws, &scaler.name, tick.now, tick.read_by)),
            OptionFuture::from(policy.map(|(fleet, name)| {
                Box::pin(tick.read_by.limit(
                    "reading the policy",
                    fleet,
                    policy::tracking(aws, fleet, name, &scaler.metric.series),
                ))
            })),
            Box::pin(steps(tick, scaler)),
        );
        let found = found.and_then(|found| outcome.keep(found));
        outcome.errors.extend(hold_status.mistake.clone());
        let context = if hold_status.is_unknown { Context::Unreadable } else { Context::Whole };
        let mut seen = Observation { readings, hold_status, context, ..Observation::default() };
        seen.policy = policy.and_then(|policy| seen.keep(policy, outcome));
        seen.steps = steps.and_then(|steps| seen.keep(steps, outcome));
        let mut found = [found, found_fallback.and_then(|found| seen.keep(found, outcome))];
        for ((fleet, watch), found) in scaler.fleets().zip(&mut self.watches).zip(&mut found) {
            if let Some(found) = found {
                let completed = Box::pin(watch.complete(tick, fleet, needs, found, outcome)).await;
                seen.keep(completed, outcome);
            }
        }
        [seen.fleet, seen.fallback] = found;

        for need in needs {
            let Need::Age(place, queue) = *need else { continue };
            let reading = seen.readings.iter().find(|(at, reading)| *at == place && reading.counts != Counts::FAILED);
            if let Some(((_, reading), latency)) = reading.zip(scaler.queues[place].latency) {
                outcome.keep(Box::pin(self.past.update_age(tick, place, queue, reading, latency)).await);
            }
        }
        seen
    }

    fn decide(&self, tick: &Tick, scaler: &Scaler, seen: &Observation) -> (Plan, Memory) {
        let queues = seen.readings.iter().map(|(place, reading)| QueueState {
            place: *place,
            reading,
            history: self.past.minutes(*place),
            age: self.age(*place, reading, tick.now),
        });
        let safeguards = self
            .watches
            .iter()
            .zip([&seen.fleet, &seen.fallback])
            .filter_map(|(watch, found)| Some(watch.safeguards(found.as_ref()?)));
        let snapshot = Snapshot {
            now: tick.now,
            queues: queues.collect(),
            fleet: seen.fleet.as_ref().map(|found| found.state),
            members: seen.fleet.as_ref().map_or(&[], |found| &found.members),
            fallback: seen.fallback.as_ref().map(|found| FleetReport {
                state: found.state,
                members: &found.members,
                refusal: found.refusal.as_ref(),
            }),
            refusal: seen.fleet.as_ref().and_then(|found| found.refusal.as_ref()),
            safeguards: safeguards.reduce(Safeguards::and).unwrap_or_default(),
            context: seen.context,
            timings: &self.past.timings,
            policy_target: seen.policy.as_ref().and_then(|policy| policy.target),
            steps: seen.steps,
            last_resize: seen.last_resize,
            hold: seen.hold_status.hold.as_ref(),
            is_hold_unknown: seen.hold_status.is_unknown,
        };
        control::decide(scaler, &snapshot, &self.memory)
    }

    /// Reads what could change `plan`, as far as there is room. Returns whether to decide again.
    async fn look_closer(
        &mut self,
        tick: &Tick<'_>,
        scaler: &Scaler,
        needs: &[Need<'_>],
        plan: &Plan,
        seen: &mut Observation,
        outcome: &mut Outcome,
    ) -> bool {
        let wants_history =
            plan.history_request.is_some_and(|request| self.past.is_older_than(request.within, tick.now));
        let history_reads = if wants_history { Past::reads(needs) } else { 0 };
        let recall_reads = if self.memory.needs_recall(tick.now) { past::recall_reads(needs) } else { 0 };
        let changes = plan.wanted.zip(seen.fleet.as_ref()).is_some_and(|(size, found)| size != found.state.desired);
        let is_urgent =
            plan.history_request.map_or(scaler.sets_size(), |request| request.urgent) && (changes || wants_history);
        let mut has_news = history_reads + recall_reads > 0;

        if !tick.allowance.take(history_reads + recall_reads, is_urgent) {
            if is_urgent && seen.context == Context::Whole {
                seen.context = Context::Deferred;
            }
        } else if has_news {
            self.served_at = tick.now;
            let (history, recalled) = tokio::join!(
                OptionFuture::from((history_reads > 0).then(|| self.past.read(tick, scaler, needs))),
                OptionFuture::from((recall_reads > 0).then(|| past::recall(tick, scaler, needs))),
            );
            history.map(|read| seen.keep(read, outcome));
            if let Some(recalled) = recalled.and_then(|recalled| seen.keep(recalled, outcome)) {
                self.memory = self.memory.recalling(scaler, tick.now, recalled);
            }
        }
        let fleet = scaler.fleet().filter(|fleet| needs.contains(&Need::LastResize(fleet)));
        if let Some((fleet, found)) = fleet.zip(seen.fleet.as_ref()).filter(|_| changes || has_news || plan.departs()) {
            let read = fleet::last_resize(&tick.services.aws, fleet, found);
            let read = tick.read_by.limit("reading the last resize", fleet, read).await;
            (seen.last_resize, has_news) = (seen.keep(read, outcome).flatten(), true);
        }
        let fleets = scaler.fleets().zip([&seen.fleet, &seen.fallback]).zip(&mut self.watches);
        for ((fleet, found), watch) in fleets {
            if let Some(found) =
                found.as_ref().filter(|_| plan.seeks_safeguards && needs.contains(&Need::Safeguards(fleet)))
            {
                has_news |= watch.update_safeguards(tick, (fleet, found), outcome).await;
            }
        }
        has_news
    }

    async fn act(
        &mut self,
        tick: &Tick<'_>,
        scaler: &Scaler,
        seen: &Observation,
        plan: Plan,
        outcome: &mut Outcome,
    ) -> Plan {
        let (Some(fleet), Some(found)) = (scaler.fleet(), &seen.fleet) else { return plan };
        if let (Some(Action::Retarget(target)), Some(policy)) = (plan.action, &seen.policy) {
            let write = Box::pin(policy::retarget(&tick.services.aws, policy, target));
            outcome.keep(tick.write_by.limit("retargeting", fleet, write).await);
            return plan;
        }
        let [first, second] = &mut self.watches;
        let resize =
            |fleet, found, plan, watch| act::resize(tick, (scaler, fleet), (&seen.readings, found), plan, watch);
        let of_fallback = scaler.fleets().nth(1).zip(seen.fallback.as_ref()).zip(plan.fallback.clone());
        let ((plan, failures), second) = tokio::join!(
            Box::pin(resize(fleet, found, plan, &mut first.known_members)),
            OptionFuture::from(of_fallback.map(|((fleet, found), order)| Box::pin(resize(
                fleet,
                found,
                order.into(),
                &mut second.known_members
            )))),
        );
        outcome.errors.extend(failures);
        let Some((second, failures)) = second else { return plan };
        outcome.errors.extend(failures);
        let fallback =
            Some(Order { wanted: second.wanted.unwrap_or(0), action: second.action, departures: second.departures });
        Plan { fallback, reasons: [plan.reasons, second.reasons].concat(), ..plan }
    }
}

async fn read_queues(round: &Round<'_>, scaler: &Scaler, outcome: &mut Outcome) -> Vec<(usize, Rc<Reading>)> {
    let wishes = ReadOptions::of(scaler);
    let results = join_all(scaler.sources().map(|source| Box::pin(round.read(source, wishes)))).await;
    let mut identities = HashSet::new();
    let readings = results.into_iter().enumerate().filter_map(|(place, result)| match outcome.keep(result) {
        Some(reading) => identities.insert(reading.identity.clone()).then_some((place, reading)),
        None => Some((place, Rc::new(Reading::of(Counts::FAILED)))),
    });
    let readings: Vec<_> = readings.collect();

    // A read that was cut short is no failure, unless it leaves the fleet blind.
    let waiting = readings.iter().map(|(_, reading)| reading.counts).sum::<Counts>().waiting;
    let doubtful = readings.iter().filter(|(_, reading)| reading.counts.waiting.may_be_higher());
    if let Some((place, why)) = doubtful.filter_map(|(place, reading)| Some((place, reading.doubt?))).next()
        && waiting == Count::AtLeast(0)
    {
        let fix = "The fleet may grow, but will not shrink until that is worked off";
        outcome.errors.push(Failure::new("counting", &scaler.queues[*place].source, why, fix));
    }
    readings
}

async fn steps(tick: &Tick<'_>, scaler: &Scaler) -> Option<Result<StepRule>> {
    match &scaler.mode {
        Mode::Steps { steps: Steps::Fixed(rule), .. } => Some(Ok(*rule)),
        Mode::Steps { steps: Steps::Live { parameter, base }, .. } => {
            Some(tick.parameter(parameter).await.and_then(|text| {
                let (resource, fix) = (format!("parameter {parameter:?}"), "The fleet is held until it is mended");
                step_rule(*base, &text).map_err(|problem| Failure::new("reading the steps", resource, problem, fix))
            }))
        }
        _ => None,
    }
}

fn describe(scaler: &Scaler, seen: &Observation, mut plan: Plan, mut outcome: Outcome) -> Outcome {
    plan.unhealthy |= !outcome.errors.is_empty();
    let counts: Counts = seen.readings.iter().map(|(_, reading)| reading.counts).sum();
    let backlog = plan.measure.map(|measure| Datum::new(scaler.metric.series.clone(), measure.value, "Count"));
    let extras =
        scaler.extras().filter_map(|extra| Some(Datum::new(scaler.series(extra), plan.extra(extra)?, extra.unit())));
    let unread = seen.readings.iter().filter(|(_, reading)| reading.counts == Counts::FAILED).map(|&(place, _)| place);
    let alerts = alerts::of(scaler, &plan, &Vec::from_iter(unread), outcome.errors.len());
    Outcome {
        counts: counts.waiting.number().map(|_| counts),
        at_least: Stage::ALL.into_iter().filter(|&stage| matches!(counts.of(stage), Count::AtLeast(_))).collect(),
        fleet: seen.fleet.as_ref().map(|found| found.state),
        fallback_fleet: seen.fallback.as_ref().map(|found| found.state),
        metrics: backlog.into_iter().chain(extras).chain(alerts).collect(),
        reasons: plan.reasons.drain(..).chain(outcome.reasons.drain(..)).collect(),
        plan: Some(plan),
        hold: seen.hold_status.hold.clone(),
        fleet_name: scaler.fleet().map(ToString::to_string),
        ..outcome
    }
}
