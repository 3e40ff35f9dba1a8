//! A first-in, first-out queue and a fleet that takes time to boot.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use serde::Serialize;

use super::trace::Message;
use crate::model::observation::{Counts, FleetState, Minute, Time};

const IN_SERVICE_AFTER: f64 = 30.0;

/// How late CloudWatch shows a minute once it has ended.
pub const METRIC_LAG: f64 = 120.0;

/// How long the run goes on after the last arrival, at least and at most.
const TAIL: f64 = 1800.0;
const LONGEST_TAIL: f64 = 30.0 * 86_400.0;

#[derive(Debug, Clone, Copy)]
pub struct Conditions {
    pub latency: f64,
    pub startup: f64,
    pub concurrency: u32,
    pub min: u32,
    pub max: u32,
    /// A removed worker drops its messages, which start again elsewhere.
    pub kill: bool,
}

/// What AWS would show a controller.
pub struct View<'a> {
    pub now: Time,
    pub counts: Counts,
    pub fleet: FleetState,
    /// Some worker is not yet taking messages.
    pub launching: bool,
    pub history: &'a [Minute],
}

pub trait Rule {
    /// Seconds between ticks; it divides a minute.
    fn period(&self) -> f64;
    /// The new desired capacity, if it is to change.
    fn tick(&mut self, view: &View) -> Option<u32>;
}

#[derive(Debug, Default, Serialize)]
pub struct Score {
    pub on_time: f64,
    pub worst_seconds: f64,
    pub instance_minutes: f64,
    pub peak: u32,
    pub launches: u64,
    pub interrupted: u64,
    /// Messages that were never taken, since the rule left the fleet empty. They count as late.
    pub stranded: u64,
    pub final_capacity: u32,
}

/// The state at one tick, and the worst latency of the messages finished since the last.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub at: Time,
    pub backlog: f64,
    pub capacity: f64,
    pub latency: f64,
}

struct Machine {
    launched: Time,
    ready: Time,
    /// Places in the trace.
    holding: Vec<usize>,
}

#[derive(Default)]
struct World<'a> {
    messages: &'a [Message],
    arrived: usize,
    queue: VecDeque<usize>,
    /// Every worker ever launched, in order. The oldest goes first, so the fleet is `workers[removed..]`.
    workers: Vec<Machine>,
    removed: usize,
    /// Workers before this one have finished booting.
    booted: usize,
    /// Ready workers with a free slot.
    free: BTreeSet<usize>,
    /// The time in bits (which sort as the times do), the worker and the message.
    finishes: BinaryHeap<Reverse<(u64, usize, usize)>>,
    running: u64,
    finished: usize,
    in_time: usize,
    recent_latency: f64,
    outcome: Score,
}

pub fn run(messages: &[Message], conditions: Conditions, rule: &mut dyn Rule) -> (Score, Vec<Sample>) {
    let mut world = World { messages, ..World::default() };
    world.workers.extend((0..conditions.min).map(|_| Machine { launched: 0.0, ready: 0.0, holding: Vec::new() }));
    let last_arrival = messages.last().map_or(0.0, |message| message.arrival);
    let (mut history, mut samples) = (Vec::new(), Vec::new());
    let (mut now, mut counted) = (0.0, (0, 0));
    loop {
        world.advance(now, conditions);
        if now > 0.0 && now % 60.0 == 0.0 {
            history.push(Minute {
                start: now - 60.0,
                arrived: Some((world.arrived - counted.0) as f64),
                completed: Some((world.finished - counted.1) as f64),
                running: Some(world.running as f64),
            });
            counted = (world.arrived, world.finished);
        }
        let shown = history.partition_point(|minute| minute.start + 60.0 + METRIC_LAG <= now);
        let view = world.view(now, conditions, &history[..shown]);
        let (backlog, latency) =
            (view.counts.waiting as f64 + view.counts.running(), std::mem::take(&mut world.recent_latency));
        if let Some(size) = rule.tick(&view) {
            world.resize(now, size.clamp(conditions.min, conditions.max), conditions);
        }
        world.outcome.peak = world.outcome.peak.max(world.size());
        samples.push(Sample { at: now, backlog, capacity: f64::from(world.size()), latency });

        let nothing_will_happen = world.running == 0 && (world.queue.is_empty() || world.size() == 0);
        if now >= last_arrival + if nothing_will_happen { TAIL } else { LONGEST_TAIL } {
            return (world.close(now), samples);
        }
        now += rule.period();
    }
}

impl World<'_> {
    fn size(&self) -> u32 {
        (self.workers.len() - self.removed) as u32
    }

    fn view<'h>(&self, now: Time, conditions: Conditions, history: &'h [Minute]) -> View<'h> {
        let serving =
            self.workers[self.removed..].partition_point(|w| w.ready.min(w.launched + IN_SERVICE_AFTER) <= now);
        let (size, min, max) = (self.size(), conditions.min, Some(conditions.max));
        View {
            now,
            counts: Counts { waiting: self.queue.len() as u64, running: Some(self.running), delayed: Some(0) },
            fleet: FleetState { desired: size, all: size, serving: serving as u32, min, max, deploying: false },
            launching: self.booted < self.workers.len(),
            history,
        }
    }

    /// Plays every arrival, boot and finish up to `until`, in order.
    fn advance(&mut self, until: Time, conditions: Conditions) {
        loop {
            let arrival = self.messages.get(self.arrived).map_or(f64::MAX, |message| message.arrival);
            let boot = self.workers.get(self.booted).map_or(f64::MAX, |worker| worker.ready);
            let finish = self.finishes.peek().map_or(f64::MAX, |Reverse((bits, ..))| f64::from_bits(*bits));
            let now = arrival.min(boot).min(finish);
            if now > until {
                return;
            } else if now == finish {
                self.finish(now, conditions);
            } else if now == boot {
                self.free.insert(self.booted);
                self.booted += 1;
            } else {
                self.queue.push_back(self.arrived);
                self.arrived += 1;
            }
            self.hand_out(now, conditions);
        }
    }

    fn hand_out(&mut self, now: Time, conditions: Conditions) {
        while let Some((&worker, &message)) = self.free.first().zip(self.queue.front()) {
            self.queue.pop_front();
            self.running += 1;
            self.finishes.push(Reverse(((now + self.messages[message].duration).to_bits(), worker, message)));
            let holding = &mut self.workers[worker].holding;
            holding.push(message);
            if holding.len() >= conditions.concurrency as usize {
                self.free.remove(&worker);
            }
        }
    }

    fn finish(&mut self, now: Time, conditions: Conditions) {
        let Some(Reverse((_, id, message))) = self.finishes.pop() else { return };
        let worker = &mut self.workers[id];
        // A worker that was killed holds it no longer.
        let Some(slot) = worker.holding.iter().position(|&held| held == message) else { return };
        worker.holding.swap_remove(slot);
        if id >= self.removed {
            self.free.insert(id);
        } else if worker.holding.is_empty() {
            self.outcome.instance_minutes += (now - worker.launched) / 60.0;
        }
        let latency = now - self.messages[message].arrival;
        self.running -= 1;
        self.finished += 1;
        self.in_time += usize::from(latency <= conditions.latency);
        self.recent_latency = self.recent_latency.max(latency);
        self.outcome.worst_seconds = self.outcome.worst_seconds.max(latency);
    }

    fn resize(&mut self, now: Time, size: u32, conditions: Conditions) {
        while self.size() < size {
            self.workers.push(Machine { launched: now, ready: now + conditions.startup, holding: Vec::new() });
            self.outcome.launches += 1;
        }
        while self.size() > size {
            let worker = &mut self.workers[self.removed];
            self.outcome.interrupted += worker.holding.len() as u64;
            if conditions.kill {
                self.running -= worker.holding.len() as u64;
                worker.holding.drain(..).for_each(|message| self.queue.push_front(message));
            }
            if worker.holding.is_empty() {
                self.outcome.instance_minutes += (now - worker.launched) / 60.0;
            }
            self.free.remove(&self.removed);
            self.removed += 1;
            self.booted = self.booted.max(self.removed);
        }
        self.hand_out(now, conditions);
    }

    fn close(self, now: Time) -> Score {
        let still_billed = self.workers[self.removed..].iter().map(|worker| (now - worker.launched) / 60.0);
        let oldest_left = self.queue.iter().map(|&message| now - self.messages[message].arrival).fold(0.0, f64::max);
        Score {
            on_time: self.in_time as f64 / self.messages.len() as f64,
            worst_seconds: self.outcome.worst_seconds.max(oldest_left),
            instance_minutes: self.outcome.instance_minutes + still_billed.sum::<f64>(),
            stranded: (self.messages.len() - self.finished) as u64,
            final_capacity: self.size(),
            ..self.outcome
        }
    }
}
