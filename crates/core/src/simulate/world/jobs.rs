//! A message's way from its arrival, through each attempt, to its end.

use super::{Event, FINISHED, PURGED, World};
use crate::simulate::conditions::within;
use crate::simulate::dice::{Draws, Throw};
use crate::simulate::machines::Machines;

/// Where no dead-letter count is set, poison is given up on after this many receipts.
const POISON_ATTEMPTS: u8 = 5;

impl World<'_> {
    pub(super) fn arrive(&mut self, message: usize) {
        let group = self.messages[message].group;
        self.queue_of(message).arrive(message, group);
    }

    pub(super) fn hand_out(&mut self) {
        let mishaps = &self.conditions.mishaps;
        while !within(mishaps.pause, self.now)
            && let Some(place) = self.queues.iter().position(|queue| !queue.takeable.is_empty())
            && let Some(machine) = self.next_free()
        {
            for _ in 0..mishaps.batch.unwrap_or(1) {
                let Some(message) = self.queues[place].receive() else { break };
                self.receipts[message] = (self.receipts[message] + 1).min(PURGED - 1);
                self.machines.all[machine].prefetched.push_back(message);
            }
            self.fill_slots(machine);
        }
    }

    /// The machine that gets the next message: by preference one that can start it.
    fn next_free(&mut self) -> Option<usize> {
        let Machines { all, free, turn, .. } = &mut self.machines;
        let skip = if self.conditions.is_rough && !free.is_empty() { self.random.usize(..free.len()) } else { 0 };
        let mut free = free.range(*turn..).skip(skip).chain(&*free).copied();
        let id = free.clone().find(|&id| all[id].running.len() < all[id].slots(self.conditions)).or(free.next())?;
        if self.conditions.is_lifelike {
            *turn = id + 1;
        }
        Some(id)
    }

    pub(super) fn update_free(&mut self, id: usize) {
        let (machine, now, mishaps) = (&self.machines.all[id], self.now, &self.conditions.mishaps);
        let asks_below =
            if mishaps.batch.is_some() { 1 } else { machine.slots(self.conditions) * (1 + mishaps.prefetch) };
        let is_taking =
            machine.ready <= now && !machine.is_dead && !machine.process.is_quiet(now) && !machine.is_dismissed;
        if is_taking && machine.holds() < asks_below {
            self.machines.free.insert(id);
        } else {
            self.machines.free.remove(&id);
        }
    }

    fn fill_slots(&mut self, id: usize) {
        while self.machines.all[id].running.len() < self.machines.all[id].slots(self.conditions)
            && let Some(message) = self.machines.all[id].prefetched.pop_front()
        {
            self.machines.all[id].running.push((message, self.now));
            self.running += 1;
            match self.fails_after(id, message) {
                Some(seconds) => self.events.add(self.now + seconds, Event::Failure { machine: id, message }),
                None => self.finishes.add(self.now - self.lag + self.takes(id, message), (id, message)),
            }
        }
        self.update_free(id);
    }

    /// The seconds after which an attempt that starts now is broken off, if it is.
    fn fails_after(&self, machine: usize, message: usize) -> Option<f64> {
        let mishaps = &self.conditions.mishaps;
        if mishaps.is_down(self.messages[message].queue, self.now) || self.receipts[message] <= mishaps.snoozes {
            return Some(1.0);
        }
        (self.is_poison(message) || self.machines.all[machine].is_rotten).then_some(2.0)
    }

    /// The seconds that an attempt which starts now takes, but for any ceiling.
    fn takes(&self, machine: usize, message: usize) -> f64 {
        let (mishaps, machine) = (&self.conditions.mishaps, &self.machines.all[machine]);
        let cold = mishaps.warm_up.filter(|&(lasts, _)| self.now < machine.ready + lasts).map_or(1.0, |(_, by)| by);
        let at_once = machine.holds().min(self.conditions.concurrency) as f64;
        let crowded = mishaps.cores.map_or(1.0, |cores| (at_once / cores).max(1.0));
        let hung = mishaps.hang.filter(|_| within(mishaps.hang, self.now)).map_or(0.0, |(_, to)| to - self.now);
        hung + self.messages[message].duration * cold * crowded
    }

    pub(super) fn is_poison(&self, message: usize) -> bool {
        self.conditions.mishaps.is_poison(message, &self.messages[message])
    }

    /// Frees the slot, and returns when the message began; `None` if the machine has lost it meanwhile.
    fn release(&mut self, machine: usize, message: usize) -> Option<f64> {
        let running = &mut self.machines.all[machine].running;
        let (_, began) = running.swap_remove(running.iter().position(|&(held, _)| held == message)?);
        self.running -= 1;
        self.machines.all[machine].last_finished = self.now;
        self.fill_slots(machine);
        self.end_if_done(machine);
        self.pay_off(machine);
        Some(began)
    }

    pub(super) fn finish(&mut self, machine: usize, message: usize) {
        let (flaky, attempt) =
            (self.conditions.mishaps.flaky, Throw::Attempt { message, receipts: self.receipts[message] });
        if flaky > 0.0 && self.conditions.dice.throw(attempt).chance(flaky) {
            return self.fail(machine, message);
        }
        let Some(began) = self.release(machine, message) else { return };
        self.machines.all[machine].undeleted.push_back((message, self.now - began));
        self.delete_if_due(machine);
        self.score_finish(message);
        self.send_offspring(message);
    }

    pub(super) fn fail(&mut self, machine: usize, message: usize) {
        let Some(began) = self.release(machine, message) else { return };
        self.delete_if_due(machine);
        self.queue_of(message).failed += 1;
        let is_hopeless = self.is_poison(message) && self.receipts[message] >= POISON_ATTEMPTS;
        if is_hopeless && self.conditions.mishaps.dead_letter.is_none() {
            self.queue_of(message).held -= 1;
            self.retire(message);
        } else {
            self.park(message, began);
        }
    }

    pub(super) fn delete_if_due(&mut self, machine: usize) {
        if self.conditions.mishaps.deletes_together && self.machines.all[machine].holds() > 0 {
            return;
        }
        while let Some((message, seconds)) = self.machines.all[machine].undeleted.pop_front() {
            self.queue_of(message).complete(seconds);
            self.retire(message);
        }
    }

    fn send_offspring(&mut self, parent: usize) {
        let each = self.conditions.mishaps.fan_out;
        let first = self.trace.len() + parent * each;
        for child in first..(first + each).min(self.messages.len()) {
            self.messages.to_mut()[child].arrival = self.now;
            self.queue_of(child).accept();
            self.arrive(child);
        }
    }

    /// It has left its queue for good.
    fn retire(&mut self, message: usize) {
        self.receipts[message] = FINISHED;
        let group = self.messages[message].group;
        self.queue_of(message).unlock(group);
    }

    fn park(&mut self, message: usize, began: f64) {
        let queue = self.queue_of(message);
        (queue.held, queue.parked) = (queue.held - 1, queue.parked + 1);
        self.events.add(self.now.max(began + self.conditions.mishaps.visibility), Event::Retry(message));
    }

    /// Its worker is gone, and has told nobody.
    pub(super) fn orphan(&mut self, message: usize, began: f64) {
        if !self.conditions.is_lifelike {
            return self.park(message, began);
        }
        let (visibility, queue) = (self.conditions.mishaps.visibility, self.queue_of(message));
        (queue.held, queue.orphaned) = (queue.held - 1, queue.orphaned + 1);
        // While it lived, the worker renewed the timeout whenever that ran out.
        let terms = ((self.now - began) / visibility).floor() + 1.0;
        self.events.add(began + terms * visibility, Event::Recovery(message));
    }

    pub(super) fn come_back(&mut self, message: usize) {
        if self.conditions.mishaps.dead_letter.is_some_and(|most| self.receipts[message] >= most) {
            self.retire(message);
        } else if self.conditions.is_lifelike {
            self.queue_of(message).takeable.push_front(message);
        } else {
            self.queue_of(message).takeable.push_back(message);
        }
    }

    pub(super) fn hand_back(&mut self, message: usize) {
        let queue = self.queue_of(message);
        queue.held -= 1;
        queue.takeable.push_front(message);
    }

    pub(super) fn purge(&mut self) {
        for place in 0..self.queues.len() {
            for message in self.queues[place].purge(&self.messages) {
                self.receipts[message] = PURGED;
            }
        }
    }
}
