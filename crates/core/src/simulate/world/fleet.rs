//! Workers come and go, and what befalls them.

use super::{Change, Event, Instruction, World};
use crate::model::Side;
use crate::simulate::conditions::Incident;
use crate::simulate::score::{Cause, Interruption};

/// Seconds between the steps of a refresh.
const REFRESH_STEP: f64 = 150.0;

/// The seconds for which a lost zone takes no launches.
const ZONE_OUTAGE: f64 = 300.0;

impl World<'_> {
    pub(super) fn launch(&mut self, side: Side, startup: f64) -> usize {
        let machine = self.machines.launch(side, self.now, startup, self.conditions);
        self.events.add(self.machines.all[machine].ready, Event::Boot(machine));
        machine
    }

    pub(super) fn remove(&mut self, machine: usize, cause: Cause) {
        let is_waited_for = self.conditions.platform.is_guarded && cause == Cause::ScaleIn;
        self.remove_within(self.conditions.grace.filter(|_| !is_waited_for), machine, cause);
    }

    /// It loses what it has not finished after `grace` seconds.
    pub(super) fn remove_within(&mut self, grace: Option<f64>, machine: usize, cause: Cause) {
        if !self.machines.is_member(machine) && self.machines.hooked.remove(&machine).is_none() {
            return;
        }
        self.machines.dismiss(machine, self.now, self.conditions);
        for message in std::mem::take(&mut self.machines.all[machine].prefetched).into_iter().rev() {
            self.hand_back(message);
        }
        let held = self.machines.all[machine].running.len() as u64;
        self.score.interrupted += if self.is_scored() { held } else { 0 };
        let in_service = self.machines.all[machine].in_service;
        let interruption = |&(_, began): &(usize, f64)| Interruption { in_service, began, at: self.now, cause };
        self.score.interruptions.extend(self.machines.all[machine].running.iter().map(interruption));
        self.sample.has_interrupted |= held > 0;
        let is_scale_in = cause == Cause::ScaleIn && !self.is_resized_by_hand;
        grace.inspect(|grace| self.events.add(self.now + grace, Event::GraceEnds { machine, is_scale_in }));
        self.machines.pay_off(machine, self.now, self.conditions);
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
        self.machines.pay_off(machine, self.now, self.conditions);
    }

    pub(super) fn suffer(&mut self, incident: Incident) {
        let mut up = self.machines.fleet.iter().copied().filter(|&id| self.machines.all[id].ready <= self.now);
        let is_calm = self.machines.change.is_none();
        match (incident, up.clone().next(), up.next_back()) {
            (Incident::Death, Some(oldest), _) => self.kill(oldest),
            (Incident::Rot, _, Some(newest)) => self.machines.all[newest].is_rotten = true,
            (Incident::Protection(seconds), Some(oldest), _) => _ = self.protect(&[oldest], seconds.into()),
            (Incident::Deployment, ..) if is_calm => self.begin(Change::Deployment { before: self.machines.all.len() }),
            (Incident::Unhealthy, Some(old), _) if is_calm => {
                self.kill(old);
                let new = self.launch(Side::First, self.conditions.startup);
                self.begin(Change::Unhealthy { old, new });
            }
            // It waits until a worker is up, or until AWS has ended its last change.
            (
                Incident::Death | Incident::Rot | Incident::Protection(_) | Incident::Deployment | Incident::Unhealthy,
                ..,
            ) => self.events.add(self.now + 1.0, Event::Incident(incident)),
            (Incident::ZoneLost, ..) => {
                self.machines.zone_back_at = self.now + ZONE_OUTAGE;
                self.reclaim(
                    self.machines.fleet.iter().copied().filter(|&id| self.machines.all[id].zone == 0).collect(),
                );
            }
            (Incident::Quietening(seconds), ..) => {
                self.machines.fleet.clone().into_iter().for_each(|id| self.quieten(id));
                self.events.add(self.now + f64::from(seconds), Event::Restart);
            }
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

    fn kill(&mut self, id: usize) {
        let (machine, now) = (&mut self.machines.all[id], self.now);
        machine.is_dead = true;
        let (running, prefetched) = (std::mem::take(&mut machine.running), std::mem::take(&mut machine.prefetched));
        self.running -= running.len();
        for (message, began) in running.into_iter().chain(prefetched.into_iter().map(|message| (message, now))) {
            self.orphan(message, began);
        }
        self.delete_if_due(id);
        self.machines.update_free(id, now, self.conditions);
    }

    fn begin(&mut self, change: Change) {
        self.machines.change = Some((change, self.now));
        self.reconcile();
    }

    /// The script gives up on one that is still busy.
    pub(super) fn restart_the_quiet(&mut self) {
        for id in self.machines.fleet.clone() {
            let machine = &self.machines.all[id];
            if machine.process.is_quiet(self.now) && machine.holds() == 0 {
                self.machines.restart(id, self.now, self.conditions);
            }
        }
    }

    fn reclaim(&mut self, machines: Vec<usize>) {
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
            old.into_iter().for_each(|machine| self.remove(machine, Cause::Mishap));
            self.obey(Instruction::default());
            self.events.add(self.now + REFRESH_STEP, Event::Replace(before));
        }
    }
}
