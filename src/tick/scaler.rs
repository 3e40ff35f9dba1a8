//! One scaler's part in a tick: it observes, lets the `Ticker` decide, and acts.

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
use crate::fleet::policy::{self, Policy};
use crate::fleet::{self, FleetReading};
use crate::model::{Action, Context, Count, Counts, Datum, Failure, Mode, Need, Plan, QueueState, Reading, Result};
use crate::model::{FleetReport, Order, Safeguards, Scaler, Snapshot, Stage, StepRule, Steps, Time};
use crate::source::{ReadOptions, Round};
use crate::ticker::{Answers, Questions, Senses, Ticker};

/// What a scaler keeps between ticks.
pub struct State {
    pub settings: Scaler,
    ticker: Ticker,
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
        let (ticker, past, watches) = Default::default();
        Self { settings: scaler.clone(), ticker, past, watches, has_failed: false, served_at: 0.0 }
    }

    /// Those that failed go last, so that however many hang, they crowd out no others.
    pub fn turn(&self) -> (bool, u64) {
        (self.has_failed, self.served_at as u64)
    }

    pub async fn run(&mut self, tick: &Tick<'_>, scaler: &Scaler) -> Outcome {
        let (mut outcome, needs, began) = (Outcome::new(&scaler.name), scaler.needs(), Instant::now());
        let seen = self.observe(tick, scaler, &needs, &mut outcome).await;
        let mut ticker = std::mem::take(&mut self.ticker);
        let mut reader = Reader { state: self, tick, scaler, needs: &needs, began, seen, outcome: &mut outcome };
        let mut plan = Box::pin(ticker.tick(scaler, &mut reader)).await;
        let seen = reader.seen;
        self.ticker = ticker;
        if !tick.dry_run {
            plan = Box::pin(self.act(tick, scaler, &seen, plan, &mut outcome)).await;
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
        let policy = needs.iter().find_map(|need| need.try_as_policy());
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

/// One scaler's reads at one tick.
struct Reader<'a, 'b> {
    state: &'a mut State,
    tick: &'a Tick<'b>,
    scaler: &'a Scaler,
    needs: &'a [Need<'a>],
    began: Instant,
    seen: Observation,
    outcome: &'a mut Outcome,
}

impl Senses for Reader<'_, '_> {
    fn snapshot(&self) -> Snapshot<'_> {
        let Self { state, tick, seen, .. } = self;
        let queues = seen.readings.iter().map(|(place, reading)| QueueState {
            place: *place,
            reading,
            history: state.past.minutes(*place),
            age: state.age(*place, reading, tick.now),
        });
        let safeguards = state
            .watches
            .iter()
            .zip([&seen.fleet, &seen.fallback])
            .filter_map(|(watch, found)| Some(watch.safeguards(found.as_ref()?)));
        Snapshot {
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
            timings: &state.past.timings,
            policy_target: seen.policy.as_ref().and_then(|policy| policy.target),
            steps: seen.steps,
            last_resize: seen.last_resize,
            hold: seen.hold_status.hold.as_ref(),
            is_hold_unknown: seen.hold_status.is_unknown,
        }
    }

    /// As far as CloudWatch's quota leaves room.
    async fn look_closer(&mut self, questions: Questions) -> Answers {
        let Self { state, tick, scaler, needs, seen, outcome, .. } = self;
        let history_reads = if questions.history { Past::reads(needs) } else { 0 };
        let recall_reads = if questions.recall { past::recall_reads(needs) } else { 0 };
        let mut answers = Answers { has_news: history_reads + recall_reads > 0, ..Answers::default() };

        if !tick.allowance.take(history_reads + recall_reads, questions.is_urgent) {
            if questions.is_urgent && seen.context == Context::Whole {
                seen.context = Context::Deferred;
            }
        } else if answers.has_news {
            state.served_at = tick.now;
            let (history, recalled) = tokio::join!(
                OptionFuture::from((history_reads > 0).then(|| state.past.read(tick, scaler, needs))),
                OptionFuture::from((recall_reads > 0).then(|| past::recall(tick, scaler, needs))),
            );
            answers.has_history = history.and_then(|read| seen.keep(read, outcome)).is_some();
            answers.recalled = recalled.and_then(|recalled| seen.keep(recalled, outcome));
        }
        let may_matter = questions.changes_fleet || answers.has_news;
        let fleet = scaler.fleet().filter(|fleet| may_matter && needs.contains(&Need::LastResize(fleet)));
        if let Some((fleet, found)) = fleet.zip(seen.fleet.as_ref()) {
            let read = fleet::last_resize(&tick.services.aws, fleet, found);
            let read = tick.read_by.limit("reading the last resize", fleet, read).await;
            (seen.last_resize, answers.has_news) = (seen.keep(read, outcome).flatten(), true);
        }
        for ((fleet, found), watch) in scaler.fleets().zip([&seen.fleet, &seen.fallback]).zip(&mut state.watches) {
            let is_sought = questions.safeguards && needs.contains(&Need::Safeguards(fleet));
            if let Some(found) = found.as_ref().filter(|_| is_sought) {
                answers.has_news |= watch.update_safeguards(tick, (fleet, found), outcome).await;
            }
        }
        answers
    }

    async fn recount(&mut self) -> bool {
        let is_old = self.began.elapsed().as_secs_f64() > FRESH_READING;
        if is_old {
            let again = Round::new(self.tick.services, self.tick.connections, self.tick.write_by.halfway());
            self.seen.readings = Box::pin(read_queues(&again, self.scaler, self.outcome)).await;
        }
        is_old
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
