//! How long a worker takes to start: from an order until more messages run.

use super::evidence::ALIKE;
use crate::control::beliefs::LEEWAY;
use crate::model::{Counts, FleetState, Time};

/// A longer wait than this many seconds, and than three start-ups, is no boot.
const LONGEST: f64 = 900.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct Startup {
    pub learned: Option<f64>,
    order: Option<Order>,
}

/// Growth that was ordered for waiting work, and has not yet been seen to run.
#[derive(Debug, Clone, Copy)]
struct Order {
    at: Time,
    last_checked: Time,
    /// The messages that ran before it, and those that will once half of it has come.
    before: f64,
    enough: f64,
    /// It doubles the fleet, so no noise in the counts can pass for its coming.
    is_plain: bool,
    /// More in flight than this is not all running.
    most: f64,
}

impl Startup {
    pub fn known(learned: Option<f64>) -> Self {
        Self { learned, order: None }
    }

    pub fn seeing(self, now: Time, believed: f64, counts: Counts, fleet: FleetState) -> Self {
        let Some(order) = self.order else { return self };
        let (running, at_least, at_most) = (counts.running.floor(), order.last_checked - order.at, now - order.at);
        if running < order.enough {
            // A shortage of capacity, or a queue that gives out less than it did, says nothing of boots.
            let is_booting = fleet.all >= fleet.desired && running >= order.before / LEEWAY;
            let is_watched = is_booting && counts.waiting.floor() > 0.0 && at_most <= LONGEST.max(3.0 * believed);
            return Self { order: is_watched.then_some(Order { last_checked: now, ..order }), ..self };
        }
        // Too short a start-up breaks the promise, so it is corrected at once; too long a one, by halves. A small
        // order may have been unlucky in a few workers, so it shows only so much.
        Self::known(if believed < at_least {
            let most = if order.is_plain { f64::MAX } else { LEEWAY * believed.max(60.0) };
            Some(((at_least + at_most) / 2.0).min(most))
        } else if believed > at_most && order.is_plain && running <= order.most {
            Some((believed + at_most) / 2.0)
        } else {
            self.learned
        })
    }

    /// Starts to watch an order, if nothing else could be mistaken for it. `slots` is of one worker.
    pub fn ordering(self, now: Time, counts: Counts, [before, after]: [f64; 2], slots: f64, is_calm: bool) -> Self {
        let running = counts.running.floor();
        if let Some(order) = self.order {
            let is_cancelled = after == 0.0 || (after < before && running > 0.0);
            // A cut takes the oldest workers, which are those that were awaited. Any message that runs must then do.
            let enough = if after < before { order.enough.min(1.0) } else { order.enough };
            return Self { order: (!is_cancelled).then_some(Order { enough, ..order }), ..self };
        }
        // Workers that take nothing may be duds, but may as well be starved by the queue.
        let is_full = (before * slots.max(1.0) / LEEWAY..=before * slots * LEEWAY).contains(&running);
        // One worker alone may be a dud. So a fleet that grows from nothing one by one is timed from its second.
        let is_large = after >= (before + 2.0).max(ALIKE * before) && counts.waiting.floor() >= after - before;
        let is_second = running == 0.0 && before == 1.0 && after > before && counts.waiting.floor() >= after;
        let enough = running.min(before * slots) + (after - before) * slots.min(1.0) / 2.0;
        let (is_plain, most) = (after >= 2.0 * before, LEEWAY * after * slots);
        let order = Order { at: now, last_checked: now, before: running, enough, is_plain, most };
        if is_second {
            // The first may be the one that runs, so this cannot show that boots are quicker.
            return Self { order: Some(Order { enough: 1.0, most: 0.0, ..order }), ..self };
        }
        Self { order: (is_calm && is_full && is_large).then_some(order), ..self }
    }
}
