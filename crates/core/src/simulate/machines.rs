//! The machines of both fleets, and what the fleets show of them.

use std::collections::{BTreeSet, VecDeque};

use super::conditions::Conditions;
use crate::model::{FleetState, Note, Side, Worker, WorkerState};

#[derive(Default)]
pub struct Machine {
    pub side: Side,
    pub launched: f64,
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
    pub is_dismissed: bool,
    pub is_paid_off: bool,
}

/// The one that takes jobs on a machine.
#[derive(Default)]
pub struct Process {
    /// How many ran there before it.
    pub generation: usize,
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

/// What a service shows of a deployment.
#[derive(Default)]
pub struct Rollout {
    /// Absent if none is under way.
    pub since: Option<f64>,
    /// It replaces the machines before this place.
    pub before: usize,
    /// The workers that it may stop before any new one is up.
    pub may_stop: u32,
}

#[derive(Default)]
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
    pub hooked: BTreeSet<usize>,
    pub rollout: Rollout,
    /// Processes that a scaler's note keeps listed.
    pub ended: Vec<Worker>,
    /// Those that would take another message.
    pub free: BTreeSet<usize>,
    /// Where workers take turns, the search for a free one starts at this place.
    pub turn: usize,
}

impl Machines {
    pub fn new(conditions: &Conditions) -> Self {
        let outsiders = 0..conditions.mishaps.outsiders;
        Self {
            all: outsiders.clone().map(|_| Machine { weight: 1, ..Machine::default() }).collect(),
            desired: conditions.min as usize,
            warm_from: vec![0.0; conditions.warm_pool.map_or(0, |pool| pool.size)],
            free: outsiders.collect(),
            ..Self::default()
        }
    }

    pub fn members(&self, side: Side) -> &BTreeSet<usize> {
        if side == Side::First { &self.fleet } else { &self.fallback }
    }

    pub fn members_mut(&mut self, side: Side) -> &mut BTreeSet<usize> {
        if side == Side::First { &mut self.fleet } else { &mut self.fallback }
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

    pub fn is_serving(&self, id: usize, now: f64) -> bool {
        self.all[id].in_service <= now
    }

    /// What either fleet shows.
    fn counts(&self, side: Side, now: f64) -> FleetState {
        let (members, weight) = (self.members(side), |&id: &usize| self.all[id].weight as u32);
        let outgoing = self.leaving.iter().chain(&self.hooked).filter(|&&id| self.all[id].side == side);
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
        FleetState {
            warm: self.warm_from.iter().filter(|&&from| from <= now).count() as u32,
            min: conditions.min,
            max: Some(conditions.max),
            deploying: self.rollout.since.is_some(),
            deploying_since: self.rollout.since,
            may_stop: self.rollout.may_stop,
            ..self.counts(Side::First, now)
        }
    }
}
