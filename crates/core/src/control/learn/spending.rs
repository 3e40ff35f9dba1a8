//! What the workers have cost today.

use crate::control::beliefs::Spending;
use crate::model::{HOUR, Scaler, Snapshot, Time};

#[derive(Debug, Clone, Copy, Default)]
pub struct Meter {
    /// So much had been spent by then, since the midnight before.
    pub reading: Option<(Time, f64)>,
    /// As last seen, so that they are still paid for while their fleet cannot be read.
    pub fallback_workers: f64,
}

impl Meter {
    /// The workers that are there now are taken to have run since the last tick, which is when they were ordered.
    pub fn update(&mut self, scaler: &Scaler, seen: &Snapshot) -> Option<Spending> {
        let (budget, now) = (scaler.budget.as_ref()?, seen.now);
        self.fallback_workers = seen.fallback.map_or(self.fallback_workers, |it| it.state.all.into());
        let dear = scaler.fallback.as_ref().and_then(|it| it.price).unwrap_or(0.0);
        let per_hour = scaler.price? * f64::from(seen.fleet?.all) + dear * self.fallback_workers;
        let (midnight, next) = budget.day(now);
        let (at, before) = self.reading.unwrap_or((now, 0.0));
        let spent = if at < midnight { 0.0 } else { before } + per_hour * (now - at.max(midnight)).max(0.0) / HOUR;
        self.reading = Some((now, spent));
        Some(Spending { spent, left: (budget.per_day - spent).max(0.0), per_hour, hours_left: (next - now) / HOUR })
    }
}
