//! Fleets that take time to boot, and what they are billed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::conditions::Conditions;
use super::dice::{Draws, Throw};
use super::score::Cause;
use super::world::Change;
use crate::model::{FleetState, Note, Side, Worker, WorkerState};

const IN_SERVICE_AFTER: f64 = 30.0;

/// However boots vary, none takes more than this many times the mean.
const SLOWEST_BOOT: f64 = 5.0;

#[derive(Default)]
pub struct Machine {
    pub side: Side,
    launched: f64,
    pub in_service: f64,
    pub zone: usize,
    pub weight: usize,
    pub protected_until: f64,
    pub last_finished: f64,
    pub process: Process,
    pub ready: f64,
    /// Each message that it is working on, with the time at which it began.
    pub running: Vec<(usize, f64)>,
    pub prefetched: VecDeque<usize>,
    /// Each message that it has finished and not yet deleted, with the seconds that it took.
    pub undeleted: VecDeque<(usize, f64)>,
    pub is_dead: bool,
    /// It fails every job.
    pub is_rotten: bool,
    is_dismissed: bool,
    is_paid_off: bool,
}

/// The one that takes jobs on a machine.
#[derive(Default)]
pub struct Process {
    /// How many ran there before it.
    generation: usize,
    /// When it hears that it is to take no more.
    pub hears: Option<f64>,
    pub has_ended: bool,
    pub note: Option<Note>,
}

impl Process {
    pub fn is_quiet(&self, now: f64) -> bool {
        self.hears.is_some_and(|at| at <= now)
    }
}

impl Machine {
    pub fn slots(&self, conditions: &Conditions) -> usize {
        self.weight * conditions.concurrency
    }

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
    pub fallback_desired: usize,
    pub fallback: BTreeSet<usize>,
    /// When Spot last refused a launch.
    pub refused_at: Option<f64>,
    /// From when each place in the warm pool has an instance.
    pub warm_from: Vec<f64>,
    /// Those that have left either fleet and still hold a job, where the world shows them.
    pub leaving: BTreeSet<usize>,
    /// Those that have left the fleet, and run on until a lifecycle hook ends.
    pub hooked: BTreeMap<usize, Cause>,
    /// What AWS is doing to the fleet, and since when.
    pub change: Option<(Change, f64)>,
    /// Nothing is launched in the first zone until then.
    pub zone_back_at: f64,
    /// Processes that a scaler's note keeps listed.
    pub ended: Vec<Worker>,
    /// Those that would take another message.
    free: BTreeSet<usize>,
    /// Where workers take turns, the search for a free one starts at this place.
    turn: usize,
    /// Of both fleets.
    pub minutes: f64,
    pub fallback_minutes: f64,
    random: fastrand::Rng,
}

impl Machines {
    pub fn new(conditions: &Conditions) -> Self {
        let outsiders = 0..conditions.mishaps.outsiders;
        Self {
            all: outsiders.clone().map(|_| Machine { weight: 1, ..Machine::default() }).collect(),
            desired: conditions.min as usize,
            fleet: BTreeSet::new(),
            fallback_desired: 0,
            fallback: BTreeSet::new(),
            refused_at: None,
            warm_from: vec![0.0; conditions.warm_pool.map_or(0, |pool| pool.size)],
            leaving: BTreeSet::new(),
            hooked: BTreeMap::new(),
            change: None,
            zone_back_at: 0.0,
            ended: Vec::new(),
            free: outsiders.collect(),
            turn: 0,
            minutes: 0.0,
            fallback_minutes: 0.0,
            random: fastrand::Rng::with_seed(1),
        }
    }

    /// Returns its place.
    pub fn launch(&mut self, side: Side, now: f64, startup: f64, conditions: &Conditions) -> usize {
        let (id, mishaps) = (self.all.len(), &conditions.mishaps);
        let mut luck = conditions.dice.throw(Throw::Boot { machine: id });
        let roughness = if conditions.is_rough { 0.8 + 0.4 * self.random.f64() } else { 1.0 };
        let ready = now + startup * roughness * luck.lognormal(mishaps.boot_spread).min(SLOWEST_BOOT);
        let in_service = ready.min(now + mishaps.in_service.unwrap_or(IN_SERVICE_AFTER));
        let sizes = self.zone_sizes(conditions);
        let zone = (usize::from(now < self.zone_back_at)..sizes.len()).min_by_key(|&zone| sizes[zone]).unwrap_or(0);
        let (zone, weight, members) = match side {
            Side::First => (zone, self.next_weight(conditions), &mut self.fleet),
            Side::Fallback => (0, 1, &mut self.fallback),
        };
        members.insert(id);
        self.all.push(Machine {
            side,
            zone,
            weight,
            launched: now,
            in_service,
            ready,
            is_dead: luck.chance(mishaps.duds),
            ..Machine::default()
        });
        id
    }

    /// Of the first fleet's next launch.
    pub fn next_weight(&self, conditions: &Conditions) -> usize {
        let weights = &conditions.platform.weights;
        if weights.is_empty() { 1 } else { weights[self.all.len() % weights.len()] as usize }
    }

    pub fn members(&self, side: Side) -> &BTreeSet<usize> {
        if side == Side::First { &self.fleet } else { &self.fallback }
    }

    pub fn desired(&self, side: Side) -> usize {
        if side == Side::First { self.desired } else { self.fallback_desired }
    }

    /// The members of both fleets.
    pub fn everyone(&self) -> impl Iterator<Item = usize> {
        self.fleet.union(&self.fallback).copied()
    }

    pub fn is_member(&self, id: usize) -> bool {
        self.members(self.all[id].side).contains(&id)
    }

    /// Of the first fleet.
    pub fn weight(&self) -> usize {
        self.fleet.iter().map(|&id| self.all[id].weight).sum()
    }

    pub fn zone_sizes(&self, conditions: &Conditions) -> Vec<usize> {
        let mut sizes = vec![0; conditions.platform.zones.max(1)];
        self.fleet.iter().for_each(|&id| sizes[self.all[id].zone] += 1);
        sizes
    }

    /// Its process, as a broker lists it.
    pub fn worker(&self, id: usize, state: WorkerState) -> Worker {
        let (process, holds) = (&self.all[id].process, self.all[id].holds() as u32);
        Worker {
            id: format!("{id}:{}", process.generation),
            host: id.to_string(),
            holds,
            state,
            note: process.note.clone(),
        }
    }

    pub fn note_the_end(&mut self, id: usize, now: f64) {
        self.ended.extend(Some(self.worker(id, WorkerState::Ended(now))).filter(|worker| worker.note.is_some()));
    }

    pub fn restart(&mut self, id: usize, now: f64, conditions: &Conditions) {
        self.all[id].process = Process { generation: self.all[id].process.generation + 1, ..Process::default() };
        self.update_free(id, now, conditions);
    }

    /// Takes it out of the fleet. It is billed until it is paid off.
    pub fn dismiss(&mut self, id: usize, now: f64, conditions: &Conditions) {
        self.fleet.remove(&id);
        self.fallback.remove(&id);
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
        let id = free
            .clone()
            .find(|&id| self.all[id].running.len() < self.all[id].slots(conditions))
            .or(free.clone().next())?;
        if conditions.is_lifelike {
            self.turn = id + 1;
        }
        Some(id)
    }

    pub fn update_free(&mut self, id: usize, now: f64, conditions: &Conditions) {
        let (machine, mishaps) = (&self.all[id], &conditions.mishaps);
        let asks_below = if mishaps.batch.is_some() { 1 } else { machine.slots(conditions) * (1 + mishaps.prefetch) };
        let is_taking =
            machine.ready <= now && !machine.is_dead && !machine.process.is_quiet(now) && !machine.is_dismissed;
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
        for id in (&(&self.fleet | &self.fallback) | &self.leaving).into_iter().chain(self.hooked.clone().into_keys()) {
            self.bill(id, now, conditions);
        }
    }

    fn bill(&mut self, id: usize, now: f64, conditions: &Conditions) {
        let machine = &mut self.all[id];
        if !std::mem::replace(&mut machine.is_paid_off, true) {
            let minutes = machine.weight as f64 * (now - machine.launched.max(conditions.scored_from)).max(0.0) / 60.0;
            self.minutes += minutes;
            self.fallback_minutes += if machine.side == Side::Fallback { minutes } else { 0.0 };
        }
    }

    pub fn is_serving(&self, id: usize, now: f64) -> bool {
        self.all[id].in_service <= now
    }

    /// What either fleet shows.
    fn counts(&self, side: Side, now: f64) -> FleetState {
        let (members, weight) = (self.members(side), |&id: &usize| self.all[id].weight as u32);
        let outgoing = self.leaving.iter().chain(self.hooked.keys()).filter(|&&id| self.all[id].side == side);
        FleetState {
            desired: self.desired(side) as u32,
            all: members.iter().chain(outgoing).map(weight).sum(),
            serving: members.iter().filter(|&&id| self.is_serving(id, now)).map(weight).sum(),
            starting: members.iter().filter(|&&id| !self.is_serving(id, now)).map(weight).sum(),
            overshoot: members.iter().map(weight).max().unwrap_or(1) - 1,
            ..FleetState::default()
        }
    }

    pub fn fallback_state(&self, now: f64, conditions: &Conditions) -> Option<FleetState> {
        conditions.fallback.map(|it| FleetState { max: Some(it.max), ..self.counts(Side::Fallback, now) })
    }

    pub fn state(&self, now: f64, conditions: &Conditions) -> FleetState {
        let platform = &conditions.platform;
        let deployment =
            self.change.filter(|(change, _)| platform.is_service && matches!(change, Change::Deployment { .. }));
        FleetState {
            warm: self.warm_from.iter().filter(|&&from| from <= now).count() as u32,
            min: conditions.min,
            max: Some(conditions.max),
            deploying: deployment.is_some(),
            deploying_since: deployment.map(|(_, since)| since),
            may_stop: if platform.is_service { platform.may_stop(self.desired) as u32 } else { 0 },
            ..self.counts(Side::First, now)
        }
    }
}
