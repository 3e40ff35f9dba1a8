//! What AWS does to a fleet by itself: it keeps the size, as far as Spot allows.

use super::fleet::Cause;
use super::{Event, World};
use crate::model::Side;
use crate::simulate::conditions::within;

/// The seconds between looks at a fleet that is not yet as it should be.
const LOOK_EVERY: f64 = 10.0;

/// The seconds for which a reclaimed worker may finish what it holds.
const NOTICE: f64 = 120.0;

/// `guard` keeps a worker protected for this many idle seconds.
const GUARD_LINGERS: f64 = 2.0;

/// After this many seconds with too many workers, `guard` lets AWS pick a busy one, which then finishes its jobs.
const GUARD_YIELDS: f64 = 180.0;

/// Keeps the fleet in place of the rules here. The drill's has deployments, zones, weights and lifecycle hooks.
pub trait Scheduler {
    fn reconcile(&self, world: &mut World);

    /// The time of one of its own [`Event::Scheduled`] has come.
    fn play(&self, world: &mut World, event: usize);

    fn note_removal(&self, world: &World, machine: usize, cause: Cause);
}

impl World<'_> {
    pub(super) fn reconcile(&mut self) {
        if let Some(scheduler) = self.scheduler {
            return scheduler.reconcile(self);
        }
        self.give_back();
        self.settle(Side::Fallback);
        self.settle(Side::First);
        if self.has_surplus(Side::First) || self.has_surplus(Side::Fallback) {
            self.surplus_since = self.surplus_since.min(self.now);
            self.look_again();
        } else {
            self.surplus_since = f64::MAX;
        }
    }

    pub(super) fn look_again(&mut self) {
        if self.next_look <= self.now {
            self.next_look = self.now + LOOK_EVERY;
            self.events.add(self.next_look, Event::Turn);
        }
    }

    /// Spot takes back what it no longer has, the newest first.
    fn give_back(&mut self) {
        while self.machines.fleet.len() > self.conditions.spot_at(self.now)
            && let Some(&newest) = self.machines.fleet.last()
        {
            self.score.reclaimed += u64::from(self.is_scored());
            self.remove_within(Some(NOTICE), newest, Cause::Mishap);
        }
    }

    /// Scale-in takes the oldest, and passes over the protected.
    fn settle(&mut self, side: Side) {
        while self.has_surplus(side)
            && let Some(&id) = self.machines.members(side).iter().find(|&&id| !self.is_protected(id))
        {
            self.remove(id, Cause::ScaleIn);
        }
        while self.machines.members(side).len() < self.machines.desired(side)
            && let Some(startup) = self.procure(side)
        {
            self.score.launches += u64::from(self.is_scored());
            self.launch(side, startup);
        }
    }

    fn has_surplus(&self, side: Side) -> bool {
        self.machines.members(side).len() > self.machines.desired(side)
    }

    /// The seconds that a fleet's next worker takes to start; `None` if there is none. The fallback always delivers.
    fn procure(&mut self, side: Side) -> Option<f64> {
        let (now, cold) = (self.now, self.conditions.startup);
        if side == Side::Fallback {
            return Some(self.conditions.fallback?.startup);
        }
        if within(self.conditions.mishaps.no_launches, now) {
            return None;
        }
        if self.machines.fleet.len() >= self.conditions.spot_at(now) {
            self.machines.refused_at = Some(now);
            return None;
        }
        let warm = self.machines.warm_from.iter_mut().find(|from| **from <= now).zip(self.conditions.warm_pool);
        Some(warm.map_or(cold, |(from, pool)| {
            *from = now + cold;
            pool.startup
        }))
    }

    pub(super) fn is_protected(&self, id: usize) -> bool {
        let machine = &self.machines.all[id];
        let is_busy = machine.holds() > 0 || self.now < machine.last_finished + GUARD_LINGERS;
        machine.protected_until > self.now
            || (self.conditions.platform.is_guarded && is_busy && self.now < self.surplus_since + GUARD_YIELDS)
    }
}
