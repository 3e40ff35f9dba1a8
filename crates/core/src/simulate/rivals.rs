//! The usual rules. AWS's policies are modelled from their documentation, not measured.

use std::collections::VecDeque;
use std::ops::Range;

use super::world::{Instruction, Rule, View};
use crate::model::{Bounds, Statistic, whole_workers};

/// A target-tracking policy and its two alarms.
#[derive(Clone)]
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

/// A step or simple policy, and its alarm. Lengths of time are in minutes.
#[derive(Clone)]
pub struct Stepping {
    pub threshold: f64,
    pub breaches: fn(&f64, &f64) -> bool,
    /// The alarm needs `periods` in a row, each of this many minutes.
    pub period: usize,
    pub periods: usize,
    pub statistic: Statistic,
    /// Each adjustment, with the distances from the threshold at which it is made.
    pub steps: Vec<(Range<f64>, f64)>,
    /// The new size, from the old one and an adjustment.
    pub adjust: fn(f64, f64) -> f64,
    /// For so long, new workers count towards the next step up, and nothing is removed.
    pub warmup: usize,
    /// After a step down, there is no other for so long.
    pub cooldown: usize,
    /// Each minute's value and desired size.
    pub past: Vec<(f64, u32)>,
}

impl Stepping {
    fn evaluate(&self, desired: u32) -> Option<u32> {
        let periods = self.past.rchunks_exact(self.period).take(self.periods).filter_map(|minutes| {
            let values = minutes.iter().map(|minute| minute.0);
            match self.statistic {
                Statistic::Maximum => values.reduce(f64::max),
                Statistic::Minimum => values.reduce(f64::min),
                Statistic::Sum => Some(values.sum()),
                _ => Some(values.sum::<f64>() / self.period as f64),
            }
        });
        let breaches: Vec<_> = periods.filter(|value| (self.breaches)(value, &self.threshold)).collect();
        let newest = breaches.first().filter(|_| breaches.len() == self.periods)?;
        // A bound belongs to the step that is further from the threshold.
        let distance = newest - self.threshold + if (self.breaches)(&1.0, &0.0) { 1e-9 } else { -1e-9 };
        let (_, adjustment) = self.steps.iter().find(|(range, _)| range.contains(&distance))?;
        let sizes = |minutes| self.past.iter().rev().take(minutes).map(|minute| minute.1);
        let warm = sizes(self.warmup).fold(desired, u32::min);
        let size = (self.adjust)(warm.into(), *adjustment) as u32;
        let may_shrink = warm == desired && sizes(self.cooldown).all(|size| size <= desired);
        (size > desired || (size < desired && may_shrink)).then_some(size)
    }
}

#[derive(Clone)]
pub enum Policy {
    Tracking(Tracking),
    Stepping(Stepping),
}

/// What a policy watches: messages, or else the age of the oldest.
#[derive(Debug, Clone, Copy, Default)]
pub struct Signal {
    pub waiting: bool,
    pub running: bool,
    pub per_worker: bool,
}

/// A fleet's policies. The one that asks for most wins.
#[derive(Clone)]
pub struct Policies {
    pub all: Vec<(Signal, Policy)>,
    /// The real messages that each one in the world stands for.
    pub bundle: f64,
    /// The bounds for each minute, where scheduled actions move them.
    pub bounds: Vec<Bounds>,
}

impl Policies {
    /// Visible messages per instance, against latency over duration.
    pub fn recipe(target: f64) -> Self {
        let signal = Signal { waiting: true, running: false, per_worker: true };
        Self { all: vec![(signal, Policy::Tracking(Tracking::new(target, 60.0)))], bundle: 1.0, bounds: Vec::new() }
    }
}

impl Rule for Policies {
    fn period(&self) -> f64 {
        30.0
    }

    /// A minute's value is taken half way through it, and acted on at its end.
    fn tick(&mut self, view: &View) -> Instruction {
        let sizes = self.all.iter_mut().filter_map(|(signal, policy)| {
            let messages = f64::from(signal.waiting) * view.waiting() + f64::from(signal.running) * view.in_flight();
            let age = view.queues.iter().filter_map(|queue| queue.ages.last().copied()).fold(0.0, f64::max);
            let value = if signal.waiting || signal.running { messages * self.bundle } else { age };
            let value = if signal.per_worker { value / f64::from(view.fleet.serving.max(1)) } else { value };
            match (policy, view.now % 60.0 == 0.0) {
                (Policy::Tracking(policy), true) => return policy.evaluate(view),
                (Policy::Stepping(policy), true) => return policy.evaluate(view.fleet.desired),
                (Policy::Tracking(policy), false) => policy.record(value, view),
                (Policy::Stepping(policy), false) => policy.past.push((value, view.fleet.desired)),
            }
            None
        });
        let size = sizes.max();
        let Some(Bounds { min, max }) = self.bounds.get((view.now / 60.0) as usize) else { return size.into() };
        Some(size.unwrap_or(view.fleet.desired).min(max.unwrap_or(u32::MAX)).max(*min)).into()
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
    pub first: Option<Keda>,
    pub at: f64,
    pub then: &'a mut dyn Rule,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Minute;
    use crate::simulate::trace::Trace;
    use crate::simulate::{Conditions, world};

    /// Takes down what SQS records of the first queue.
    struct Recorder(Policies, Vec<Minute>, Vec<f64>);

    impl Rule for Recorder {
        fn period(&self) -> f64 {
            self.0.period()
        }

        fn tick(&mut self, view: &View) -> Instruction {
            self.1.extend(&view.queues[0].minutes[self.1.len()..]);
            self.2.extend(&view.queues[0].ages[self.2.len()..]);
            self.0.tick(view)
        }
    }

    impl Policies {
        /// The worker-minutes that they run, and each minute's counts and age.
        pub fn recorded(self, trace: &Trace, conditions: &Conditions) -> (f64, Vec<Minute>, Vec<f64>) {
            let mut recorder = Recorder(self, Vec::new(), Vec::new());
            (world::run(&trace.messages, conditions, &mut recorder).0.instance_minutes, recorder.1, recorder.2)
        }
    }

    /// The size after each minute, for a policy that starts at `size` and sees these values.
    fn sizes(mut policy: Stepping, mut size: u32, values: &[f64]) -> Vec<u32> {
        let minute = |&value| {
            policy.past.push((value, size));
            size = policy.evaluate(size).unwrap_or(size);
            size
        };
        values.iter().map(minute).collect()
    }

    #[test]
    fn steps_follow_their_alarm_and_wait_out_warm_up_and_cooldown() {
        let up = Stepping {
            threshold: 100.0,
            breaches: f64::ge,
            period: 1,
            periods: 1,
            statistic: Statistic::Maximum,
            steps: vec![(0.0..400.0, 1.0), (400.0..f64::MAX, 5.0)],
            adjust: |size, by| size + by,
            warmup: 3,
            cooldown: 3,
            past: Vec::new(),
        };
        // A larger step during the warm-up adds only the difference.
        assert_eq!(
            sizes(up.clone(), 2, &[99.0, 100.0, 100.0, 500.0, 100.0, 100.0, 100.0, 100.0]),
            [2, 3, 3, 7, 7, 7, 8, 8]
        );
        let down = Stepping { threshold: 0.0, breaches: f64::le, steps: vec![(f64::MIN..0.0, -1.0)], ..up };
        assert_eq!(sizes(down.clone(), 5, &[0.0; 6]), [4, 4, 4, 3, 3, 3]);
        let slow = Stepping { period: 2, periods: 2, ..down };
        assert_eq!(sizes(slow, 5, &[0.0, 1.0, 0.0, 0.0, 0.0, 0.0]), [5, 5, 5, 5, 5, 4]);
    }
}
