//! What a scaler carries from tick to tick. It is a cache: losing it is safe.

use crate::model::observation::{FleetState, Time};

/// A longer silence means a missed invocation, in which another copy of the function may have acted.
const GAP: f64 = 100.0;

#[derive(Debug, Clone, Default)]
pub struct Memory {
    last_tick: Option<Time>,
    /// Readings of demand, oldest first.
    demand: Vec<(Time, u32)>,
    /// Since when fewer have been serving than were ordered, and how many were ordered then.
    shortfall: Option<(Time, u32)>,
    /// Since when work has been waiting while workers were up.
    pub(super) waiting_since: Option<Time>,
    pub(super) target_check: Option<TargetCheck>,
    pub(super) last_resize: Option<Time>,
    pub(super) ordered: Option<u32>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct TargetCheck {
    pub at: Time,
    /// The target that the policy should have since.
    pub target: f64,
}

impl Memory {
    /// How far back a reading of demand still counts as the previous one.
    pub const RECALL: f64 = 3600.0;

    /// True at the first tick and after a gap: the time to recall what was published.
    pub fn is_cold(&self, now: Time) -> bool {
        self.last_tick.is_none_or(|last| !(0.0..=GAP).contains(&(now - last)))
    }

    /// Starts afresh from what the scaler itself published.
    pub fn restore(&mut self, now: Time, demand: impl IntoIterator<Item = (Time, u32)>, ordered: Option<u32>) {
        self.advance(now);
        self.demand.extend(demand.into_iter().filter(|&(at, _)| at <= now));
        self.demand.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.ordered = ordered;
    }

    pub(super) fn advance(&mut self, now: Time) {
        if self.is_cold(now) {
            // Past readings stay true; everything that assumes an unbroken watch does not.
            let mut demand = std::mem::take(&mut self.demand);
            demand.retain(|&(at, _)| (0.0..=Self::RECALL).contains(&(now - at)));
            *self = Self { demand, ..Self::default() };
        }
        self.last_tick = Some(now);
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
