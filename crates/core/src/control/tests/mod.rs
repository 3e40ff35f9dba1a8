mod drain;
mod modes;
mod properties;
mod scale_in;
mod troubles;

use super::*;
use crate::config::tests::{scaler, scaler_every, scaler_on};
use crate::model::*;
use crate::ticker::ledger::Ledgers;

const DIRECT: &str = "control: direct; latency: 300; startup: 90";
const SQS: &str = "[{sqs: {queue: q}}]";
const START: Time = 36_000.0;

/// One scaler in front of a fleet that does as it is told.
struct Story {
    scaler: Scaler,
    memory: Memory,
    ledgers: Ledgers,
    history: Vec<Minute>,
    /// The next tick's, but for its counts.
    reading: Reading,
    members: Vec<Member>,
    hold: Option<Hold>,
    seen: Snapshot<'static>,
}

impl Story {
    fn of(scaler: Scaler, workers: u32) -> Self {
        let fleet =
            FleetState { desired: workers, serving: workers, all: workers, max: Some(100), ..Default::default() };
        let steps = if let Mode::Steps { steps: Steps::Fixed(rule), .. } = scaler.mode { Some(rule) } else { None };
        let safeguards = Safeguards { protected: 0, stop_timeout: Some(scaler.usual_grace()) };
        let seen = Snapshot { now: START, fleet: Some(fleet), steps, safeguards, ..Snapshot::default() };
        let (memory, ledgers, history, reading, members, hold) = Default::default();
        Self { scaler, memory, ledgers, history, reading, members, hold, seen }
    }

    fn new(settings: &str, workers: u32) -> Self {
        Self::of(scaler(settings), workers)
    }

    fn direct(settings: &str, workers: u32) -> Self {
        let scale_in = if settings.contains("scale_in") { "" } else { "scale_in: gradual" };
        Self::new(&format!("{DIRECT}; {scale_in}; {settings}"), workers)
    }

    fn on_redis(layout: &str, fleet: &str, settings: &str, workers: u32) -> Self {
        let sources = format!("[{{redis: {{url: 'redis://a', layout: {layout}, queue: q}}}}]");
        Self::of(scaler_on(&sources, fleet, &format!("{DIRECT}; max: 50; {settings}")), workers)
    }

    /// Adds minutes alike, so that the history ends two minutes before the next tick.
    fn after(self, minutes: usize, passed: f64, running: f64) -> Self {
        let passed = Some(passed);
        self.with(minutes, Minute { arrived: passed, completed: passed, running: Some(running), ..Minute::default() })
    }

    fn with(mut self, minutes: usize, minute: Minute) -> Self {
        self.history.extend(vec![minute; minutes]);
        for (minute, age) in self.history.iter_mut().rev().zip(2..) {
            minute.start = self.seen.now - f64::from(age) * 60.0;
        }
        self
    }

    fn fleet(&mut self) -> &mut FleetState {
        self.seen.fleet.as_mut().unwrap()
    }

    /// The fleet becomes what was ordered.
    fn follow(&mut self) -> &mut Self {
        let desired = self.fleet().desired;
        *self.fleet() = FleetState { serving: desired, all: desired, ..*self.fleet() };
        self
    }

    /// A tick, a minute after the last.
    fn tick(&mut self, waiting: u64, running: u64) -> Plan {
        self.see(Counts::exactly([waiting, running, 0]))
    }

    fn see(&mut self, counts: Counts) -> Plan {
        self.seen.now += 60.0;
        self.reading.counts = counts;
        let queue = QueueState { place: 0, reading: &self.reading, history: &self.history, age: self.reading.age };
        let mut seen =
            Snapshot { queues: vec![queue], members: &self.members, hold: self.hold.as_ref(), ..self.seen.clone() };
        self.ledgers.update(&self.scaler, &seen);
        seen.queues[0].history = self.ledgers.minutes(0).unwrap_or(&self.history);
        let plan;
        (plan, self.memory) = decide(&self.scaler, &seen, &self.memory);
        match plan.action {
            Some(Action::Resize(size)) => self.fleet().desired = size,
            Some(Action::Retarget(target)) => self.seen.policy_target = Some(target),
            None => {}
        }
        plan
    }

    fn sizes<const N: usize>(&mut self, counts: [(u64, u64); N]) -> [u32; N] {
        counts.map(|(waiting, running)| self.tick(waiting, running).wanted.unwrap())
    }
}

fn says(plan: &Plan, code: Code) -> bool {
    plan.reasons.iter().any(|reason| reason.code == code)
}
