//! One scaler's part in a tick: it observes, lets the `Ticker` decide, and acts.

use std::collections::HashSet;
use std::rc::Rc;

use futures_util::future::{OptionFuture, join_all};
use tokio::time::Instant;

use super::alerts;
use super::context::Tick;
use super::fleets::{FRESH_READING, FleetMemory, SeenFleet};
use super::holds::HoldStatus;
use super::past::{self, Past};
use super::report::{Outcome, QueueAge};
use crate::config::step_rule;
use crate::fleet;
use crate::fleet::policy::{self, Policy};
use crate::model::{
    Action, Context, Count, Counts, Datum, Extra, Failure, Mode, Need, Order, Plan, QueueState, Reading, Result,
    Safeguards, Scaler, Snapshot, Stage, StepRule, Steps, Time,
};
use crate::source::Round;
use crate::ticker::{Answers, Questions, Senses, Ticker};

/// What a scaler keeps between ticks.
#[derive(Default)]
pub struct State {
    ticker: Ticker,
    past: Past,
    /// Of the first fleet, and of the fallback.
    fleets: [FleetMemory; 2],
    has_failed: bool,
}

/// One scaler at one tick.
struct Turn<'a> {
    tick: &'a Tick<'a>,
    scaler: &'a Scaler,
    needs: Vec<Need<'a>>,
    began: Instant,
    past: &'a mut Past,
    /// The first and the fallback, if they could be read.
    fleets: [Option<SeenFleet<'a>>; 2],
    seen: Observation,
}

/// What was read beside the fleets, and what has gone wrong so far.
#[derive(Default)]
struct Observation {
    /// By queue. One that failed has failed counts, and a second spelling of a queue has no entry.
    readings: Vec<(usize, Rc<Reading>)>,
    policy: Option<Policy>,
    steps: Option<StepRule>,
    last_resize: Option<Time>,
    holds: HoldStatus,
    context: Context,
    outcome: Outcome,
}

impl Observation {
    /// For a read without which the fleet must not shrink.
    fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        self.outcome.keep(result.inspect_err(|_| self.context = Context::Unreadable))
    }

    fn counts(&self) -> Counts {
        self.readings.iter().map(|(_, reading)| reading.counts).sum()
    }

    async fn read_queues(&mut self, round: &Round<'_>, scaler: &Scaler) {
        let (results, mut identities) = (round.read_all(scaler).await, HashSet::new());
        let readings = results.into_iter().enumerate().filter_map(|(place, result)| match self.outcome.keep(result) {
            Some(reading) => identities.insert(reading.identity.clone()).then_some((place, reading)),
            None => Some((place, Rc::new(Reading::of(Counts::FAILED)))),
        });
        self.readings = readings.collect();
        // A read that was cut short is no failure, unless it leaves the fleet blind.
        let mut doubtful = self.readings.iter().filter(|(_, reading)| reading.counts.waiting.may_be_higher());
        if let Some((place, why)) = doubtful.find_map(|(place, reading)| Some((*place, reading.doubt?)))
            && self.counts().waiting == Count::AtLeast(0)
        {
            let fix = "The fleet may grow, but will not shrink until that is worked off";
            self.outcome.errors.push(Failure::new("counting", &scaler.queues[place].source, why, fix));
        }
    }
}

impl State {
    /// Those that failed go last, so that however many hang, they crowd out no others.
    pub fn order(&self) -> (bool, u64) {
        (self.has_failed, self.past.served_at as u64)
    }

    pub async fn run(&mut self, tick: &Tick<'_>, scaler: &Scaler) -> Outcome {
        let mut turn = Turn {
            tick,
            scaler,
            needs: scaler.needs(),
            began: Instant::now(),
            past: &mut self.past,
            fleets: [None, None],
            seen: Observation::default(),
        };
        turn.observe(&mut self.fleets).await;
        let mut plan = Box::pin(self.ticker.tick(scaler, &mut turn)).await;
        if !tick.dry_run {
            plan = Box::pin(turn.act(plan)).await;
        }
        self.has_failed = !turn.seen.outcome.errors.is_empty();
        turn.describe(plan)
    }
}

impl<'a> Turn<'a> {
    async fn observe(&mut self, memories: &'a mut [FleetMemory; 2]) {
        let Self { tick, scaler, needs, past, fleets, seen, .. } = self;
        let read_fleets = scaler.fleets().zip(memories).map(|(fleet, memory)| memory.read(tick, fleet));
        let read_policy = needs.iter().find_map(|need| need.try_as_policy()).map(|(fleet, name)| {
            let read = policy::tracking(&tick.services.aws, fleet, name, &scaler.metric.series);
            tick.read_by.limit("reading the policy", fleet, read)
        });
        let ((), found, holds, policy, steps) = tokio::join!(
            seen.read_queues(&tick.queues, scaler),
            join_all(read_fleets),
            Box::pin(tick.holds.look_up(&tick.services.aws, scaler, tick.now, tick.read_by)),
            OptionFuture::from(read_policy),
            Box::pin(steps(tick, scaler)),
        );
        let mut found = found.into_iter();
        fleets[0] = found.next().and_then(|first| seen.outcome.keep(first));
        seen.outcome.errors.extend(holds.mistake.clone());
        seen.context = if holds.is_unknown { Context::Unreadable } else { Context::Whole };
        seen.holds = holds;
        seen.policy = policy.and_then(|policy| seen.keep(policy));
        seen.steps = steps.and_then(|steps| seen.keep(steps));
        fleets[1] = found.next().and_then(|fallback| seen.keep(fallback));
        for fleet in fleets.iter_mut().flatten() {
            let completed = Box::pin(fleet.complete(needs, &mut seen.outcome)).await;
            seen.keep(completed);
        }
        for (place, queue) in needs.iter().filter_map(|need| need.try_as_age()) {
            let reading = seen.readings.iter().find(|(at, reading)| *at == place && reading.counts != Counts::FAILED);
            if let Some(((_, reading), latency)) = reading.zip(scaler.queues[place].latency) {
                seen.outcome.keep(Box::pin(past.update_age(tick, place, queue, reading, latency)).await);
            }
        }
    }

    async fn act(&mut self, plan: Plan) -> Plan {
        let Self { tick, scaler, fleets: [Some(first), fallback], seen, .. } = self else { return plan };
        if let (Some(Action::Retarget(target)), Some(policy)) = (plan.action, &seen.policy) {
            let write = policy::retarget(&tick.services.aws, policy, target);
            seen.outcome.keep(tick.write_by.limit("retargeting", first.fleet, write).await);
            return plan;
        }
        let order = fallback.as_mut().zip(plan.fallback.clone());
        let order = order.map(|(fallback, order)| Box::pin(fallback.resize(scaler, &seen.readings, order.into())));
        let ((plan, failures), second) =
            tokio::join!(first.resize(scaler, &seen.readings, plan), OptionFuture::from(order));
        seen.outcome.errors.extend(failures);
        let Some((Plan { wanted, action, departures, reasons, .. }, failures)) = second else { return plan };
        seen.outcome.errors.extend(failures);
        let fallback = Some(Order { wanted: wanted.unwrap_or(0), action, departures });
        Plan { fallback, reasons: [plan.reasons, reasons].concat(), ..plan }
    }

    fn describe(self, mut plan: Plan) -> Outcome {
        let (scaler, snapshot, counts) = (self.scaler, self.snapshot(), self.seen.counts());
        let errors = self.seen.outcome.errors.len();
        plan.unhealthy |= errors > 0;
        let backlog = plan.measure.map(|measure| Datum::new(scaler.metric.series.clone(), measure.value, "Count"));
        let datum = |extra: Extra, value| Datum::new(scaler.series(extra), value, extra.unit());
        let extras = scaler.extras().filter_map(|extra| Some(datum(extra, plan.extra(extra)?)));
        let unread = snapshot.queues.iter().filter(|it| it.reading.counts == Counts::FAILED).map(|it| it.place);
        let alerts = alerts::of(scaler, &plan, &Vec::from_iter(unread), errors);
        let reminder = self.seen.holds.is_held_still.then(|| datum(Extra::Held, 1.0));
        let ages = snapshot.queues.iter().filter_map(|queue| Some((queue.place, queue.age?)));
        Outcome {
            name: scaler.name.clone(),
            counts: counts.waiting.number().map(|_| counts),
            at_least: Stage::ALL.into_iter().filter(|&stage| matches!(counts.of(stage), Count::AtLeast(_))).collect(),
            fleet: snapshot.fleet,
            fallback_fleet: snapshot.fallback.map(|fallback| fallback.state),
            metrics: backlog.into_iter().chain(extras).chain(alerts).chain(reminder).collect(),
            most_pressed: QueueAge::most_pressed(scaler, ages),
            reasons: [plan.reasons.split_off(0), self.seen.outcome.reasons, self.seen.holds.warnings].concat(),
            plan: Some(plan),
            hold: self.seen.holds.hold,
            fleet_name: scaler.fleet().map(ToString::to_string),
            ..self.seen.outcome
        }
    }
}

impl Senses for Turn<'_> {
    fn snapshot(&self) -> Snapshot<'_> {
        let Self { tick, past, fleets, seen, .. } = self;
        let queues = seen.readings.iter().map(|(place, reading)| QueueState {
            place: *place,
            reading,
            history: past.minutes(*place),
            age: reading.age.or(past.age(*place, tick.now)),
        });
        let [first, fallback] = fleets.each_ref().map(|fleet| fleet.as_ref().map(SeenFleet::report));
        Snapshot {
            now: tick.now,
            queues: queues.collect(),
            fleet: first.map(|first| first.state),
            members: first.map_or(&[], |first| first.members),
            refusal: first.and_then(|first| first.refusal),
            fallback,
            safeguards: fleets.iter().flatten().map(SeenFleet::safeguards).reduce(Safeguards::and).unwrap_or_default(),
            context: seen.context,
            timings: &past.timings,
            policy_target: seen.policy.as_ref().and_then(|policy| policy.target),
            steps: seen.steps,
            last_resize: seen.last_resize,
            hold: seen.holds.hold.as_ref(),
            is_hold_unknown: seen.holds.is_unknown,
        }
    }

    /// As far as CloudWatch's quota leaves room.
    async fn look_closer(&mut self, questions: Questions) -> Answers {
        let Self { tick, scaler, needs, past, fleets, seen, .. } = self;
        let history_reads = if questions.history { Past::reads(needs) } else { 0 };
        let recall_reads = if questions.recall { past::recall_reads(needs) } else { 0 };
        let mut answers = Answers { has_news: history_reads + recall_reads > 0, ..Answers::default() };
        if !tick.allowance.take(history_reads + recall_reads, questions.is_urgent) {
            if questions.is_urgent && seen.context == Context::Whole {
                seen.context = Context::Deferred;
            }
        } else if answers.has_news {
            past.served_at = tick.now;
            let (history, recalled) = tokio::join!(
                OptionFuture::from((history_reads > 0).then(|| past.read(tick, scaler, needs))),
                OptionFuture::from((recall_reads > 0).then(|| past::recall(tick, scaler, needs))),
            );
            answers.has_history = history.and_then(|read| seen.keep(read)).is_some();
            answers.recalled = recalled.and_then(|recalled| seen.keep(recalled));
        }
        if let Some(first) = &fleets[0]
            && (questions.changes_fleet || answers.has_news)
            && needs.contains(&Need::LastResize(first.fleet))
        {
            let read = fleet::last_resize(&tick.services.aws, first.fleet, &first.reading);
            let read = tick.read_by.limit("reading the last resize", first.fleet, read).await;
            (seen.last_resize, answers.has_news) = (seen.keep(read).flatten(), true);
        }
        for found in fleets.iter_mut().flatten() {
            if questions.safeguards && needs.contains(&Need::Safeguards(found.fleet)) {
                answers.has_news |= found.update_safeguards(&mut seen.outcome).await;
            }
        }
        answers
    }

    async fn recount(&mut self) -> bool {
        let is_old = self.began.elapsed().as_secs_f64() > FRESH_READING;
        if is_old {
            self.seen.read_queues(&self.tick.queues.again(self.tick.write_by.halfway()), self.scaler).await;
        }
        is_old
    }
}

async fn steps(tick: &Tick<'_>, scaler: &Scaler) -> Option<Result<StepRule>> {
    match &scaler.mode {
        Mode::Steps { steps: Steps::Fixed(rule), .. } => Some(Ok(*rule)),
        Mode::Steps { steps: Steps::Live { parameter, base }, .. } => {
            Some(tick.parameter(parameter).await.and_then(|text| {
                let (resource, fix) = (format!("parameter {parameter:?}"), "The fleet is held until it is mended");
                step_rule(base, &text).map_err(|problem| Failure::new("reading the steps", resource, problem, fix))
            }))
        }
        _ => None,
    }
}
