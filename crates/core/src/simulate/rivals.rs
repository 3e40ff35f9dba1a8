//! The usual rules. AWS's policy is modelled from its documentation, not measured.

use std::collections::VecDeque;

use super::world::{Instruction, Rule, View};
use crate::model::whole_workers;

/// A target-tracking policy and its two alarms.
pub struct Tracking {
    pub target: f64,
    /// Points that the low alarm needs: a quarter of an hour's.
    low_points: usize,
    /// Values, newest first, and the workers in service at the newest.
    points: VecDeque<f64>,
    serving: u32,
}

impl Tracking {
    const HIGH_POINTS: usize = 3;
    const LOW_SHARE: f64 = 0.9;

    pub fn new(target: f64, period: f64) -> Self {
        Self { target, low_points: (900.0 / period) as usize, points: VecDeque::new(), serving: 0 }
    }

    pub fn record(&mut self, value: f64, view: &View) {
        self.points.push_front(value);
        self.points.truncate(self.low_points);
        self.serving = view.fleet.serving;
    }

    pub fn evaluate(&self, view: &View) -> Option<u32> {
        let size = whole_workers(f64::from(self.serving.max(1)) * self.points.front()? / self.target);
        let high = self.points.iter().take_while(|&&value| value > self.target).count() >= Self::HIGH_POINTS;
        let low = self.points.iter().filter(|&&value| value < Self::LOW_SHARE * self.target).count() >= self.low_points;
        let is_launching = view.machines.fleet.iter().any(|&id| view.machines.all[id].ready > view.now);
        let desired = view.fleet.desired;
        ((high && size > desired) || (low && !is_launching && size < desired)).then_some(size)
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

    fn tick(&mut self, view: &View) -> Instruction {
        if view.now % 60.0 == 0.0 {
            return self.0.evaluate(view).into();
        }
        self.0.record(view.waiting() / f64::from(view.fleet.serving.max(1)), view);
        Instruction::default()
    }
}

/// Messages over a queue length, with the highest of the last five minutes held. A fallback is given
/// whatever the first fleet lacks.
pub struct Keda {
    queue_length: f64,
    recent: VecDeque<u32>,
}

impl Keda {
    const HELD_TICKS: usize = 31;

    pub fn new(queue_length: f64) -> Self {
        Self { queue_length, recent: VecDeque::new() }
    }

    pub fn size_for(&mut self, messages: f64, view: &View) -> Instruction {
        self.recent.push_front(whole_workers(messages / self.queue_length));
        self.recent.truncate(Self::HELD_TICKS);
        let (size, launched) = (self.recent.iter().copied().max(), view.fleet.launched());
        let is_short = launched < view.fleet.desired;
        let lacking = |size: u32| if is_short { size.min(view.conditions.max).saturating_sub(launched) } else { 0 };
        Instruction { fallback: view.fallback.map(|_| Box::new(size.map(lacking).into())), ..size.into() }
    }
}

impl Rule for Keda {
    fn period(&self) -> f64 {
        10.0
    }

    fn tick(&mut self, view: &View) -> Instruction {
        self.size_for(view.waiting() + view.in_flight(), view)
    }
}

/// KEDA's rule while history is made, and then another.
pub struct Handover<'a> {
    first: Option<Keda>,
    at: f64,
    then: &'a mut dyn Rule,
}

impl<'a> Handover<'a> {
    pub fn new(first: Keda, at: f64, then: &'a mut dyn Rule) -> Self {
        Self { first: Some(first), at, then }
    }
}

impl Rule for Handover<'_> {
    fn period(&self) -> f64 {
        self.first.as_ref().map_or(self.then.period(), Rule::period)
    }

    fn tick(&mut self, view: &View) -> Instruction {
        self.first.take_if(|_| view.now >= self.at && view.now % 60.0 == 0.0);
        match &mut self.first {
            Some(first) => first.tick(view),
            None => self.then.tick(view),
        }
    }
}
