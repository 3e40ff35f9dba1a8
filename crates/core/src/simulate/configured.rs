//! The user's scaler, through [`control::decide`], with a policy behind it if its mode uses one.

use std::collections::{BTreeSet, HashMap};

use super::rivals::Tracking;
use super::sight::{self, METRIC_LAG};
use super::world::{Instruction, Rule, View};
use crate::control::{self, Memory, Recalled};
use crate::model::{Action, Extra, Fleet, Minute, Mode, Need, Plan, Points, QueueState, Reading, ScaleIn, Scaler};
use crate::model::{Departures, FleetReport, Hold, Reason, Side, Snapshot, Steps, Time, minute_of, policy_period};

pub struct Configured<'a> {
    scaler: &'a Scaler,
    needs: Vec<Need<'a>>,
    /// The date at which the run starts.
    origin: Time,
    forget_every: Option<f64>,
    /// Memory is also lost at the first invocation from each of these times on.
    pub cold_starts: &'a [f64],
    /// Each from its date on.
    pub holds: &'a [(Time, Hold)],
    /// Of the last tick.
    pub reasons: Vec<Reason>,
    cache: Cache,
    /// Each minute's highest value, as CloudWatch would keep it.
    published: HashMap<Extra, Points>,
    last_resize: Option<Time>,
    policy: Option<Tracking>,
    troubles: BTreeSet<String>,
}

/// What a cold start loses. Times are the run's.
#[derive(Default)]
struct Cache {
    since: Option<f64>,
    memory: Memory,
    read_at: Option<f64>,
    /// By queue, as is `last_empty`.
    histories: HashMap<usize, Vec<Minute>>,
    last_empty: HashMap<usize, f64>,
}

impl<'a> Configured<'a> {
    pub fn new(scaler: &'a Scaler, origin: Time, forget_every: Option<f64>) -> Self {
        let period = policy_period(scaler.fleet(), scaler.interval);
        let policy = scaler.metric.target.filter(|_| !scaler.sets_size()).map(|target| Tracking::new(target, period));
        let (cold_starts, holds, reasons, cache, published, last_resize, troubles) = Default::default();
        Self {
            scaler,
            needs: scaler.needs(),
            origin,
            forget_every,
            cold_starts,
            holds,
            reasons,
            cache,
            published,
            last_resize,
            policy,
            troubles,
        }
    }

    pub fn troubles(&self) -> Vec<String> {
        self.troubles.iter().cloned().collect()
    }

    /// Memory goes only between invocations, which start once a minute.
    fn start_if_cold(&mut self, view: &View) {
        let is_lost = |since| {
            self.forget_every.is_some_and(|every| view.now - since >= every)
                || self.cold_starts.iter().any(|&at| since < at && at <= view.now)
        };
        let is_due = |since| view.now % 60.0 == view.conditions.phase && is_lost(since);
        if !self.cache.since.is_none_or(is_due) {
            return;
        }
        let now = self.origin + view.now;
        let shown = |extra, span: f64| -> Points {
            let points = self.published.get(&extra).map_or(&[][..], Vec::as_slice);
            let recent = &points[points.partition_point(|&(start, _)| now - start > span)..];
            recent.iter().copied().filter(|(start, _)| start + 60.0 + METRIC_LAG <= now).collect()
        };
        let mut recalled = Recalled::default();
        for need in &self.needs {
            match *need {
                Need::Recall(extra) => {
                    recalled.extras.push((extra, shown(extra, now - self.scaler.recalls_from(extra, now))))
                }
                Need::Calendar(place) if self.scaler.queues[place].source.sqs().is_some() => {
                    let minutes = sight::history(view, place, Memory::CALENDAR, self.origin).into_iter();
                    recalled
                        .arrivals
                        .push((place, minutes.filter_map(|minute| Some((minute.start, minute.arrived?))).collect()));
                }
                Need::Calendar(place) => {
                    recalled.arrivals.push((place, shown(Extra::Arrivals(place), Memory::CALENDAR)))
                }
                _ => {}
            }
        }
        self.cache = Cache { since: Some(view.now), ..Cache::default() };
        self.cache.memory = self.cache.memory.recalling(self.scaler, now, recalled);
    }

    /// As in the function: history is read only if the plan is curious about it.
    fn plan(&mut self, view: &View) -> Plan {
        let readings: Vec<_> =
            (0..view.queues.len()).map(|place| sight::reading(self.scaler, place, view, self.origin)).collect();
        for place in (0..view.queues.len()).filter(|&place| sight::seems_empty(view, place)) {
            self.cache.last_empty.insert(place, view.now);
        }
        let mut decided = self.decide(view, &readings);
        if decided
            .0
            .history_request
            .is_some_and(|request| self.cache.read_at.is_none_or(|at| view.now - at > request.within))
        {
            for need in &self.needs {
                if let Need::History(place, _) = *need {
                    self.cache.histories.insert(place, sight::history(view, place, self.scaler.horizon(), self.origin));
                }
            }
            self.cache.read_at = Some(view.now);
            decided = self.decide(view, &readings);
        }
        self.cache.memory = decided.1;
        decided.0
    }

    fn decide(&self, view: &View, readings: &[Reading]) -> (Plan, Memory) {
        let recorded_age = |place: usize| {
            self.needs.iter().find(|need| matches!(need, Need::Age(at, _) if *at == place))?;
            sight::recorded_age(view, place, self.cache.last_empty.get(&place).copied())
        };
        let queues = readings.iter().enumerate().map(|(place, reading)| QueueState {
            place,
            reading,
            history: self.cache.histories.get(&place).map_or(&[], Vec::as_slice),
            age: reading.age.or_else(|| recorded_age(place)),
        });
        let names_members = self.scaler.exit().is_some() || self.scaler.runs_tasks();
        let [members, of_fallback] = [Side::First, Side::Fallback]
            .map(|side| if names_members { sight::members(side, view, self.origin) } else { Vec::new() });
        let refusal = sight::refusal(view, self.origin);
        let seen = Snapshot {
            now: self.origin + view.now,
            queues: queues.collect(),
            fleet: Some(sight::fleet(view, self.origin)),
            members: &members,
            fallback: view.fallback.map(|state| FleetReport { state, members: &of_fallback, refusal: None }),
            refusal: refusal.as_ref(),
            policy_target: self.policy.as_ref().map(|policy| policy.target),
            steps: if let Mode::Steps { steps: Steps::Fixed(rule), .. } = self.scaler.mode { Some(rule) } else { None },
            last_resize: self.last_resize,
            hold: self
                .holds
                .iter()
                .find(|(from, hold)| (*from..hold.until).contains(&(self.origin + view.now)))
                .map(|it| &it.1),
            safeguards: sight::safeguards(self.scaler, view),
            ..Snapshot::default()
        };
        control::decide(self.scaler, &seen, &self.cache.memory)
    }

    fn publish(&mut self, plan: &Plan, now: Time) {
        for need in &self.needs {
            let Need::Publish(extra) = *need else { continue };
            let Some(value) = plan.extra(extra) else { continue };
            let points = self.published.entry(extra).or_default();
            match points.last_mut() {
                Some((start, highest)) if *start == minute_of(now) => *highest = value.max(*highest),
                _ => points.push((minute_of(now), value)),
            }
        }
    }

    fn through_policy(&mut self, plan: &Plan, view: &View) -> Option<u32> {
        let policy = self.policy.as_mut()?;
        if let Some(Action::Retarget(target)) = plan.action {
            policy.target = target;
        }
        if (view.now - view.conditions.phase) % policy_period(self.scaler.fleet(), self.scaler.interval) != 0.0 {
            return None;
        }
        // An alarm sees a value once its period has ended.
        let size = policy.evaluate(view);
        policy.record(plan.measure?.value, view);
        let size = size.filter(|&size| size > view.fleet.desired || self.scaler.scale_in != ScaleIn::Never)?;
        // From zero, Application Auto Scaling adds a single task.
        Some(if !matches!(self.scaler.fleet(), Some(Fleet::Asg(_))) && view.fleet.desired == 0 { 1 } else { size })
    }
}

impl Rule for Configured<'_> {
    fn period(&self) -> f64 {
        self.scaler.interval
    }

    fn tick(&mut self, view: &View) -> Instruction {
        self.start_if_cold(view);
        let plan = self.plan(view);
        self.publish(&plan, self.origin + view.now);
        if view.now >= view.conditions.scored_from {
            let troubles = plan.reasons.iter().filter(|reason| reason.code.is_trouble());
            self.troubles.extend(troubles.map(|reason| reason.code.name()));
        }
        let size = match plan.action {
            Some(Action::Resize(size)) => {
                self.last_resize = Some(self.origin + view.now);
                Some(size)
            }
            _ => self.through_policy(&plan, view),
        };
        self.reasons = plan.reasons;
        let fallback = plan.fallback.map(|order| {
            let size = if let Some(Action::Resize(size)) = order.action { Some(size) } else { None };
            Box::new(instruction(size, order.departures))
        });
        Instruction { fallback, ..instruction(size, plan.departures) }
    }
}

fn instruction(size: Option<u32>, departures: Departures) -> Instruction {
    let Departures { quieten, remove, protect, release, idle, found, forget, sheds } = departures;
    let places = |ids: Vec<String>| ids.iter().filter_map(|id| id.split(':').next()?.parse().ok()).collect();
    let [quieten, remove, protect, release, idle, found] = [quieten, remove, protect, release, idle, found].map(places);
    Instruction { size, quieten, remove, protect, release, idle, found, forget, sheds, fallback: None }
}
