//! The user's scaler, through the function's own [`Ticker`], with a policy behind it if its mode uses one.

use std::collections::{BTreeSet, HashMap};
use std::task::{Context, Poll, Waker};

use super::rivals::Tracking;
use super::sight::{self, METRIC_LAG};
use super::world::{Instruction, Rule, View};
use crate::control::{Memory, Recalled};
use crate::model::{
    Action, Departures, Extra, Fleet, FleetReport, Hold, Member, Minute, Mode, Need, Plan, Points, QueueState, Reading,
    Reason, Refusal, ScaleIn, Scaler, Side, Snapshot, Steps, Time, minute_of, policy_period,
};
use crate::ticker::{Answers, Questions, Senses, Ticker};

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
    pub troubles: BTreeSet<String>,
}

/// What a cold start loses. Times are the run's.
#[derive(Default)]
struct Cache {
    since: Option<f64>,
    ticker: Ticker,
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

    /// Memory goes only between invocations, which start once a minute.
    fn start_if_cold(&mut self, view: &View) {
        let is_lost = |since| {
            self.forget_every.is_some_and(|every| view.now - since >= every)
                || self.cold_starts.iter().any(|&at| since < at && at <= view.now)
        };
        let is_due = |since| view.now % 60.0 == view.conditions.phase && is_lost(since);
        if self.cache.since.is_none_or(is_due) {
            self.cache = Cache { since: Some(view.now), ..Cache::default() };
        }
    }

    fn recall(&self, view: &View) -> Recalled {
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
                Need::Calendar(place) => {
                    let points = if self.scaler.queues[place].source.is_sqs() {
                        let minutes = sight::history(view, place, Memory::CALENDAR, self.origin).into_iter();
                        minutes.filter_map(|minute| Some((minute.start, minute.arrived?))).collect()
                    } else {
                        shown(Extra::Arrivals(place), Memory::CALENDAR)
                    };
                    recalled.arrivals.push((place, points));
                }
                _ => {}
            }
        }
        recalled
    }

    fn plan(&mut self, view: &View) -> Plan {
        for place in (0..view.queues.len()).filter(|&place| sight::seems_empty(view, place)) {
            self.cache.last_empty.insert(place, view.now);
        }
        let (scaler, origin, mut ticker) = (self.scaler, self.origin, std::mem::take(&mut self.cache.ticker));
        let names_members = scaler.exit().is_some() || scaler.runs_tasks();
        let mut shown = Shown {
            readings: (0..view.queues.len()).map(|place| sight::reading(scaler, place, view, origin)).collect(),
            members: [Side::First, Side::Fallback]
                .map(|side| if names_members { sight::members(side, view, origin) } else { Vec::new() }),
            refusal: sight::refusal(view, origin),
            rule: self,
            view,
        };
        let tick = std::pin::pin!(ticker.tick(scaler, &mut shown)).poll(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(plan) = tick else { unreachable!("the model answers at once") };
        self.cache.ticker = ticker;
        plan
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
        Some(if !self.scaler.fleet().is_some_and(Fleet::is_asg) && view.fleet.desired == 0 { 1 } else { size })
    }
}

/// What the model shows the scaler at one tick.
struct Shown<'a, 'b> {
    rule: &'a mut Configured<'b>,
    view: &'a View<'a>,
    readings: Vec<Reading>,
    members: [Vec<Member>; 2],
    refusal: Option<Refusal>,
}

impl Senses for Shown<'_, '_> {
    fn snapshot(&self) -> Snapshot<'_> {
        let (rule, view, now) = (&self.rule, self.view, self.rule.origin + self.view.now);
        let recorded_age = |place: usize| {
            rule.needs.iter().find(|need| matches!(need, Need::Age(at, _) if *at == place))?;
            sight::recorded_age(view, place, rule.cache.last_empty.get(&place).copied())
        };
        let queues = self.readings.iter().enumerate().map(|(place, reading)| QueueState {
            place,
            reading,
            history: rule.cache.histories.get(&place).map_or(&[], Vec::as_slice),
            age: reading.age.or_else(|| recorded_age(place)),
        });
        Snapshot {
            now,
            queues: queues.collect(),
            fleet: Some(sight::fleet(view, rule.origin)),
            members: &self.members[0],
            fallback: view.fallback.map(|state| FleetReport { state, members: &self.members[1], refusal: None }),
            refusal: self.refusal.as_ref(),
            policy_target: rule.policy.as_ref().map(|policy| policy.target),
            steps: if let Mode::Steps { steps: Steps::Fixed(steps), .. } = rule.scaler.mode {
                Some(steps)
            } else {
                None
            },
            last_resize: rule.last_resize,
            hold: rule.holds.iter().find(|(from, hold)| (*from..hold.until).contains(&now)).map(|it| &it.1),
            safeguards: sight::safeguards(rule.scaler, view),
            ..Snapshot::default()
        }
    }

    async fn look_closer(&mut self, Questions { history, recall, .. }: Questions) -> Answers {
        let (rule, view) = (&mut self.rule, self.view);
        for need in rule.needs.iter().filter(|_| history) {
            if let Need::History(place, _) = *need {
                rule.cache.histories.insert(place, sight::history(view, place, rule.scaler.horizon(), rule.origin));
            }
        }
        Answers { has_history: history, recalled: recall.then(|| rule.recall(view)), has_news: history || recall }
    }

    async fn recount(&mut self) -> bool {
        false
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
        let fallback = plan
            .fallback
            .map(|order| Box::new(instruction(order.action.and_then(Action::try_as_resize), order.departures)));
        Instruction { fallback, ..instruction(size, plan.departures) }
    }
}

fn instruction(size: Option<u32>, departures: Departures) -> Instruction {
    let Departures { quieten, remove, protect, release, idle, found, forget, sheds } = departures;
    let places = |ids: Vec<String>| ids.iter().filter_map(|id| id.split(':').next()?.parse().ok()).collect();
    let [quieten, remove, protect, release, idle, found] = [quieten, remove, protect, release, idle, found].map(places);
    Instruction { size, quieten, remove, protect, release, idle, found, forget, sheds, fallback: None }
}
