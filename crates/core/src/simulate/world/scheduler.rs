//! What AWS does to a fleet by itself: it keeps the size, rolls out deployments, replaces the unhealthy and evens out zones.

use super::{Event, World};
use crate::model::Side;
use crate::simulate::conditions::within;
use crate::simulate::score::Cause;

/// The seconds between looks at a change that is under way.
const LOOK_EVERY: f64 = 10.0;

/// ECS counts a task as healthy this many seconds after it has started, where there is no health check.
const HEALTHY_AFTER: f64 = 40.0;

/// `guard` keeps a worker protected for this many idle seconds.
const GUARD_LINGERS: f64 = 2.0;

/// After this many seconds with too many workers, `guard` lets AWS pick a busy one, which then finishes its jobs.
const GUARD_YIELDS: f64 = 180.0;

/// One change at a time. AWS launches first, and ends the old worker once the new one is healthy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    /// Of every machine before this place.
    Deployment {
        before: usize,
    },
    Unhealthy {
        old: usize,
        new: usize,
    },
    Rebalancing {
        new: usize,
    },
}

impl World<'_> {
    pub(super) fn reconcile(&mut self) {
        self.give_back();
        self.settle_the_fallback();
        match self.machines.change {
            Some((Change::Deployment { before }, since)) => self.roll(before, since),
            Some((Change::Unhealthy { new, .. } | Change::Rebalancing { new }, _)) if self.is_on_its_way(new) => {}
            Some((Change::Unhealthy { old, .. }, _)) => {
                self.remove(old, Cause::Mishap);
                self.machines.change = None;
            }
            Some((Change::Rebalancing { .. }, since)) => self.end_one_in_the_fullest_zone(since),
            None => {}
        }
        if !matches!(self.machines.change, Some((Change::Deployment { .. }, _))) {
            self.trim();
            let has_surplus = self.surplus().next().is_some();
            self.is_lowered &= has_surplus;
            self.fill();
            self.even_out();
        }
        let has_surplus =
            self.surplus().next().is_some() || self.machines.fallback.len() > self.machines.fallback_desired;
        self.surplus_since = if has_surplus { self.surplus_since.min(self.now) } else { f64::MAX };
        let is_unsettled = self.machines.change.is_some() || self.is_uneven() || has_surplus;
        if is_unsettled && self.next_look <= self.now {
            self.next_look = self.now + LOOK_EVERY;
            self.events.add(self.next_look, Event::Turn);
        }
    }

    /// Launches what the fleet lacks, if it can.
    fn fill(&mut self) {
        while self.machines.weight() < self.machines.desired && self.order().is_some() {}
    }

    fn order(&mut self) -> Option<usize> {
        if within(self.conditions.mishaps.no_launches, self.now) {
            return None;
        }
        let startup = self.procure()?;
        self.score.launches += u64::from(self.is_scored());
        Some(self.launch(Side::First, startup))
    }

    /// Those that the fleet would be large enough without, the oldest first.
    fn surplus(&self) -> impl Iterator<Item = usize> + Clone {
        let extra = match self.machines.change {
            Some((Change::Unhealthy { new, .. } | Change::Rebalancing { new }, _)) => self.machines.all[new].weight,
            _ => 0,
        };
        // What a heavy launch overshoots by stays until the size is lowered.
        let may_overshoot = !self.is_lowered && self.machines.desired > 0;
        let overshoot =
            self.conditions.platform.weights.iter().max().filter(|_| may_overshoot).map_or(0, |&it| it as usize - 1);
        let surplus = self.machines.weight().saturating_sub(self.machines.desired + extra);
        let members = self.machines.fleet.iter().copied().take_while(move |_| surplus > overshoot);
        members.filter(move |&id| self.machines.all[id].weight <= surplus)
    }

    /// Scale-in takes the oldest of the fullest zone, and passes over the protected.
    fn trim(&mut self) {
        loop {
            let sizes = self.machines.zone_sizes(self.conditions);
            let free = self.surplus().filter(|&id| !self.is_protected(id));
            let Some(id) = free.min_by_key(|&id| std::cmp::Reverse(sizes[self.machines.all[id].zone])) else { return };
            let is_overshoot = !self.is_lowered && self.conditions.platform.weights.len() > 1;
            self.remove(id, if is_overshoot { Cause::Mishap } else { Cause::ScaleIn });
        }
    }

    fn is_uneven(&self) -> bool {
        let sizes = self.machines.zone_sizes(self.conditions);
        sizes.iter().any(|small| sizes.iter().any(|large| *large > small + 1))
    }

    fn even_out(&mut self) {
        let is_calm = self.machines.change.is_none() && self.surplus().next().is_none();
        if is_calm
            && self.now >= self.machines.zone_back_at
            && self.is_uneven()
            && !self.machines.fleet.iter().any(|&id| self.is_on_its_way(id))
        {
            self.machines.change = self.order().map(|new| (Change::Rebalancing { new }, self.now));
            self.score.rebalancings += 1;
        }
    }

    fn end_one_in_the_fullest_zone(&mut self, since: f64) {
        let change = self.machines.change.take();
        let sizes = self.machines.zone_sizes(self.conditions);
        let is_in_fullest = |id: &usize| sizes.iter().max() == Some(&sizes[self.machines.all[*id].zone]);
        let fullest: Vec<_> = self.surplus().filter(is_in_fullest).collect();
        match fullest.iter().find(|&&id| !self.is_protected(id)) {
            Some(&id) => self.replace(id, Cause::Rebalancing { since }),
            None if fullest.is_empty() => {}
            None => self.machines.change = change,
        }
    }

    fn roll(&mut self, before: usize, since: f64) {
        let (platform, desired) = (&self.conditions.platform, self.machines.desired);
        let weight = |world: &Self, of: &dyn Fn(usize) -> bool| -> usize {
            world.machines.fleet.iter().filter(|&&id| of(id)).map(|&id| world.machines.all[id].weight).sum()
        };
        for old in self.machines.fleet.range(..before).copied().collect::<Vec<_>>() {
            let healthy = weight(self, &|id| id != old && !self.is_on_its_way(id));
            if !self.is_protected(old) && healthy >= desired - platform.may_stop(desired) {
                self.replace(old, Cause::Deployment { since });
            }
        }
        let most = if platform.has_no_room { desired } else { usize::MAX };
        while weight(self, &|id| id >= before) < desired && self.machines.weight() < most && self.order().is_some() {}
        if self.machines.fleet.range(..before).next().is_none() {
            self.machines.change = None;
        }
    }

    /// It waits for the hook, if there is one.
    fn replace(&mut self, id: usize, cause: Cause) {
        let platform = &self.conditions.platform;
        if platform.hook == 0.0 {
            return self.remove(id, cause);
        }
        self.machines.fleet.remove(&id);
        self.machines.hooked.insert(id, cause);
        self.events.add(self.now + platform.hook, Event::HookEnds(id));
        if platform.hook_quietens {
            self.quieten(id);
        }
    }

    fn is_on_its_way(&self, id: usize) -> bool {
        self.machines.fleet.contains(&id) && self.now < self.machines.all[id].ready + HEALTHY_AFTER
    }

    pub(super) fn is_protected(&self, id: usize) -> bool {
        let machine = &self.machines.all[id];
        let is_busy = machine.holds() > 0 || self.now < machine.last_finished + GUARD_LINGERS;
        machine.protected_until > self.now
            || (self.conditions.platform.is_guarded && is_busy && self.now < self.surplus_since + GUARD_YIELDS)
    }
}
