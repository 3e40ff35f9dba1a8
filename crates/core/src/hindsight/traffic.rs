//! One queue's past, as curves over time.

use crate::model::{Points, Queue, Time, value_at};

/// A minute's arrivals are followed in slices of this many seconds.
pub(super) const SLICE: f64 = 10.0;

/// What CloudWatch has of one queue. What nobody recorded is empty.
#[derive(Default)]
pub struct Recorded {
    pub arrived: Points,
    /// Of the oldest message: with a `flow`, the oldest unfinished one, and otherwise the oldest that waits.
    pub ages: Points,
    pub flow: Option<Flow>,
    /// As the scaler learned it.
    pub duration: Points,
    /// The minutes in which the scaler saw jobs fail or stall.
    pub troubled: Points,
}

/// What SQS records beside arrivals.
#[derive(Default)]
pub struct Flow {
    pub received: Points,
    pub completed: Points,
    pub waiting: Points,
    pub running: Points,
    pub delayed: Points,
}

/// A value for every minute. Times are in seconds from `start`.
#[derive(Clone)]
pub struct Traffic {
    pub(super) start: Time,
    pub(super) has_flow: bool,
    pub(super) arrived: Vec<f64>,
    pub(super) received: Vec<f64>,
    pub(super) completed: Vec<f64>,
    pub(super) waiting: Vec<f64>,
    pub(super) running: Vec<f64>,
    /// Waiting, running or delayed.
    pub(super) held: Vec<f64>,
    pub(super) ages: Vec<f64>,
    pub(super) troubled: Vec<f64>,
    /// How long a job takes, where the flow cannot tell.
    pub(super) believed: Vec<f64>,
    pub(super) longest: Option<f64>,
    /// Arrivals before each minute, and before the end.
    arrived_before: Vec<f64>,
    /// How far into its minute a count was taken, from 0 to 1.
    phase: f64,
}

impl Traffic {
    /// From the first minute whose arrivals are known, to the last that shows anything. `None` if there is none.
    pub fn of(queue: &Queue, recorded: &Recorded) -> Option<Self> {
        let none = Flow::default();
        let flow = recorded.flow.as_ref().unwrap_or(&none);
        let start = recorded.arrived.first().or(flow.waiting.first())?.0;
        let ends = [&recorded.arrived, &recorded.ages, &flow.waiting].into_iter().filter_map(|points| points.last());
        let last = ends.fold(start, |last, point| point.0.max(last));
        let minutes = || (0..=((last - start) / 60.0) as u32).map(|minute| start + f64::from(minute) * 60.0);
        let sums = |points: &Points| -> Vec<f64> { minutes().map(|at| value_at(points, at).unwrap_or(0.0)).collect() };
        // A level stands until the next is recorded.
        let levels = |points: &Points, otherwise: f64| -> Vec<f64> {
            let latest = |at| points.get(points.partition_point(|point| point.0 <= at).saturating_sub(1));
            minutes().map(|at| latest(at).map_or(otherwise, |point| point.1)).collect()
        };
        let [waiting, running, delayed] = [&flow.waiting, &flow.running, &flow.delayed].map(|it| levels(it, 0.0));
        let held: Vec<_> = (0..waiting.len()).map(|at| waiting[at] + running[at] + delayed[at]).collect();
        let (arrived, completed) = (sums(&recorded.arrived), sums(&flow.completed));
        let has_flow = !flow.waiting.is_empty() || !flow.completed.is_empty();
        // SQS's age alone does not tell a wait from a job.
        let has_ages = !recorded.ages.is_empty() && has_flow == recorded.flow.is_some();
        Some(Self {
            start,
            has_flow,
            received: sums(&flow.received),
            ages: if has_ages { sums(&recorded.ages) } else { Vec::new() },
            troubled: sums(&recorded.troubled),
            believed: levels(&recorded.duration, queue.duration.unwrap_or(0.0)),
            longest: queue.longest,
            arrived_before: running_total(&arrived),
            phase: phase(&arrived, &completed, &held),
            arrived,
            completed,
            waiting,
            running,
            held,
        })
    }

    pub(super) fn end(&self) -> f64 {
        self.arrived.len() as f64 * 60.0
    }

    pub(super) fn counted_at(&self, minute: usize) -> f64 {
        (minute as f64 + self.phase) * 60.0
    }

    pub(super) fn arrived_by(&self, at: f64) -> f64 {
        between(&self.arrived_before, at / 60.0)
    }

    /// For the messages of each slice, the seconds until a worker took them, first in and first out. Infinite for those
    /// that still wait at the end.
    pub(super) fn waits(&self) -> Vec<f64> {
        let level = |levels: &[f64], at: f64| between(levels, at / 60.0 - self.phase);
        // How far the workers are past the message that arrived at `arrival`; negative while it waits.
        let lead = |arrival: f64, at: f64| match self.has_flow {
            true => self.arrived_by(at) - self.arrived_by(arrival) - level(&self.waiting, at),
            false => at - arrival - level(&self.ages, at),
        };
        let (slices, mut taken) = ((self.end() / SLICE) as usize, 0);
        let wait = |slice: usize| {
            taken = (taken.max(slice)..slices).find(|&at| lead(middle(slice), middle(at)) >= 0.0).unwrap_or(slices);
            if taken == slices {
                return f64::INFINITY;
            }
            let [before, after] = [middle(taken) - SLICE, middle(taken)].map(|at| lead(middle(slice), at));
            let sooner = if before < 0.0 { SLICE * after / (after - before) } else { 0.0 };
            (middle(taken) - sooner - middle(slice)).max(0.0)
        };
        (0..slices).map(wait).collect()
    }

    /// Messages that left without being finished: dead-lettered, expired or purged. SQS counts none of these, so they
    /// are what arrivals, completions and the counts leave unexplained.
    pub(super) fn failed(&self) -> f64 {
        if !self.has_flow {
            return 0.0;
        }
        let completed_before = running_total(&self.completed);
        let unexplained = |minute: usize| {
            let at = self.counted_at(minute);
            self.arrived_by(at) - between(&completed_before, at / 60.0) - self.held[minute]
        };
        // What in a minute came before its count is known only roughly.
        let doubt = |minute: usize| {
            let (arrived, completed) = (self.arrived[minute], self.completed[minute]);
            (arrived - completed).abs() + 2.0 * (arrived + completed).sqrt()
        };
        let last = self.held.len() - 1;
        let failed = unexplained(last) - unexplained(0);
        if failed > doubt(0) + doubt(last) { failed } else { 0.0 }
    }

    /// Unfinished at the end, and older than `latency`.
    pub(super) fn overdue(&self, latency: f64) -> f64 {
        let last = self.held.len() - 1;
        let recent = self.arrived_by(self.counted_at(last)) - self.arrived_by(self.counted_at(last) - latency);
        let least = self.ages.last().map(|&age| f64::from(age > latency));
        // The counts are too rough to show lateness that the age does not.
        (self.waiting[last] + self.running[last] - recent).max(least.unwrap_or(0.0)) * least.unwrap_or(1.0)
    }
}

/// In seconds.
pub(super) fn middle(slice: usize) -> f64 {
    (slice as f64 + 0.5) * SLICE
}

pub(super) fn sum(values: &[f64]) -> f64 {
    values.iter().sum()
}

fn running_total(values: &[f64]) -> Vec<f64> {
    let totals = values.iter().scan(0.0, |total, value| {
        *total += value;
        Some(*total)
    });
    std::iter::once(0.0).chain(totals).collect()
}

/// The value at a fractional place, or at the nearer end.
fn between(values: &[f64], place: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let place = place.clamp(0.0, last as f64);
    let (before, after) = (values[place as usize], values[(place as usize + 1).min(last)]);
    before + (after - before) * place.fract()
}

/// AWS does not say when in a minute it counts. The later it does, the more of that minute's traffic shows in the
/// count, so least squares can tell. With no evidence it is the middle.
fn phase(arrived: &[f64], completed: &[f64], held: &[f64]) -> f64 {
    let growth = |minute: usize| arrived[minute] - completed[minute];
    let (shown, all) = (1..held.len()).fold((0.5, 1.0), |(shown, all), minute| {
        let change = growth(minute) - growth(minute - 1);
        (shown + change * (held[minute] - held[minute - 1] - growth(minute - 1)), all + change * change)
    });
    (shown / all).clamp(0.0, 1.0)
}
