//! A fleet that takes time to boot, and what it is billed.

use std::collections::{BTreeSet, VecDeque};

use super::conditions::Conditions;
use super::dice::{Draws, Throw};
use crate::model::FleetState;

const IN_SERVICE_AFTER: f64 = 30.0;

/// However boots vary, none takes more than this many times the mean.
const SLOWEST_BOOT: f64 = 5.0;

#[derive(Default)]
pub struct Machine {
    launched: f64,
    in_service: f64,
    pub ready: f64,
    /// Each message that it is working on, with the time at which it began.
    pub running: Vec<(usize, f64)>,
    pub prefetched: VecDeque<usize>,
    /// Each message that it has finished and not yet deleted, with the seconds that it took.
    pub undeleted: VecDeque<(usize, f64)>,
    pub is_dead: bool,
    /// It fails every job.
    pub is_rotten: bool,
    pub is_quiet: bool,
    is_dismissed: bool,
    is_paid_off: bool,
}

impl Machine {
    /// The messages that it has yet to finish.
    pub fn holds(&self) -> usize {
        self.running.len() + self.prefetched.len()
    }
}

pub struct Machines {
    /// The outsiders, and then every one ever launched, in order.
    pub all: Vec<Machine>,
    /// The fleet is smaller only while launches fail.
    pub desired: usize,
    pub fleet: BTreeSet<usize>,
    /// Those that have left the fleet and still hold a job, where the world shows them.
    pub leaving: BTreeSet<usize>,
    /// Those that would take another message.
    free: BTreeSet<usize>,
    /// Where workers take turns, the search for a free one starts at this place.
    turn: usize,
    pub minutes: f64,
    random: fastrand::Rng,
}

impl Machines {
    pub fn new(conditions: &Conditions) -> Self {
        let outsiders = 0..conditions.mishaps.outsiders;
        Self {
            all: outsiders.clone().map(|_| Machine::default()).collect(),
            desired: conditions.min as usize,
            fleet: BTreeSet::new(),
            leaving: BTreeSet::new(),
            free: outsiders.collect(),
            turn: 0,
            minutes: 0.0,
            random: fastrand::Rng::with_seed(1),
        }
    }

    /// Returns its place.
    pub fn launch(&mut self, now: f64, startup: f64, conditions: &Conditions) -> usize {
        let (id, mishaps) = (self.all.len(), &conditions.mishaps);
        let mut luck = conditions.dice.throw(Throw::Boot { machine: id });
        let roughness = if conditions.is_rough { 0.8 + 0.4 * self.random.f64() } else { 1.0 };
        let ready = now + startup * roughness * luck.lognormal(mishaps.boot_spread).min(SLOWEST_BOOT);
        let in_service = ready.min(now + mishaps.in_service.unwrap_or(IN_SERVICE_AFTER));
        self.fleet.insert(id);
        self.all.push(Machine {
            launched: now,
            in_service,
            ready,
            is_dead: luck.chance(mishaps.duds),
            ..Machine::default()
        });
        id
    }

    /// Takes it out of the fleet. It is billed until it is paid off.
    pub fn dismiss(&mut self, id: usize, now: f64, conditions: &Conditions) {
        self.fleet.remove(&id);
        self.all[id].is_dismissed = true;
        self.update_free(id, now, conditions);
        if conditions.is_lifelike {
            self.leaving.insert(id);
        }
    }

    /// The one that gets the next message: by preference one that can start it.
    pub fn next_free(&mut self, conditions: &Conditions) -> Option<usize> {
        let skip = if conditions.is_rough && !self.free.is_empty() { self.random.usize(..self.free.len()) } else { 0 };
        let free = self.free.range(self.turn..).skip(skip).chain(&self.free).copied();
        let id =
            free.clone().find(|&id| self.all[id].running.len() < conditions.concurrency).or(free.clone().next())?;
        if conditions.is_lifelike {
            self.turn = id + 1;
        }
        Some(id)
    }

    pub fn update_free(&mut self, id: usize, now: f64, conditions: &Conditions) {
        let (machine, mishaps) = (&self.all[id], &conditions.mishaps);
        let asks_below = if mishaps.batch.is_some() { 1 } else { conditions.concurrency * (1 + mishaps.prefetch) };
        let is_taking = machine.ready <= now && !machine.is_dead && !machine.is_quiet && !machine.is_dismissed;
        if is_taking && machine.holds() < asks_below {
            self.free.insert(id);
        } else {
            self.free.remove(&id);
        }
    }

    /// Ends its bill, if it has left the fleet and holds nothing.
    pub fn pay_off(&mut self, id: usize, now: f64, conditions: &Conditions) {
        if self.all[id].is_dismissed && self.all[id].running.is_empty() {
            self.leaving.remove(&id);
            self.bill(id, now, conditions);
        }
    }

    /// At the end of the run.
    pub fn pay_all(&mut self, now: f64, conditions: &Conditions) {
        for id in &self.fleet | &self.leaving {
            self.bill(id, now, conditions);
        }
    }

    fn bill(&mut self, id: usize, now: f64, conditions: &Conditions) {
        let machine = &mut self.all[id];
        if !std::mem::replace(&mut machine.is_paid_off, true) {
            self.minutes += (now - machine.launched.max(conditions.scored_from)).max(0.0) / 60.0;
        }
    }

    pub fn is_serving(&self, id: usize, now: f64) -> bool {
        self.all[id].in_service <= now
    }

    pub fn state(&self, now: f64, conditions: &Conditions) -> FleetState {
        FleetState {
            desired: self.desired as u32,
            all: (self.fleet.len() + self.leaving.len()) as u32,
            serving: self.fleet.iter().filter(|&&id| self.is_serving(id, now)).count() as u32,
            min: conditions.min,
            max: Some(conditions.max),
            deploying: false,
        }
    }
}
