//! Queues, a fleet and their mishaps, played event by event.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::conditions::{Conditions, Mishaps};
use super::machines::Machines;
use super::queues::ModelQueue;
use super::score::{QueueScore, Sample, Score};
use super::trace::Message;
use crate::model::{DAY, FleetState};

/// How long the run goes on after the last arrival, at least and at most.
const TAIL: f64 = 1800.0;
const LONGEST_TAIL: f64 = 30.0 * DAY;

const FINISHED: u8 = u8::MAX;

/// What a rule may look at. The configured scaler is shown only part of it.
pub struct View<'a> {
    pub now: f64,
    pub queues: &'a [ModelQueue],
    pub machines: &'a Machines,
    pub fleet: FleetState,
    pub messages: &'a [Message],
    /// The first message that has not arrived.
    pub next: usize,
    pub conditions: &'a Conditions,
}

impl View<'_> {
    pub fn waiting(&self) -> f64 {
        self.queues.iter().map(|queue| queue.waiting.len() as f64).sum()
    }

    pub fn in_flight(&self) -> f64 {
        self.queues.iter().map(|queue| (queue.held + queue.parked) as f64).sum()
    }
}

/// Machines are named by their places.
#[derive(Default)]
pub struct Instruction {
    pub size: Option<u32>,
    pub remove: Vec<usize>,
    pub quieten: Vec<usize>,
}

impl From<Option<u32>> for Instruction {
    fn from(size: Option<u32>) -> Self {
        Self { size, ..Self::default() }
    }
}

pub trait Rule {
    /// Seconds until the next tick; it divides a minute.
    fn period(&self) -> f64;
    fn tick(&mut self, view: &View) -> Instruction;
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Failure { machine: usize, message: usize },
    Boot(usize),
    Retry(usize),
    GraceEnds(usize),
    Death,
    SpotLoss,
}

/// Soonest first. A time is kept as its bits, which sort as the times do.
struct Agenda<T>(BinaryHeap<Reverse<(u64, T)>>);

impl<T: Ord> Agenda<T> {
    fn add(&mut self, at: f64, what: T) {
        self.0.push(Reverse((at.to_bits(), what)));
    }

    fn next_at(&self) -> f64 {
        self.0.peek().map_or(f64::MAX, |Reverse((bits, _))| f64::from_bits(*bits))
    }

    fn pop(&mut self) -> Option<T> {
        self.0.pop().map(|Reverse((_, what))| what)
    }
}

struct World<'a> {
    conditions: &'a Conditions,
    messages: &'a [Message],
    now: f64,
    arrived: usize,
    /// By message.
    receipts: Vec<u8>,
    queues: Vec<ModelQueue>,
    machines: Machines,
    events: Agenda<Event>,
    /// Machine and message, by the clock of work, which runs slow while there is crowding.
    finishes: Agenda<(usize, usize)>,
    /// How far that clock has fallen behind.
    lag: f64,
    running: usize,
    sample: Sample,
    score: Score,
}

pub fn run(messages: &[Message], conditions: &Conditions, rule: &mut dyn Rule) -> (Score, Vec<Sample>) {
    let mut world = World::new(messages, conditions);
    let last_arrival = messages.last().map_or(0.0, |message| message.arrival);
    let (mut now, mut samples) = (0.0, Vec::new());
    loop {
        world.advance(now);
        if now > 0.0 && now % 60.0 == 0.0 {
            world.queues.iter_mut().for_each(|queue| queue.close_minute(now, messages, &world.receipts));
        }
        let (queues, machines, fleet) = (&world.queues[..], &world.machines, world.machines.state(now, conditions));
        let view = View { now, queues, machines, fleet, messages, next: world.arrived, conditions };
        let (waiting, in_flight) = (view.waiting(), view.in_flight());
        let command = rule.tick(&view);
        world.obey(command);

        let (size, sample) = (world.machines.fleet.len() as u32, std::mem::take(&mut world.sample));
        if now >= conditions.scored_from {
            world.score.peak = world.score.peak.max(size);
            samples.push(Sample {
                at: now - conditions.scored_from,
                backlog: waiting + in_flight,
                capacity: size.into(),
                ..sample
            });
        }
        let is_unmanned = world.machines.fleet.iter().all(|&id| world.machines.all[id].is_dead);
        let nothing_will_happen = in_flight == 0.0 && (waiting == 0.0 || is_unmanned);
        if now >= last_arrival + if nothing_will_happen { TAIL } else { LONGEST_TAIL } {
            return (world.close(), samples);
        }
        now += rule.period();
    }
}

impl<'a> World<'a> {
    fn new(messages: &'a [Message], conditions: &'a Conditions) -> Self {
        let scores =
            conditions.queues.iter().map(|(name, _)| QueueScore { queue: name.clone(), ..QueueScore::default() });
        let mut world = Self {
            conditions,
            messages,
            now: 0.0,
            arrived: 0,
            receipts: vec![0; messages.len()],
            queues: conditions.queues.iter().map(|_| ModelQueue::default()).collect(),
            machines: Machines::new(),
            events: Agenda(BinaryHeap::new()),
            finishes: Agenda(BinaryHeap::new()),
            lag: 0.0,
            running: 0,
            sample: Sample::default(),
            score: Score { queues: scores.collect(), ..Score::default() },
        };
        (0..conditions.min).for_each(|_| world.launch(0.0));
        conditions.mishaps.dead_worker.inspect(|&at| world.events.add(at, Event::Death));
        conditions.mishaps.spot_loss.inspect(|&at| world.events.add(at, Event::SpotLoss));
        world
    }

    fn is_scored(&self) -> bool {
        self.now >= self.conditions.scored_from
    }

    fn queue_of(&mut self, message: usize) -> &mut ModelQueue {
        &mut self.queues[usize::from(self.messages[message].queue)]
    }

    /// Plays every arrival, event and finish up to `until`, in order.
    fn advance(&mut self, until: f64) {
        loop {
            let crowding =
                self.conditions.mishaps.ceiling.map_or(1.0, |ceiling| (self.running as f64 / ceiling).max(1.0));
            let unhindered = self.finishes.next_at() + self.lag;
            let finish =
                if crowding > 1.0 { self.now + (unhindered - self.now).max(0.0) * crowding } else { unhindered };
            let arrival = self.messages.get(self.arrived).map_or(f64::MAX, |message| message.arrival);
            let next = arrival.min(self.events.next_at()).min(finish);
            let now = next.min(until).max(self.now);
            self.lag += (now - self.now) * (1.0 - 1.0 / crowding);
            self.now = now;
            if next > until {
                return;
            } else if next == finish {
                self.finishes.pop().inspect(|&(machine, message)| self.finish(machine, message));
            } else if next == self.events.next_at() {
                self.events.pop().into_iter().for_each(|event| self.play(event));
            } else {
                let message = self.arrived;
                self.queue_of(message).arrive(message);
                self.arrived += 1;
            }
            self.hand_out();
        }
    }

    fn play(&mut self, event: Event) {
        match event {
            Event::Boot(machine) => self.machines.update_free(machine, self.now, self.conditions),
            Event::Failure { machine, message } => {
                let Some(began) = self.release(machine, message) else { return };
                self.queue_of(message).failed += 1;
                if self.conditions.mishaps.is_poison(message) && self.receipts[message] >= Mishaps::ATTEMPTS {
                    self.receipts[message] = FINISHED;
                } else {
                    self.park(message, began);
                }
            }
            Event::Retry(message) => {
                let queue = self.queue_of(message);
                queue.parked -= 1;
                queue.waiting.push_back(message);
            }
            Event::GraceEnds(machine) => self.cut_off(machine),
            Event::Death => self.kill_oldest(),
            Event::SpotLoss => {
                let size = self.machines.fleet.len();
                for machine in self.machines.fleet.iter().copied().step_by(2).collect::<Vec<_>>() {
                    self.remove(machine);
                    self.cut_off(machine);
                }
                self.obey(Some(size as u32).into());
            }
        }
    }

    fn hand_out(&mut self) {
        while let Some(queue) = self.queues.iter_mut().find(|queue| !queue.waiting.is_empty())
            && let Some(machine) = self.machines.next_free(self.conditions)
            && let Some(message) = queue.waiting.pop_front()
        {
            (queue.held, queue.received) = (queue.held + 1, queue.received + 1);
            self.receipts[message] = self.receipts[message].saturating_add(1).min(FINISHED - 1);
            self.machines.all[machine].prefetched.push_back(message);
            self.start_next(machine);
        }
    }

    fn start_next(&mut self, id: usize) {
        let machine = &mut self.machines.all[id];
        if let Some(message) = machine.prefetched.pop_front_if(|_| machine.running.len() < self.conditions.concurrency)
        {
            machine.running.push((message, self.now));
            self.running += 1;
            match self.conditions.mishaps.fails_after(message, self.now) {
                Some(seconds) => self.events.add(self.now + seconds, Event::Failure { machine: id, message }),
                None => self.finishes.add(self.now - self.lag + self.messages[message].duration, (id, message)),
            }
        }
        self.machines.update_free(id, self.now, self.conditions);
    }

    /// Frees the slot, and returns when the message began; `None` if the machine has lost it meanwhile.
    fn release(&mut self, machine: usize, message: usize) -> Option<f64> {
        let running = &mut self.machines.all[machine].running;
        let (_, began) = running.swap_remove(running.iter().position(|&(held, _)| held == message)?);
        self.running -= 1;
        self.queue_of(message).held -= 1;
        self.start_next(machine);
        self.machines.pay_off(machine, self.now, self.conditions);
        Some(began)
    }

    fn finish(&mut self, machine: usize, message: usize) {
        let (Some(began), now) = (self.release(machine, message), self.now) else { return };
        self.receipts[message] = FINISHED;
        self.queue_of(message).complete(now - began);
        let Message { arrival, queue, .. } = self.messages[message];
        let (latency, promise) = (now - arrival, self.conditions.queues[usize::from(queue)].1);
        self.sample.latency = self.sample.latency.max(latency * self.conditions.tightest() / promise);
        if arrival >= self.conditions.scored_from {
            let score = &mut self.score.queues[usize::from(queue)];
            score.in_time += u64::from(latency <= promise);
            score.worst_seconds = score.worst_seconds.max(latency);
        }
    }

    fn park(&mut self, message: usize, began: f64) {
        self.queue_of(message).parked += 1;
        self.events.add(self.now.max(began + self.conditions.mishaps.visibility), Event::Retry(message));
    }

    /// If none is up yet, the first that is.
    fn kill_oldest(&mut self) {
        let up = self.machines.fleet.iter().copied().find(|&id| self.machines.all[id].ready <= self.now);
        let Some(id) = up else { return self.events.add(self.now + 1.0, Event::Death) };
        let machine = &mut self.machines.all[id];
        machine.is_dead = true;
        let (running, prefetched) = (std::mem::take(&mut machine.running), std::mem::take(&mut machine.prefetched));
        self.running -= running.len();
        for (message, began) in
            running.into_iter().chain(prefetched.into_iter().map(|message| (message, self.now))).collect::<Vec<_>>()
        {
            self.queue_of(message).held -= 1;
            self.park(message, began);
        }
        self.machines.update_free(id, self.now, self.conditions);
    }

    fn launch(&mut self, startup: f64) {
        let machine = self.machines.launch(self.now, startup, self.conditions);
        self.events.add(self.machines.all[machine].ready, Event::Boot(machine));
    }

    /// Where the rule names none, the oldest go.
    fn obey(&mut self, Instruction { size, remove, quieten }: Instruction) {
        let size = size
            .map_or(self.machines.fleet.len(), |size| size.clamp(self.conditions.min, self.conditions.max) as usize);
        for machine in quieten {
            self.machines.all[machine].is_quiet = true;
            self.machines.update_free(machine, self.now, self.conditions);
        }
        remove.into_iter().for_each(|machine| self.remove(machine));
        while let Some(&oldest) = self.machines.fleet.first().filter(|_| self.machines.fleet.len() > size) {
            self.remove(oldest);
        }
        while self.machines.fleet.len() < size {
            self.launch(self.conditions.startup);
            self.score.launches += u64::from(self.is_scored());
        }
        self.hand_out();
    }

    fn remove(&mut self, machine: usize) {
        self.machines.fleet.remove(&machine);
        self.machines.update_free(machine, self.now, self.conditions);
        std::mem::take(&mut self.machines.all[machine].prefetched)
            .into_iter()
            .rev()
            .for_each(|message| self.hand_back(message));
        let held = self.machines.all[machine].running.len() as u64;
        self.score.interrupted += if self.is_scored() { held } else { 0 };
        self.sample.has_interrupted |= held > 0;
        self.conditions.grace.inspect(|grace| self.events.add(self.now + grace, Event::GraceEnds(machine)));
        self.machines.pay_off(machine, self.now, self.conditions);
    }

    /// Its messages start again elsewhere.
    fn cut_off(&mut self, machine: usize) {
        for (message, _) in std::mem::take(&mut self.machines.all[machine].running) {
            self.running -= 1;
            self.score.lost += u64::from(self.is_scored());
            self.hand_back(message);
        }
        self.machines.pay_off(machine, self.now, self.conditions);
    }

    fn hand_back(&mut self, message: usize) {
        let queue = self.queue_of(message);
        queue.held -= 1;
        queue.waiting.push_front(message);
    }

    fn close(mut self) -> Score {
        let (conditions, mut score) = (self.conditions, self.score);
        score.final_capacity = self.machines.fleet.len() as u32;
        for machine in std::mem::take(&mut self.machines.fleet) {
            self.machines.all[machine].running.clear();
            self.machines.pay_off(machine, self.now, conditions);
        }
        let sound = self.messages.iter().enumerate().filter(|&(place, message)| {
            message.arrival >= conditions.scored_from && !conditions.mishaps.is_poison(place)
        });
        for (place, message) in sound {
            let queue = &mut score.queues[usize::from(message.queue)];
            queue.messages += 1;
            score.impossible += f64::from(message.duration > conditions.queues[usize::from(message.queue)].1);
            if self.receipts[place] != FINISHED {
                score.stranded += 1;
                queue.worst_seconds = queue.worst_seconds.max(self.now - message.arrival);
            }
        }
        for queue in &mut score.queues {
            queue.on_time = if queue.messages > 0 { queue.in_time as f64 / queue.messages as f64 } else { 1.0 };
        }
        Score {
            on_time: score.queues.iter().map(|queue| queue.on_time).fold(1.0, f64::min),
            worst_seconds: score.queues.iter().map(|queue| queue.worst_seconds).fold(0.0, f64::max),
            impossible: score.impossible / score.queues.iter().map(|queue| queue.messages).sum::<u64>().max(1) as f64,
            instance_minutes: self.machines.minutes,
            ..score
        }
    }
}
