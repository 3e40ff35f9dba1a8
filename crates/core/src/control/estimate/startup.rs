//! How long a worker takes to start: from an order until more messages run.

use crate::model::{Code, Extra, FleetState, Plan, Scaler, Seconds, Snapshot, Time};

/// Boots vary, so one that must not be late is ordered this many usual start-ups ahead.
const SLOW_BOOT: f64 = 1.2;

/// A longer wait, and over this many start-ups, is a shortage of capacity rather than a boot.
const LONGEST: (f64, f64) = (900.0, 3.0);

#[derive(Debug, Clone, Copy, Default)]
pub struct Startup {
    learned: Option<f64>,
    order: Option<Order>,
    last_growth: Option<Time>,
}

/// Growth that was ordered for waiting work, and has not yet been seen to run.
#[derive(Debug, Clone, Copy)]
struct Order {
    at: Time,
    last_checked: Time,
    /// With this many messages running, half of it has come.
    enough: f64,
}

/// How far ahead workers are ordered to be ready at a set time: a slow boot, and a tick.
pub fn lead(startup: f64, scaler: &Scaler) -> f64 {
    SLOW_BOOT * startup + scaler.interval
}

impl Startup {
    pub fn seconds(self, scaler: &Scaler) -> f64 {
        self.learned.or(scaler.startup).unwrap_or(0.0)
    }

    pub fn recall(&mut self, published: f64) {
        self.learned.get_or_insert(published);
    }

    pub fn unwatched(self) -> Self {
        Self { learned: self.learned, ..Self::default() }
    }

    pub fn observing(self, scaler: &Scaler, seen: &Snapshot) -> Self {
        let (Some(order), Some(fleet)) = (self.order, seen.fleet) else { return self };
        let (counts, believed) = (seen.counts(), self.seconds(scaler));
        let (running, slots) = (counts.running.floor(), f64::from(fleet.serving) * scaler.slots);
        let (at_least, at_most) = (order.last_checked - order.at, seen.now - order.at);
        let has_come = running >= order.enough && running <= slots;
        let seconds = if counts.waiting.floor() > 0.0 && !has_come {
            let is_lost = at_most > LONGEST.0.max(LONGEST.1 * believed) || running > slots;
            return Self { order: (!is_lost).then_some(Order { last_checked: seen.now, ..order }), ..self };
        } else if believed < at_least {
            // Too short a start-up breaks the promise, so it is corrected at once; too long a one, by halves.
            if has_come { (at_least + at_most) / 2.0 } else { at_least }
        } else if believed > at_most && has_come {
            (believed + at_most) / 2.0
        } else {
            believed
        };
        Self { learned: if seconds == believed { self.learned } else { Some(seconds) }, order: None, ..self }
    }

    /// Starts to watch an order, if nothing else could be mistaken for it.
    pub fn watching(self, scaler: &Scaler, seen: &Snapshot, fleet: FleetState, ordered: u32) -> Self {
        if ordered <= fleet.desired {
            let is_cancelled = |order: &Order| f64::from(ordered) * scaler.slots < order.enough;
            return Self { order: self.order.filter(|order| !is_cancelled(order)), ..self };
        }
        let (counts, slots) = (seen.counts(), f64::from(fleet.desired) * scaler.slots);
        let shows_running = scaler.sources().all(|source| source.offers().running);
        // With idle slots beside waiting work, something other than the fleet is holding messages back.
        let is_full = counts.running.floor() == slots && fleet.all == fleet.desired;
        let is_settled = self.last_growth.is_none_or(|at| seen.now - at > self.seconds(scaler));
        let enough = slots + (f64::from(ordered - fleet.desired) * scaler.slots / 2.0).max(1.0);
        let is_clear = shows_running && is_full && is_settled && counts.waiting.floor() >= enough - slots;
        let order = self.order.or(is_clear.then_some(Order { at: seen.now, last_checked: seen.now, enough }));
        Self { order, last_growth: Some(seen.now), ..self }
    }

    pub fn explain(self, scaler: &Scaler, plan: &mut Plan) {
        let Some(seconds) = self.learned.filter(|_| scaler.sets_size()) else { return };
        plan.extras.push((Extra::Startup, seconds));
        let text = format!("A worker takes {} to start, as seen after earlier orders.", Seconds(seconds));
        plan.reasons.push(Code::Startup.because(text));
    }
}
