//! The rules that are compared. AWS's policy is modelled from its documentation, not measured.

use std::collections::VecDeque;

use super::world::{METRIC_LAG, Rule, View};
use crate::config::{Control, ScaleIn, Scaler};
use crate::control::{self, Action, Memory, duration};
use crate::io::clock::minute_of;
use crate::metric;
use crate::model::observation::{Observation, Time, whole_workers};

/// A target-tracking policy and its two alarms.
struct Tracking {
    target: f64,
    /// Points that the low alarm needs: a quarter of an hour's.
    low_points: usize,
    /// Values, newest first, and the workers in service at the newest.
    points: VecDeque<f64>,
    serving: u32,
}

impl Tracking {
    const HIGH_POINTS: usize = 3;
    const LOW_SHARE: f64 = 0.9;

    fn new(target: f64, period: f64) -> Self {
        Self { target, low_points: (900.0 / period) as usize, points: VecDeque::new(), serving: 0 }
    }

    fn record(&mut self, value: f64, view: &View) {
        self.points.push_front(value);
        self.points.truncate(self.low_points);
        self.serving = view.fleet.serving;
    }

    fn evaluate(&self, view: &View) -> Option<u32> {
        let size = whole_workers(f64::from(self.serving.max(1)) * self.points.front()? / self.target);
        let high = self.points.iter().take_while(|&&value| value > self.target).count() >= Self::HIGH_POINTS;
        let low = self.points.iter().filter(|&&value| value < Self::LOW_SHARE * self.target).count() >= self.low_points;
        let desired = view.fleet.desired;
        ((high && size > desired) || (low && !view.launching && size < desired)).then_some(size)
    }
}

/// Visible messages per instance, against latency over duration.
pub struct Recipe(Tracking);

impl Recipe {
    pub fn new(target: f64) -> Self {
        Self(Tracking::new(target, 60.0))
    }
}

impl Rule for Recipe {
    fn period(&self) -> f64 {
        30.0
    }

    fn tick(&mut self, view: &View) -> Option<u32> {
        if view.now % 60.0 == 0.0 {
            return self.0.evaluate(view);
        }
        self.0.record(view.counts.waiting as f64 / f64::from(view.fleet.serving.max(1)), view);
        None
    }
}

/// Messages over a queue length, with the highest of the last five minutes held.
pub struct Keda {
    queue_length: f64,
    recent: VecDeque<u32>,
}

impl Keda {
    const HELD_TICKS: usize = 31;

    pub fn new(queue_length: f64) -> Self {
        Self { queue_length, recent: VecDeque::new() }
    }
}

impl Rule for Keda {
    fn period(&self) -> f64 {
        10.0
    }

    fn tick(&mut self, view: &View) -> Option<u32> {
        self.recent.push_front(whole_workers((view.counts.waiting as f64 + view.counts.running()) / self.queue_length));
        self.recent.truncate(Self::HELD_TICKS);
        self.recent.iter().copied().max()
    }
}

/// The user's scaler, through [`control::decide`], with a policy behind it if its mode uses one.
pub struct Configured<'a> {
    scaler: &'a Scaler,
    interval: f64,
    memory: Memory,
    forget_every: Option<f64>,
    forgotten_at: Time,
    /// Each minute's highest demand, as CloudWatch would keep it.
    published: Vec<(Time, u32)>,
    last_resize: Option<Time>,
    policy: Option<Tracking>,
    policy_period: f64,
}

impl<'a> Configured<'a> {
    pub fn new(scaler: &'a Scaler, interval: f64, forget_every: Option<f64>) -> Self {
        let policy_period = metric::policy_period(scaler, interval);
        let target = metric::configured_target(scaler, interval).filter(|_| !scaler.control.resizes());
        Self {
            scaler,
            interval,
            memory: Memory::default(),
            forget_every,
            forgotten_at: 0.0,
            published: Vec::new(),
            last_resize: None,
            policy: target.map(|target| Tracking::new(target, policy_period)),
            policy_period,
        }
    }

    /// Memory goes only between invocations, which start on the minute.
    fn forget_if_due(&mut self, now: Time) {
        if now % 60.0 == 0.0 && self.forget_every.is_some_and(|every| now - self.forgotten_at >= every) {
            let recent = self.published.iter().rev().take_while(|(start, _)| now - start <= Memory::RECALL);
            self.memory = Memory::default();
            self.memory.restore(now, recent.filter(|(start, _)| start + 60.0 + METRIC_LAG <= now).copied(), None);
            self.forgotten_at = now;
        }
    }

    fn publish_demand(&mut self, now: Time, demand: u32) {
        match self.published.last_mut() {
            Some((start, highest)) if *start == minute_of(now) => *highest = demand.max(*highest),
            _ => self.published.push((minute_of(now), demand)),
        }
    }
}

impl Rule for Configured<'_> {
    fn period(&self) -> f64 {
        self.interval
    }

    fn tick(&mut self, view: &View) -> Option<u32> {
        self.forget_if_due(view.now);
        let oldest = view.history.partition_point(|minute| minute.start < view.now - duration::horizon(self.scaler));
        let seen = Observation {
            now: view.now,
            counts: view.counts,
            fleet: Some(view.fleet),
            history: &view.history[oldest..],
            policy_target: self.policy.as_ref().map(|policy| policy.target),
            steps: match &self.scaler.control {
                Control::Steps(steps) => steps.rule().ok(),
                _ => None,
            },
            last_resize: self.last_resize,
            ..Observation::default()
        };
        let decision = control::decide(self.scaler, self.interval, &seen, &mut self.memory);
        decision.demand.inspect(|&demand| self.publish_demand(view.now, demand));
        if let Some(Action::Resize(size)) = decision.action {
            self.last_resize = Some(view.now);
            return Some(size);
        }

        let policy = self.policy.as_mut()?;
        if let Some(Action::Retarget(target)) = decision.action {
            policy.target = target;
        }
        if view.now % self.policy_period != 0.0 {
            return None;
        }
        // An alarm sees a value once its period has ended.
        let size = policy.evaluate(view);
        policy.record(decision.measure?.value, view);
        let size = size.filter(|&size| size > view.fleet.desired || self.scaler.scale_in != Some(ScaleIn::Never))?;
        // From zero, Application Auto Scaling adds a single task.
        Some(if self.scaler.is_on_ecs() && view.fleet.desired == 0 { 1 } else { size })
    }
}
