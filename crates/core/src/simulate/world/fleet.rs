//! Workers come and go, and what befalls them.

use super::{Event, Instruction, World};
use crate::model::Side;
use crate::simulate::conditions::Incident;
use crate::simulate::dice::{Draws, Throw};
use crate::simulate::machines::{Machine, Process};

/// Seconds between the steps of a refresh.
const REFRESH_STEP: f64 = 150.0;

const IN_SERVICE_AFTER: f64 = 30.0;

/// However boots vary, none takes more than this many times the mean.
const SLOWEST_BOOT: f64 = 5.0;

/// Why a worker is removed.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    ScaleIn,
    Mishap,
}

impl World<'_> {
    pub(super) fn launch(&mut self, side: Side, startup: f64) {
        let (id, now, mishaps) = (self.machines.all.len(), self.now, &self.conditions.mishaps);
        let mut luck = self.conditions.dice.throw(Throw::Boot { machine: id });
        let roughness = if self.conditions.is_rough { 0.8 + 0.4 * self.random.f64() } else { 1.0 };
        let ready = now + startup * roughness * luck.lognormal(mishaps.boot_spread).min(SLOWEST_BOOT);
        self.machines.members_mut(side).insert(id);
        self.machines.all.push(Machine {
            side,
            weight: 1,
            launched: now,
            in_service: ready.min(now + mishaps.in_service.unwrap_or(IN_SERVICE_AFTER)),
            ready,
            is_dead: luck.chance(mishaps.duds),
            ..Machine::default()
        });
        self.events.add(ready, Event::Boot(id));
    }

    /// Starts another process on it.
    pub(super) fn restart(&mut self, id: usize) {
        let process = &mut self.machines.all[id].process;
        *process = Process { generation: process.generation + 1, ..Process::default() };
        self.update_free(id);
    }

    pub(super) fn remove(&mut self, machine: usize, cause: Cause) {
        let is_waited_for = self.conditions.platform.is_guarded && cause == Cause::ScaleIn;
        self.remove_within(self.conditions.grace.filter(|_| !is_waited_for), machine, cause);
    }

    /// It loses what it has not finished after `grace` seconds.
    pub(super) fn remove_within(&mut self, grace: Option<f64>, machine: usize, cause: Cause) {
        let side = self.machines.all[machine].side;
        if !self.machines.members_mut(side).remove(&machine) && !self.machines.hooked.remove(&machine) {
            return;
        }
        self.scheduler.inspect(|scheduler| scheduler.note_removal(self, machine, cause));
        self.machines.all[machine].is_dismissed = true;
        self.update_free(machine);
        if self.conditions.is_lifelike {
            self.machines.leaving.insert(machine);
        }
        for message in std::mem::take(&mut self.machines.all[machine].prefetched).into_iter().rev() {
            self.hand_back(message);
        }
        let held = self.machines.all[machine].running.len() as u64;
        self.score.interrupted += if self.is_scored() { held } else { 0 };
        self.sample.has_interrupted |= held > 0;
        let is_scale_in = cause == Cause::ScaleIn && !self.is_resized_by_hand;
        grace.inspect(|grace| self.events.add(self.now + grace, Event::GraceEnds { machine, is_scale_in }));
        self.pay_off(machine);
    }

    /// Its messages start again elsewhere.
    pub(super) fn cut_off(&mut self, machine: usize, is_scale_in: bool) {
        for (message, began) in std::mem::take(&mut self.machines.all[machine].running) {
            self.running -= 1;
            self.score.lost += u64::from(self.is_scored());
            self.score.killed += u64::from(self.is_scored() && is_scale_in);
            if self.conditions.is_lifelike { self.orphan(message, began) } else { self.hand_back(message) }
        }
        self.delete_if_due(machine);
        self.pay_off(machine);
    }

    pub(super) fn suffer(&mut self, incident: Incident) {
        let mut up = self.machines.fleet.iter().copied().filter(|&id| self.machines.all[id].ready <= self.now);

        match (incident, up.clone().next(), up.next_back()) {
            (Incident::Death, Some(oldest), _) => self.kill(oldest),
            (Incident::Rot, _, Some(newest)) => self.machines.all[newest].is_rotten = true,
            // It waits until a worker is up.
            (Incident::Death | Incident::Rot, ..) => self.events.add(self.now + 1.0, Event::Incident(incident)),
            (Incident::HalfReclaimed, ..) => self.reclaim(self.machines.fleet.iter().copied().step_by(2).collect()),
            (Incident::AllReclaimed, ..) => self.reclaim(self.machines.fleet.iter().copied().collect()),
            (Incident::Refresh, ..) => self.replace_some(self.machines.all.len()),
            (Incident::Resize(size), ..) => {
                self.is_resized_by_hand = true;
                self.obey(Some(size).into());
                self.is_resized_by_hand = false;
            }
            (Incident::Purge, ..) => self.purge(),
        }
    }

    pub(super) fn kill(&mut self, id: usize) {
        let (machine, now) = (&mut self.machines.all[id], self.now);
        machine.is_dead = true;
        let (running, prefetched) = (std::mem::take(&mut machine.running), std::mem::take(&mut machine.prefetched));
        self.running -= running.len();
        for (message, began) in running.into_iter().chain(prefetched.into_iter().map(|message| (message, now))) {
            self.orphan(message, began);
        }
        self.delete_if_due(id);
        self.update_free(id);
    }

    pub(super) fn reclaim(&mut self, machines: Vec<usize>) {
        for machine in machines {
            self.remove(machine, Cause::Mishap);
            self.cut_off(machine, false);
        }
        self.reconcile();
    }

    /// The old go before the new are up.
    pub(super) fn replace_some(&mut self, before: usize) {
        let fleet = &self.machines.fleet;
        let old: Vec<_> = fleet.range(..before).copied().take(fleet.len().div_ceil(5)).collect();
        if !old.is_empty() {
            for machine in old {
                self.remove(machine, Cause::Mishap);
            }
            self.obey(Instruction::default());
            self.events.add(self.now + REFRESH_STEP, Event::Replace(before));
        }
    }
}
