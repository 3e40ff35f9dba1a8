//! What a scaler carries from tick to tick. It is a cache: losing it is safe, and what was learned is read back.

use std::collections::BTreeMap;

use super::calendar::Calendar;
use super::estimate::{Lore, Saturation, Startup};
use super::ledger::Ledger;
use super::tasks::Launches;
use crate::model::{Action, Extra, FleetState, HOUR, Plan, Points, Scaler, Snapshot, Time};

/// A longer silence means a missed invocation, in which another copy of the function may have acted.
const GAP: f64 = 100.0;

#[derive(Debug, Clone, Default)]
pub struct Memory {
    last_tick: Option<Time>,
    has_recalled: bool,
    /// The first tick of the present unbroken run.
    pub(super) watching_since: Time,
    /// Readings of demand, oldest first.
    demand: Vec<(Time, u32)>,
    /// Since when fewer have been serving than were ordered, and how many were ordered then.
    shortfall: Option<(Time, u32)>,
    pub(super) sizes: Sizes,
    pub(super) startup: Startup,
    /// By line.
    pub(super) lore: Vec<Lore>,
    /// By queue, for those whose past AWS does not keep.
    pub(super) ledgers: BTreeMap<usize, Ledger>,
    pub(super) launches: Launches,
    /// Members on which only some processes were quiet at the last tick.
    pub(super) half_quiet: Vec<String>,
    pub(super) target_check: Option<TargetCheck>,
    pub(super) last_resize: Option<Time>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct TargetCheck {
    pub at: Time,
    /// The target that the policy should have since.
    pub target: f64,
}

/// What CloudWatch kept for a scaler whose memory was lost.
#[derive(Default)]
pub struct Recalled {
    pub extras: Vec<(Extra, Points)>,
    /// By queue.
    pub arrivals: Vec<(usize, Points)>,
}

/// The fleet's size from each change on, oldest first.
#[derive(Debug, Clone, Default)]
pub struct Sizes(Vec<(Time, u32)>);

impl Sizes {
    /// The least and the most between two times; `None` if both are before the record begins.
    pub fn range(&self, from: Time, to: Time) -> Option<(u32, u32)> {
        let first = self.0.partition_point(|&(at, _)| at <= from).saturating_sub(1);
        let sizes = self.0[first..].iter().take_while(|&&(at, _)| at < to).map(|&(_, size)| (size, size));
        sizes.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    fn note(&mut self, at: Time, size: u32, horizon: f64) {
        if self.0.last().is_none_or(|&(_, last)| last != size) {
            self.0.push((at, size));
        }
        self.0.drain(..self.0.partition_point(|&(then, _)| then <= at - horizon).saturating_sub(1));
    }
}

impl Memory {
    /// How far back the scaler's own metrics are read, in seconds.
    pub const RECALL: f64 = HOUR;
    /// How far back arrivals are read: two weeks, and the hour before them.
    pub const CALENDAR: f64 = Calendar::SPAN;

    fn is_cold(&self, now: Time) -> bool {
        self.last_tick.is_none_or(|last| !(0.0..=GAP).contains(&(now - last)))
    }

    /// True until what the scaler published has been read back, at the start and after each gap.
    pub fn needs_recall(&self, now: Time) -> bool {
        !self.has_recalled || self.is_cold(now)
    }

    pub(super) fn has_recalled(&self) -> bool {
        self.has_recalled
    }

    /// Starts afresh from what CloudWatch kept.
    pub fn recall(&mut self, scaler: &Scaler, now: Time, recalled: Recalled) {
        self.resume(scaler, now);
        self.has_recalled = true;
        for (extra, mut points) in recalled.extras {
            points.retain(|&(at, _)| at <= now);
            let Some(&(newest, value)) = points.last() else { continue };
            match extra {
                Extra::Demand => points.iter().for_each(|&(at, demand)| self.note_demand(at, demand as u32)),
                Extra::Workers => {
                    self.sizes = Sizes::default();
                    points.iter().for_each(|&(at, size)| self.sizes.note(at, size as u32, f64::MAX));
                }
                Extra::Wanted => self.launches.ordered = value as u32,
                Extra::Startup => self.startup.recall(value),
                Extra::Duration(line) if value > 0.0 && value != scaler.groups()[line].guess => {
                    self.lore[line].duration.get_or_insert(value);
                }
                Extra::Ceiling(line) => self.lore[line].saturation = Saturation::recalled(now, newest, value),
                _ => {}
            }
        }
        for (line, lore) in scaler.groups().iter().zip(&mut self.lore) {
            let of_line = recalled.arrivals.iter().filter(|(place, _)| line.places.contains(place));
            lore.calendar = Calendar::of(of_line.flat_map(|(place, points)| {
                // The scaler's own count of a minute's arrivals is stamped at that minute's end.
                let shift = if scaler.queues[*place].source.sqs().is_some() { 0.0 } else { 60.0 };
                points.iter().map(move |&(at, arrived)| (at - shift, arrived))
            }));
            lore.margin = None;
        }
    }

    /// The memory with this tick's readings in its ledgers.
    pub(super) fn advanced(&self, scaler: &Scaler, seen: &Snapshot) -> Self {
        let mut memory = self.clone();
        memory.resume(scaler, seen.now);
        for (line, queue) in scaler.groups().iter().flat_map(|line| seen.queues.iter().map(move |queue| (line, queue)))
        {
            if line.places.contains(&queue.place) && scaler.queues[queue.place].source.sqs().is_none() {
                memory.ledgers.entry(queue.place).or_default().record(scaler, line, seen.now, queue.reading);
            }
        }
        memory
    }

    fn resume(&mut self, scaler: &Scaler, now: Time) {
        if self.last_tick.is_some_and(|last| now < last - GAP) {
            *self = Self { watching_since: now, ..Self::default() };
        } else if self.is_cold(now) {
            // Past readings and what they taught stay true; everything that assumes an unbroken watch does not.
            let Self { mut demand, sizes, startup, lore, ledgers, .. } = std::mem::take(self);
            demand.retain(|&(at, _)| (0.0..=Self::RECALL).contains(&(now - at)));
            let (startup, lore) = (startup.unwatched(), lore.into_iter().map(Lore::unwatched).collect());
            *self = Self { demand, sizes, startup, lore, ledgers, watching_since: now, ..Self::default() };
        }
        self.lore.resize_with(scaler.groups().len(), Lore::default);
        self.last_tick = Some(now);
    }

    /// Records the fleet as the plan leaves it.
    pub(super) fn note_fleet(&mut self, scaler: &Scaler, seen: &Snapshot, fleet: FleetState, plan: &mut Plan) {
        let ordered = if let Some(Action::Resize(size)) = plan.action { size } else { fleet.desired };
        let lingering = fleet.all.saturating_sub(fleet.desired);
        self.sizes.note(seen.now, ordered.saturating_add(lingering), scaler.horizon());
        self.startup = self.startup.watching(scaler, seen, fleet, ordered);
        plan.extras.push((Extra::Workers, f64::from(ordered.saturating_add(lingering))));
    }

    pub(super) fn has_demand_by(&self, time: Time) -> bool {
        self.demand.first().is_some_and(|&(at, _)| at <= time)
    }

    pub(super) fn note_demand(&mut self, at: Time, demand: u32) {
        let place = self.demand.partition_point(|&(earlier, _)| earlier <= at);
        self.demand.insert(place, (at, demand));
    }

    /// The highest demand from the last reading by `since` onwards; `None` if there is none so old.
    pub(super) fn peak_demand(&mut self, since: Time) -> Option<u32> {
        let first = self.demand.iter().rposition(|&(at, _)| at <= since)?;
        self.demand.drain(..first);
        self.demand.iter().map(|&(_, demand)| demand).max()
    }

    /// For how long an order has gone unfilled. Later, larger orders do not count against it.
    pub(super) fn shortfall_age(&mut self, now: Time, fleet: FleetState) -> f64 {
        let unfilled = self.shortfall.filter(|&(_, ordered)| fleet.serving < ordered.min(fleet.desired));
        self.shortfall = unfilled.or((fleet.serving < fleet.desired).then_some((now, fleet.desired)));
        self.shortfall.map_or(0.0, |(since, _)| now - since)
    }
}
