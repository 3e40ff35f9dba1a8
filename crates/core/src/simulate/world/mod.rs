//! Queues, a fleet and their mishaps, played event by event.

mod agenda;
mod fleet;
mod jobs;
mod orders;
mod rule;
mod scheduler;

mod tally;
#[cfg(test)]
pub(super) mod tests;

use std::borrow::Cow;

use self::agenda::Agenda;
pub use self::rule::{Instruction, Rule, View};
use self::scheduler::Scheduler;
use super::conditions::{Conditions, Incident};
use super::dice::{Draws, Throw};
use super::machines::Machines;
use super::queues::{BEAT, ModelQueue};
use super::score::{QueueScore, Sample, Score};
use super::trace::Message;
use crate::model::{DAY, Side};

/// Without a fixed end: how long the run goes on after the last arrival, at least and at most.
const TAIL: f64 = 1800.0;
const LONGEST_TAIL: f64 = 30.0 * DAY;

// In place of a message's receipts.
const FINISHED: u8 = u8::MAX;
const PURGED: u8 = u8::MAX - 1;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Failure {
        machine: usize,
        message: usize,
    },
    Boot(usize),
    /// A failed message's time in flight ends.
    Retry(usize),
    /// And a killed one's.
    Recovery(usize),
    GraceEnds {
        machine: usize,
        is_scale_in: bool,
    },
    /// One of a [`Scheduler`]'s own, by its number.
    #[cfg_attr(not(test), expect(dead_code))]
    Scheduled(usize),
    /// A process hears that it is to take no more.
    Hears(usize),
    /// It ended a moment ago.
    Ended(usize),
    Incident(Incident),
    /// The next step of a refresh, which replaces the machines before this place.
    Replace(usize),
    /// A mishap begins or ends, Spot's supply changes, or AWS looks at the fleet again.
    Turn,
}

struct World<'a> {
    conditions: &'a Conditions,
    trace: &'a [Message],
    /// The trace, and then what its messages send in their turn.
    messages: Cow<'a, [Message]>,
    now: f64,
    /// When the queues' counts are next written down.
    next_record: f64,
    /// While a person's change is carried out. What that kills is not the rule's doing.
    is_resized_by_hand: bool,
    /// Since when either fleet has had more workers than it should.
    surplus_since: f64,
    /// When AWS next looks at the fleets.
    next_look: f64,
    /// Of the trace.
    sent: usize,
    arrived: usize,
    /// By message.
    receipts: Vec<u8>,
    queues: Vec<ModelQueue>,
    machines: Machines,
    scheduler: Option<&'a dyn Scheduler>,
    /// For what is rough.
    random: fastrand::Rng,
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
    World::new(messages, conditions).run(rule)
}

/// Those that a message sends have their places from the start, so that each has the same luck under any rule.
fn with_offspring<'a>(trace: &'a [Message], conditions: &Conditions) -> Cow<'a, [Message]> {
    let mut messages = Cow::Borrowed(trace);
    for parent in trace.iter().flat_map(|parent| std::iter::repeat_n(parent, conditions.mishaps.fan_out)) {
        let duration =
            parent.duration * conditions.dice.throw(Throw::Offspring { message: messages.len() }).between(0.8, 1.2);
        messages.to_mut().push(Message { arrival: f64::MAX, duration, queue: parent.queue, ..Message::default() });
    }
    messages
}

impl<'a> World<'a> {
    fn new(trace: &'a [Message], conditions: &'a Conditions) -> Self {
        let scores =
            conditions.queues.iter().map(|(name, _)| QueueScore { queue: name.clone(), ..QueueScore::default() });
        let (messages, mishaps) = (with_offspring(trace, conditions), &conditions.mishaps);
        let mut world = Self {
            conditions,
            trace,
            receipts: vec![0; messages.len()],
            messages,
            now: 0.0,
            next_record: 60.0,
            scheduler: None,
            random: fastrand::Rng::with_seed(1),
            is_resized_by_hand: false,
            surplus_since: f64::MAX,
            next_look: 0.0,
            sent: 0,
            arrived: 0,
            queues: (0..conditions.queues.len()).map(ModelQueue::new).collect(),
            machines: Machines::new(conditions),
            events: Agenda::new(),
            finishes: Agenda::new(),
            lag: 0.0,
            running: 0,
            sample: Sample::default(),
            score: Score { queues: scores.collect(), ..Score::default() },
        };
        while world.machines.fleet.len() < world.machines.desired.min(conditions.spot_at(0.0)) {
            world.launch(Side::First, 0.0);
        }
        for &(from, _) in &conditions.spot {
            world.events.add(from, Event::Turn);
        }
        for &(at, incident) in &mishaps.incidents {
            world.events.add(at, Event::Incident(incident));
        }
        for &(from, to) in mishaps.ceiling_spans.iter().chain(&mishaps.pause).chain(&mishaps.no_launches) {
            world.events.add(from, Event::Turn);
            world.events.add(to, Event::Turn);
        }
        world
    }

    fn run(mut self, rule: &mut dyn Rule) -> (Score, Vec<Sample>) {
        let (mut now, mut samples) = (self.conditions.phase, Vec::new());
        let end = self.conditions.end.unwrap_or(f64::MAX);
        while now < end {
            self.run_to(now);
            let view = self.view();
            let (waiting, in_flight) = (view.waiting(), view.in_flight());
            let instruction = rule.tick(&view);
            self.obey(instruction);
            samples.extend(self.take_sample(waiting + in_flight));
            if self.conditions.end.is_none() && self.has_run_out(waiting, in_flight) {
                return (self.close(), samples);
            }
            now += rule.period();
        }
        self.run_to(end);
        (self.close(), samples)
    }

    fn view(&self) -> View<'_> {
        let Self { now, conditions, ref queues, ref machines, ref messages, .. } = *self;
        let (fleet, working, next) = (machines.state(now, conditions), self.running, self.arrived);
        let fallback = machines.fallback_state(now, conditions);
        View { now, queues, machines, fleet, fallback, working, messages, next, conditions }
    }

    fn has_run_out(&self, waiting: f64, in_flight: f64) -> bool {
        let is_unmanned = self.machines.everyone().all(|id| self.machines.all[id].is_dead);
        let awaits_spot = self.machines.desired > 0 && self.conditions.spot.last().is_some_and(|it| it.0 > self.now);
        let nothing_will_happen = in_flight == 0.0 && (waiting == 0.0 || (is_unmanned && !awaits_spot));
        let last_arrival = self.trace.last().map_or(0.0, |message| message.arrival);
        self.now >= last_arrival + if nothing_will_happen { TAIL } else { LONGEST_TAIL }
    }

    fn queue_of(&mut self, message: usize) -> &mut ModelQueue {
        &mut self.queues[usize::from(self.messages[message].queue)]
    }

    /// Stops on the way wherever the queues' records are kept.
    fn run_to(&mut self, until: f64) {
        while self.next_record < until {
            self.run_to(self.next_record);
        }
        self.advance(until);
        if until == self.next_record {
            self.keep_records();
        }
    }

    fn keep_records(&mut self) {
        for queue in &mut self.queues {
            queue.note_counts();
            if self.now % 60.0 == 0.0 {
                queue.close_minute(self.now, &self.messages, &self.receipts, self.conditions);
            }
        }
        self.next_record += if self.conditions.mishaps.is_noisy { BEAT } else { 60.0 };
    }

    /// Plays every arrival, event and finish up to `until`, in order.
    fn advance(&mut self, until: f64) {
        let mishaps = &self.conditions.mishaps;
        while let Some(sent_at) = self.trace.get(self.sent).map(|message| message.arrival - mishaps.delay)
            && sent_at <= until
        {
            // What was sent before the run is in none of its minutes.
            let queue = self.queue_of(self.sent);
            if sent_at < 0.0 {
                queue.delayed += 1
            } else {
                queue.accept()
            }
            self.sent += 1;
        }
        loop {
            let crowding = mishaps.crowding(self.running, self.now);
            let unhindered = self.finishes.next_at() + self.lag;
            let finish =
                if crowding > 1.0 { self.now + (unhindered - self.now).max(0.0) * crowding } else { unhindered };
            let arrival = self.trace.get(self.arrived).map_or(f64::MAX, |message| message.arrival);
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
                self.arrive(self.arrived);
                self.arrived += 1;
            }
            self.hand_out();
        }
    }

    fn play(&mut self, event: Event) {
        match event {
            Event::Failure { machine, message } => self.fail(machine, message),
            Event::Boot(machine) => self.update_free(machine),
            Event::Retry(message) => {
                self.queue_of(message).parked -= 1;
                self.come_back(message);
            }
            Event::Recovery(message) => {
                self.queue_of(message).orphaned -= 1;
                self.come_back(message);
            }
            Event::GraceEnds { machine, is_scale_in } => self.cut_off(machine, is_scale_in),
            Event::Incident(incident) => self.suffer(incident),
            Event::Replace(before) => self.replace_some(before),
            Event::Scheduled(event) => _ = self.scheduler.inspect(|scheduler| scheduler.play(self, event)),
            Event::Hears(machine) => self.hear(machine),
            Event::Ended(machine) => self.follow_the_end(machine),

            Event::Turn => self.reconcile(),
        }
    }
}
