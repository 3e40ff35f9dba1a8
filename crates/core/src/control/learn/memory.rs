//! What a scaler carries from tick to tick. It is a cache: losing it is safe, and what was learned is read back.

use super::calendar::Calendar;
use super::curve::Curve;
use super::demand::UNKNOWN;
use super::fleet::Watch;
use super::history::{FRESH, is_fresh};
use super::queue::QueueMemory;
use super::spending::Meter;
use super::throughput::Throughput;
use super::timeline::Timeline;
use super::unseen::Unseen;
use super::workers::Workers;
use crate::control::beliefs::LEEWAY;
use crate::control::removals::LastOrder;
use crate::model::{Extra, Points, Scaler, Time};

/// A longer silence, in seconds, means a missed invocation, in which another copy of the function may have acted.
const GAP: f64 = 100.0;

#[derive(Debug, Clone, Default)]
pub struct Memory {
    pub last_tick: Time,
    pub has_recalled: bool,
    pub watch: Watch,
    pub workers: Workers,
    pub groups: Vec<QueueMemory>,
    pub demand: Timeline,
    pub unseen: Unseen,
    pub meter: Meter,
    pub last_order: Option<LastOrder>,
    /// Since when the fleet has been far larger than it need be.
    pub surplus_since: Option<Time>,
    /// When the policy's target was last checked, and what it should be since.
    pub target_check: Option<(Time, f64)>,
}

/// What CloudWatch kept for a scaler whose memory was lost, as far back as the scaler's horizon.
#[derive(Default)]
pub struct Recalled {
    pub extras: Vec<(Extra, Points)>,
    /// By queue.
    pub arrivals: Vec<(usize, Points)>,
}

impl Memory {
    /// How far back arrivals are read, in seconds: two weeks, and the hours before them.
    pub const CALENDAR: f64 = Calendar::SPAN;

    fn has_gap(&self, now: Time) -> bool {
        !(0.0..=GAP).contains(&(now - self.last_tick))
    }

    /// True until what the scaler published has been read back, at the start and after each gap.
    pub fn needs_recall(&self, now: Time) -> bool {
        !self.has_recalled || self.has_gap(now)
    }

    /// At the start of a tick. After a gap, what was learned stays true; what assumes an unbroken watch does not.
    pub fn resumed(&self, scaler: &Scaler, now: Time) -> Self {
        let mut memory = if now < self.last_tick - GAP { Self::default() } else { self.clone() };
        if self.has_gap(now) {
            memory.mark_silence(memory.last_tick, now);
            (memory.has_recalled, memory.watch, memory.last_order, memory.target_check) = Default::default();
            memory.watch.since = now;
        }
        memory.groups.resize_with(scaler.groups().len(), Default::default);
        Self { last_tick: now, ..memory }
    }

    /// After a tick that could not decide at all.
    pub fn mark_blind(&mut self, now: Time) {
        self.demand.set(now, UNKNOWN, f64::MAX);
    }

    /// A reading from long ago is no second low reading.
    fn mark_silence(&mut self, last_reading: Time, now: Time) {
        if !is_fresh(last_reading, now) && self.demand.latest().is_some() {
            self.mark_blind(last_reading + FRESH);
        }
    }

    /// With what CloudWatch kept.
    pub fn recalling(&self, scaler: &Scaler, now: Time, mut recalled: Recalled) -> Self {
        let mut memory = Self { has_recalled: true, ..self.resumed(scaler, now) };
        recalled.extras.iter_mut().for_each(|(_, points)| points.retain(|&(at, _)| at <= now));
        let last_tick = recalled.extras.iter().filter_map(|(_, points)| Some(points.last()?.0)).fold(0.0, f64::max);
        for (extra, points) in &recalled.extras {
            let Some(&(newest, value)) = points.last() else { continue };
            // A trouble is published only while it lasts.
            let lasts = newest == last_tick && is_fresh(newest, now);
            // A point is stamped with the start of its minute. Its workers were ordered at the tick before its own.
            let timeline = || {
                Timeline(points.iter().map(|&(start, value)| (start + now % 60.0 - scaler.interval, value)).collect())
            };
            let (workers, groups) = (&mut memory.workers, &mut memory.groups);
            match *extra {
                Extra::Demand => {
                    let had_work = points.iter().rfind(|&&(_, demand)| demand > 0.0);
                    memory.unseen.recall(had_work.filter(|_| scaler.remembers_unseen_jobs()).map(|it| it.0 + 60.0));
                    let sizes =
                        recalled.extras.iter().find(|it| it.0 == Extra::Workers).map(|it| Timeline(it.1.clone()));
                    let was_needed = |&&(at, demand): &&(Time, f64)| {
                        sizes
                            .as_ref()
                            .and_then(|sizes| sizes.at(at))
                            .is_none_or(|size| size <= LEEWAY * demand.max(1.0))
                    };
                    memory.surplus_since = Some(points.iter().rfind(was_needed).unwrap_or(&points[0]).0);
                    memory.demand = Timeline(points.clone());
                    // A tick that could not see publishes no demand.
                    memory.demand.0.extend((newest < last_tick).then_some((last_tick, UNKNOWN)));
                    memory.mark_silence(newest, now);
                }
                Extra::Workers => workers.launched[0] = timeline(),
                // `Workers` has both fleets', and is read first.
                Extra::Fallback => {
                    let (second, first) = (timeline(), &mut workers.launched[0].0);
                    first.iter_mut().for_each(|(at, all)| *all = (*all - second.at(*at).unwrap_or(0.0)).max(0.0));
                    (workers.launched[1], memory.meter.fallback_workers) = (second, value);
                }
                // Only today's are read back, and its own meter may be ahead of them.
                Extra::Spent if memory.meter.reading.is_none_or(|(at, money)| at < newest || money < value) => {
                    let last_of_its_minute = newest + 60.0 - scaler.interval + now % scaler.interval;
                    memory.meter.reading = Some((last_of_its_minute, value));
                }
                Extra::Wanted => memory.watch.launches.ordered = value as u32,
                Extra::Startup => workers.boots = Curve::recalled(value / scaler.startup.unwrap_or(value).max(1.0)),
                Extra::Concurrency if value < scaler.slots => workers.holding = Curve::recalled(value / scaler.slots),
                Extra::Concurrency => workers.proven_slots = value,
                Extra::Duration(index) if value > 0.0 && value != scaler.groups()[index].guess => {
                    groups[index].throughput = Throughput::recalled(&scaler.groups()[index], value);
                }
                Extra::Untaken if lasts => workers.holding.assume(value / workers.slots(scaler)),
                Extra::Ceiling(index) if lasts => {
                    groups[index].throughput.curve.assume(value);
                    groups[index].bottleneck = Some(value);
                }
                Extra::Trouble(index) if lasts => {
                    groups[index].throughput.curve.assume(0.0);
                    groups[index].was_failing = value == 1.0;
                }
                _ => {}
            }
        }
        for (group, learned) in scaler.groups().iter().zip(&mut memory.groups) {
            let of_group = recalled.arrivals.iter().filter(|(index, _)| group.places.contains(index));
            learned.forecast = Default::default();
            learned.forecast.calendar.extend(of_group.flat_map(|(index, points)| {
                // The scaler's own count of a minute's arrivals is stamped at that minute's end.
                let shift = if scaler.queues[*index].source.sqs().is_some() { 0.0 } else { 60.0 };
                points.iter().map(move |&(at, arrived)| (at - shift, arrived))
            }));
        }
        memory
    }
}
