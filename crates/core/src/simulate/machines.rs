//! A fleet that takes time to boot, and what it is billed.

use std::collections::{BTreeSet, VecDeque};

use super::conditions::Conditions;
use crate::model::FleetState;

const IN_SERVICE_AFTER: f64 = 30.0;

#[derive(Default)]
pub struct Machine {
    launched: f64,
    pub ready: f64,
    /// Each message that it is working on, with the time at which it began.
    pub running: Vec<(usize, f64)>,
    pub prefetched: VecDeque<usize>,
    pub is_dead: bool,
    pub is_quiet: bool,
    is_paid_off: bool,
}

pub struct Machines {
    /// Every one ever launched, in order.
    pub all: Vec<Machine>,
    pub fleet: BTreeSet<usize>,
    /// Those that would take another message.
    pub free: BTreeSet<usize>,
    pub minutes: f64,
    random: fastrand::Rng,
}

impl Machines {
    pub fn new() -> Self {
        let (all, fleet, free) = Default::default();
        Self { all, fleet, free, minutes: 0.0, random: fastrand::Rng::with_seed(1) }
    }

    /// Returns its place.
    pub fn launch(&mut self, now: f64, startup: f64, conditions: &Conditions) -> usize {
        let boot = startup * if conditions.is_rough { 0.8 + 0.4 * self.random.f64() } else { 1.0 };
        self.fleet.insert(self.all.len());
        self.all.push(Machine { launched: now, ready: now + boot, ..Machine::default() });
        self.all.len() - 1
    }

    /// The one that gets the next message: by preference one that can start it.
    pub fn next_free(&mut self, conditions: &Conditions) -> Option<usize> {
        let skip = if conditions.is_rough && !self.free.is_empty() { self.random.usize(..self.free.len()) } else { 0 };
        let free = self.free.iter().skip(skip).chain(&self.free).copied();
        free.clone().find(|&id| self.all[id].running.len() < conditions.concurrency).or(free.clone().next())
    }

    pub fn update_free(&mut self, id: usize, now: f64, conditions: &Conditions) {
        let machine = &self.all[id];
        let has_room = machine.running.len() + machine.prefetched.len()
            < conditions.concurrency * (1 + conditions.mishaps.prefetch);
        if has_room && machine.ready <= now && !machine.is_dead && !machine.is_quiet && self.fleet.contains(&id) {
            self.free.insert(id);
        } else {
            self.free.remove(&id);
        }
    }

    /// Ends its bill, if it has left the fleet and holds nothing.
    pub fn pay_off(&mut self, id: usize, now: f64, conditions: &Conditions) {
        let machine = &mut self.all[id];
        if !self.fleet.contains(&id) && machine.running.is_empty() && !std::mem::replace(&mut machine.is_paid_off, true)
        {
            self.minutes += (now - machine.launched.max(conditions.scored_from)).max(0.0) / 60.0;
        }
    }

    pub fn is_serving(&self, id: usize, now: f64) -> bool {
        self.all[id].ready.min(self.all[id].launched + IN_SERVICE_AFTER) <= now
    }

    pub fn state(&self, now: f64, conditions: &Conditions) -> FleetState {
        let (size, serving) =
            (self.fleet.len() as u32, self.fleet.iter().filter(|&&id| self.is_serving(id, now)).count());
        FleetState {
            desired: size,
            all: size,
            serving: serving as u32,
            min: conditions.min,
            max: Some(conditions.max),
            deploying: false,
        }
    }
}
