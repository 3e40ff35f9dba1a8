//! A rule's instruction, carried out in the order in which the function makes its calls.

use super::fleet::Cause;
use super::{Event, Instruction, World};
use crate::model::{Departures, Note, NoteKind, Side, WorkerState};

/// The seconds that a supervisor takes to start a process again.
const RESTART: f64 = 2.0;

impl World<'_> {
    pub(super) fn obey(&mut self, order: Instruction) {
        self.carry_out(Side::First, &order);
        order.fallback.inspect(|order| self.carry_out(Side::Fallback, order));
        self.reconcile();
        self.hand_out();
    }

    fn carry_out(&mut self, side: Side, order: &Instruction) {
        for &id in &order.release {
            self.machines.all[id].protected_until = 0.0;
        }
        let is_protected = self.protect(&order.protect, Departures::LEASE);
        self.machines.ended.retain(|worker| !order.forget.contains(&worker.id));
        for &id in &order.found {
            self.note(id, NoteKind::Found);
        }
        for &id in &order.quieten {
            self.note(id, NoteKind::Told);
            self.quieten(id);
        }

        let (min, max) = match self.conditions.fallback {
            Some(fallback) if side == Side::Fallback => (0, fallback.max),
            _ => (self.conditions.min, self.conditions.max),
        };
        let desired = self.machines.desired(side);
        let size = order.size.map_or(desired, |size| size.clamp(min, max) as usize);
        let lowers = size < desired;
        // A last look finds a job; or a second copy of the function is too late to end an instance.
        let is_service = self.conditions.platform.is_service;
        let is_off = order.idle.iter().any(|&id| self.machines.all[id].holds() > 0)
            || (!is_service && order.remove.iter().any(|&id| !self.machines.is_member(id)));
        let may_shrink = order.sheds || (is_protected && !is_off);
        if may_shrink || !lowers {
            match side {
                Side::First => self.machines.desired = size,
                Side::Fallback => self.machines.fallback_desired = size,
            }
        }
        if may_shrink && !(is_service && lowers) {
            for &id in &order.remove {
                self.remove(id, Cause::ScaleIn);
            }
        }
    }

    /// For so many seconds from now. A service refuses to protect more than its desired count.
    pub(super) fn protect(&mut self, ids: &[usize], seconds: f64) -> bool {
        let (machines, now) = (&mut self.machines, self.now);
        let is_protected = |id: &&usize| ids.contains(id) || machines.all[**id].protected_until > now;
        let limited = ids.first().filter(|_| self.conditions.platform.is_service).map(|&id| machines.all[id].side);
        if limited
            .is_some_and(|side| machines.members(side).iter().filter(is_protected).count() > machines.desired(side))
        {
            self.score.refusals += 1;
            return false;
        }
        for &id in ids {
            machines.all[id].protected_until = now + seconds;
        }
        true
    }

    fn note(&mut self, id: usize, kind: NoteKind) {
        self.machines.all[id].process.note = Some(Note { kind, at: self.now, fleet: None });
    }

    pub(super) fn quieten(&mut self, id: usize) {
        let hears = self.now + self.conditions.platform.beat;
        self.machines.all[id].process.hears.get_or_insert(hears);
        if hears > self.now { self.events.add(hears, Event::Hears(id)) } else { self.hear(id) }
    }

    pub(super) fn hear(&mut self, id: usize) {
        self.update_free(id);
        self.end_if_done(id);
    }

    pub(super) fn end_if_done(&mut self, id: usize) {
        let (platform, machine) = (&self.conditions.platform, &mut self.machines.all[id]);
        let is_done = machine.process.is_quiet(self.now) && machine.holds() == 0 && !machine.process.has_ended;
        if platform.ends && is_done {
            machine.process.has_ended = true;
            if machine.process.note.is_some() {
                self.machines.ended.push(self.machines.worker(id, WorkerState::Ended(self.now)));
            }
            // A service notices a moment later, and so after a change of size that is made at once.
            self.events.add(self.now + RESTART, Event::Ended(id));
        }
    }

    pub(super) fn follow_the_end(&mut self, id: usize) {
        let platform = &self.conditions.platform;
        if platform.is_restarted && self.machines.is_member(id) {
            self.restart(id);
        } else if platform.is_service {
            self.remove(id, Cause::Mishap);
            self.reconcile();
        }
    }
}
