//! How many messages a worker works on at once, and how long one takes to start.
//!
//! While work waits, every worker that is up takes all that it can. So the messages in flight show both numbers. They
//! also show a ceiling, where the queue gives out no more however many workers ask.

use super::account::{Entry, total};
use super::curve::{Curve, fit};
use super::history::LASTING;
use super::timeline::Timeline;
use crate::control::beliefs::ALIKE;
use crate::model::{QueueGroup, Scaler, Time};

/// The chance that a worker's slots change in a minute. That takes a deployment, so it is rarer than a new ceiling.
const SLOTS_CHANGE: f64 = 0.00001;

/// The chance that the start-up changes from one order to the next.
const STARTUP_CHANGES: f64 = 0.1;

/// The workers by which a count may be off, since one may always be dead.
const DEAD_WORKERS: f64 = 0.6;

/// A worker has a slot at least, and most workers work. So the fleet has this many slots for each, or more.
const FEWEST_SLOTS: f64 = 0.55;

/// The chance that one count of the messages in flight is far off. So it takes several to show anything.
const ODD_COUNT: f64 = 0.05;

/// Too few slots multiply every order, so fewer are believed only once they have this chance.
const SURE_OF_FEWER: f64 = 0.7;

/// Workers that keep up with more slots than `concurrency` are credited with this many times as many.
const ROOM: f64 = 1.3;

/// The variance of a count of busy workers, as a share of the count.
const SLOT_NOISE: f64 = 0.2;

/// The share by which the number of workers that come up at one tick may be off, since they do not all take as long.
const UNEVEN_BOOTS: f64 = 0.3;

/// The chance that more messages come to run for another cause than a boot.
const OTHER_CAUSE: f64 = 0.02;

/// A worker that takes nothing may still be starting for this many seconds after it was due.
const LATE_BOOT: f64 = 150.0;

#[derive(Debug, Clone, Default)]
pub struct Workers {
    /// How many were launched: in the first fleet, and in the fallback.
    pub launched: [Timeline; 2],
    /// Busy slots against workers that are up. More in flight than `concurrency` may be prefetched, so it is left out.
    pub holding: Curve,
    /// Of one worker, as its completions show. It counts where that is more than `concurrency`.
    pub proven_slots: f64,
    pub boots: Curve,
    /// The workers that were busy at the last tick, if work waited.
    last_busy: Option<(Time, f64)>,
    last_counted: Time,
}

impl Workers {
    /// Those that were up at a time, if a start-up takes so long. `None` before the record begins.
    pub fn up(&self, at: Time, startup: f64) -> Option<f64> {
        let [first, fallback] = &self.launched;
        Some(first.started(at, startup)? + fallback.started(at, startup).unwrap_or(0.0))
    }

    /// In seconds.
    pub fn startup(&self, scaler: &Scaler) -> f64 {
        scaler.startup.unwrap_or(0.0) * self.boots.rate(0.5)
    }

    /// The messages that one works on at once.
    pub fn slots(&self, scaler: &Scaler) -> f64 {
        match scaler.slots * self.holding.rate(SURE_OF_FEWER) {
            _ if self.proven_slots > ALIKE * scaler.slots => self.proven_slots,
            slots if slots * ALIKE.sqrt() < scaler.slots => slots,
            _ => scaler.slots,
        }
    }

    /// Completions show more slots than `concurrency`. `entries` lead up to the present, and were counted `delay` late.
    pub fn prove_slots(&mut self, scaler: &Scaler, group: &QueueGroup, entries: &[Entry], delay: f64) {
        let Some(lately) = entries.get(entries.len().wrapping_sub(LASTING)..) else { return };
        let launched = lately.iter().map(|it| self.up(it.start + 60.0 + delay, 0.0)).sum::<Option<f64>>();
        let Some(launched) = launched.filter(|&workers| workers > 0.0) else { return };
        let completed = total(lately, |it| it.completed);
        let beyond_chance = (completed - completed.sqrt()) * group.guess / 60.0;
        let slots = beyond_chance.min(total(lately, |it| it.in_flight[1])) / launched;
        // Only a backlog shows all that they can take. Without one, there may be room for more than is seen.
        if lately.iter().all(Entry::had_backlog) && scaler.groups().len() == 1 {
            self.proven_slots = slots;
        } else if slots > ALIKE * scaler.slots {
            self.proven_slots = self.proven_slots.max(ROOM * slots);
        }
    }

    /// When more workers are busy than a tick ago, though work waited then, some have just come up.
    pub fn time_boots(&mut self, scaler: &Scaler, now: Time, in_flight: f64, has_backlog: bool) {
        let launched = self.up(now, 0.0).unwrap_or(0.0);
        let busy = in_flight / self.slots(scaler);
        let last = std::mem::replace(&mut self.last_busy, has_backlog.then_some((now, busy)));
        let before = last.filter(|&(at, _)| now - at < 2.0 * scaler.interval).map(|(_, busy)| busy);
        // More in flight than the whole fleet has slots for are not all running.
        let Some(more) =
            before.filter(|&before| ALIKE * before < busy && busy <= ALIKE * launched).map(|before| busy - before)
        else {
            return;
        };
        let (first_guess, mut boots) = (scaler.startup.unwrap_or(0.0), self.boots.clone());
        boots.weigh(STARTUP_CHANGES, |rate, _| {
            let up = |at| self.up(at, rate * first_guess).unwrap_or(0.0);
            let came = up(now) - up(now - scaler.interval);
            let near = |expected: f64, seen: f64| fit(expected, seen, (UNEVEN_BOOTS * expected.max(seen)).powi(2));
            if came > 0.0 { OTHER_CAUSE + near(came, more) * near(up(now), busy) } else { OTHER_CAUSE }
        });
        self.boots = boots;
    }

    /// Where nothing waits, workers could take at least what they do.
    pub fn count_slots(&mut self, scaler: &Scaler, now: Time, in_flight: f64, ready: f64, has_backlog: bool) {
        // Once a minute, so that a quick or a repeated tick is no further evidence.
        if now - self.last_counted < 60.0 - scaler.interval / 2.0 {
            return;
        }
        self.last_counted = now;
        let (seen, rate) = (ready.min(in_flight / scaler.slots), self.holding.rate(0.5));
        let surely_up = self.up(now, self.startup(scaler) + LATE_BOOT).filter(|_| has_backlog);
        let surely_busy = surely_up.unwrap_or(0.0).min(ready);
        let believed = rate * ready.min(self.holding.ceiling(0.5).unwrap_or(ready));
        self.holding.age(1.0, has_backlog);
        self.proven_slots = self.proven_slots.min(in_flight / surely_busy);
        if ready > 0.0 && (has_backlog || seen > believed) {
            let variance = (rate * DEAD_WORKERS).powi(2) + SLOT_NOISE * rate * seen;
            self.holding.reach(ready);
            self.holding.weigh(SLOTS_CHANGE, |rate, ceiling| {
                let most = rate * ready.min(ceiling);
                let expected = seen.min(most).max(rate * surely_busy.min(ceiling));
                if rate * scaler.slots < FEWEST_SLOTS { 0.0 } else { ODD_COUNT + fit(expected, seen, variance) }
            });
        }
    }
}
