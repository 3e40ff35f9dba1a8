//! Where workers come from: Spot, which comes and goes, a warm pool, and a fallback fleet that always delivers.

use super::World;
use crate::model::Side;
use crate::simulate::score::Cause;

/// The seconds for which a reclaimed worker may finish what it holds.
const NOTICE: f64 = 120.0;

impl World<'_> {
    /// Spot takes back what it no longer has, the newest first.
    pub(super) fn give_back(&mut self) {
        while self.machines.weight() > self.conditions.spot_at(self.now)
            && let Some(&newest) = self.machines.fleet.last()
        {
            self.score.reclaimed += u64::from(self.is_scored());
            self.remove_within(Some(NOTICE), newest, Cause::Mishap);
        }
    }

    /// The seconds that the first fleet's next worker takes to start; `None` if Spot has none.
    pub(super) fn procure(&mut self) -> Option<f64> {
        let (now, cold) = (self.now, self.conditions.startup);
        if self.machines.weight() + self.machines.next_weight(self.conditions) > self.conditions.spot_at(now) {
            self.machines.refused_at = Some(now);
            return None;
        }
        let warm = self.machines.warm_from.iter_mut().find(|from| **from <= now).zip(self.conditions.warm_pool);
        Some(warm.map_or(cold, |(from, pool)| {
            *from = now + cold;
            pool.startup
        }))
    }

    /// Scale-in takes the oldest, and passes over the protected.
    pub(super) fn settle_the_fallback(&mut self) {
        let Some(fallback) = self.conditions.fallback else { return };
        while self.machines.fallback.len() > self.machines.fallback_desired
            && let Some(&id) = self.machines.fallback.iter().find(|&&id| !self.is_protected(id))
        {
            self.remove(id, Cause::ScaleIn);
        }
        while self.machines.fallback.len() < self.machines.fallback_desired {
            self.score.launches += u64::from(self.is_scored());
            self.launch(Side::Fallback, fallback.startup);
        }
    }
}
