//! Whether waiting work is moving, by the scaler's own ticks. It holds only while no tick is missed.

use super::observed::Observed;
use crate::model::{Minute, Time};

/// An empty minute or two is ordinary, however short the messages. In seconds.
const SHORTEST_QUIET: f64 = 180.0;

#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// Those of the last minute, oldest first.
    ticks: Vec<Tick>,
    /// Since when work has waited on workers that are up, with no sign of any being done.
    unmoved_since: Option<Time>,
}

#[derive(Debug, Clone, Copy)]
struct Tick {
    at: Time,
    waiting: f64,
    in_flight: f64,
}

impl Progress {
    pub fn seeing(&self, seen: &Observed) -> Self {
        if seen.counts().waiting.number().is_none() {
            return Self::default();
        }
        let tick = Tick { at: seen.now, waiting: seen.queued(), in_flight: seen.in_flight() };
        let has_fallen =
            self.ticks.last().is_some_and(|last| tick.waiting + tick.in_flight < last.waiting + last.in_flight);
        let has_moved = has_fallen || seen.rates(|minute| minute.completed).next() > Some(0.0);
        let is_waiting = tick.waiting > 0.0 && seen.fleet.active.serving > 0;
        let recent =
            self.ticks.iter().filter(|it| it.at < tick.at && tick.at - it.at <= 60.0 + seen.scaler.interval / 2.0);
        Self {
            ticks: recent.copied().chain([tick]).collect(),
            unmoved_since: is_waiting.then(|| self.unmoved_since.filter(|_| !has_moved).unwrap_or(tick.at)),
        }
    }

    /// The change in the number waiting each second, if work was waiting at the last tick too.
    pub fn slope(&self) -> Option<f64> {
        let [.., before, now] = self.ticks[..] else { return None };
        (before.waiting > 0.0 && now.waiting > 0.0).then(|| (now.waiting - before.waiting) / (now.at - before.at))
    }

    /// How many more wait than a minute ago.
    pub fn growth(&self) -> f64 {
        self.ticks.last().zip(self.ticks.first()).map_or(0.0, |(now, before)| now.waiting - before.waiting)
    }

    pub fn is_growing(&self) -> bool {
        self.ticks.iter().all(|tick| tick.waiting > 0.0) && self.growth() > 0.0
    }

    fn unmoved_for(&self, now: Time) -> f64 {
        self.unmoved_since.map_or(0.0, |since| now - since)
    }

    /// Workers are up and work waits, yet they take nothing; or they hold jobs, and have long completed none.
    pub fn is_stalled(&self, seen: &Observed, duration: f64, was_stalled: bool) -> bool {
        let unmoved_for = self.unmoved_for(seen.now);
        if seen.counts().running.number() == Some(0) && seen.is_alone() {
            return (was_stalled && seen.queued() > 0.0) || unmoved_for >= 2.0 * seen.fleet.startup + SHORTEST_QUIET;
        }
        let is_nil = |it: &&Minute| it.completed == Some(0.0) && it.running > Some(0.0) && it.waiting != Some(0.0);
        let known = seen.history.iter().rev().filter(|minute| minute.completed.is_some());
        let nil_for = 60.0 * known.clone().take_while(is_nil).count() as f64;
        // After a cold start on a broker, there is too little history to say more than that nothing has changed.
        let goes_on = was_stalled && known.clone().all(|minute| is_nil(&minute));
        // History comes late, so a backlog that has just fallen overrules it.
        let is_unmoved = unmoved_for > 0.0 || (self.ticks.len() == 1 && seen.queued() > 0.0);
        is_unmoved && (goes_on || (!seen.current().is_empty() && nil_for >= longest_quiet(seen, duration)))
    }

    /// The workers that are up may be dead. Each new one gets its time, and the longer this lasts, the longer that is.
    pub fn is_stuck(&self, seen: &Observed, duration: f64) -> bool {
        let quiet = if seen.in_flight() > 0.0 { longest_quiet(seen, duration) } else { SHORTEST_QUIET };
        // A loose queue may be waiting for tighter ones.
        let is_first = seen.scaler.groups().first() == Some(seen.group);
        let patience = seen.fleet.startup + if is_first { quiet } else { quiet.max(seen.group.latency / 2.0) };
        let unmoved_for = self.unmoved_for(seen.now);
        unmoved_for >= patience && seen.fleet.grown_for >= patience.max(unmoved_for / 2.0)
    }
}

/// For how long nothing may complete before that means something: two slow messages.
fn longest_quiet(seen: &Observed, duration: f64) -> f64 {
    (2.0 * seen.group.slowest(duration)).max(SHORTEST_QUIET)
}
