//! Workers come and go: by a rule's order, and by incident.

use super::{Event, Instruction, World};
use crate::simulate::conditions::{Incident, within};

/// Seconds between the steps of a refresh.
const REFRESH_STEP: f64 = 150.0;

impl World<'_> {
    /// Where the rule names none, the oldest go.
    pub(super) fn obey(&mut self, Instruction { size, remove, quieten }: Instruction) {
        if let Some(size) = size {
            self.machines.desired = size.clamp(self.conditions.min, self.conditions.max) as usize;
        }
        for machine in quieten {
            self.machines.all[machine].is_quiet = true;
            self.machines.update_free(machine, self.now, self.conditions);
        }
        remove.into_iter().for_each(|machine| self.remove(machine));
        while self.machines.fleet.len() > self.machines.desired
            && let Some(&oldest) = self.machines.fleet.first()
        {
            self.remove(oldest);
        }
        self.fill();
        self.hand_out();
    }

    /// Launches what the fleet lacks, if it can.
    pub(super) fn fill(&mut self) {
        while self.machines.fleet.len() < self.machines.desired
            && !within(self.conditions.mishaps.no_launches, self.now)
        {
            self.launch(self.conditions.startup);
            self.score.launches += u64::from(self.is_scored());
        }
    }

    pub(super) fn launch(&mut self, startup: f64) {
        let machine = self.machines.launch(self.now, startup, self.conditions);
        self.events.add(self.machines.all[machine].ready, Event::Boot(machine));
    }

    fn remove(&mut self, machine: usize) {
        self.machines.dismiss(machine, self.now, self.conditions);
        for message in std::mem::take(&mut self.machines.all[machine].prefetched).into_iter().rev() {
            self.hand_back(message);
        }
        let held = self.machines.all[machine].running.len() as u64;
        self.score.interrupted += if self.is_scored() { held } else { 0 };
        self.sample.has_interrupted |= held > 0;
        self.conditions.grace.inspect(|grace| self.events.add(self.now + grace, Event::GraceEnds(machine)));
        self.machines.pay_off(machine, self.now, self.conditions);
    }

    /// Its messages start again elsewhere.
    pub(super) fn cut_off(&mut self, machine: usize) {
        for (message, began) in std::mem::take(&mut self.machines.all[machine].running) {
            self.running -= 1;
            self.score.lost += u64::from(self.is_scored());
            if self.conditions.is_lifelike { self.orphan(message, began) } else { self.hand_back(message) }
        }
        self.delete_if_due(machine);
        self.machines.pay_off(machine, self.now, self.conditions);
    }

    pub(super) fn suffer(&mut self, incident: Incident) {
        let mut up = self.machines.fleet.iter().copied().filter(|&id| self.machines.all[id].ready <= self.now);
        match (incident, up.clone().next(), up.next_back()) {
            (Incident::Death, Some(oldest), _) => self.kill(oldest),
            (Incident::Rot, _, Some(newest)) => self.machines.all[newest].is_rotten = true,
            // If none is up yet, it is the first that is.
            (Incident::Death | Incident::Rot, ..) => self.events.add(self.now + 1.0, Event::Incident(incident)),
            (Incident::HalfReclaimed, ..) => self.reclaim_one_in(2),
            (Incident::AllReclaimed, ..) => self.reclaim_one_in(1),
            (Incident::Refresh, ..) => self.replace_some(self.machines.all.len()),
            (Incident::Resize(size), ..) => self.obey(Some(size).into()),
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

    fn reclaim_one_in(&mut self, step: usize) {
        for machine in self.machines.fleet.iter().copied().step_by(step).collect::<Vec<_>>() {
            self.remove(machine);
            self.cut_off(machine);
        }
        self.fill();
    }

    /// The old go before the new are up.
    pub(super) fn replace_some(&mut self, before: usize) {
        let fleet = &self.machines.fleet;
        let old: Vec<_> = fleet.range(..before).copied().take(fleet.len().div_ceil(5)).collect();
        if !old.is_empty() {
            self.obey(Instruction { remove: old, ..Instruction::default() });
            self.events.add(self.now + REFRESH_STEP, Event::Replace(before));
        }
    }
}
