//! A task or an instance: its worker, the guard's real machine if it has one, and what AWS does to it.

use std::collections::BTreeMap;

use backlog_scaler_guard::{Command, Event, Group, Lifecycle, Machine, Message, Platform, Service, Settings, Trouble};
use fastrand::Rng;

use crate::draw::{Calls, OnSignal, Scenario, Strike};
use crate::queue::{Poll, Queue, Receipt};
use crate::worker::{Call, Worker};

const NEVER: f64 = f64::INFINITY;

/// In seconds, as is the rest.
const HOOK_TIMEOUT: f64 = 180.0;
pub const SPOT_NOTICE: f64 = 120.0;
/// From ECS's choice of a task to its signal.
const SIGNAL_LAG: f64 = 1.0;

pub struct Host<'a> {
    index: usize,
    scenario: &'a Scenario,
    dice: Rng,
    pub boots_at: f64,
    pub struck_at: f64,
    pub worker: Worker,
    guard: Option<Machine>,
    pub is_traced: bool,
    /// Events on their way to the guard, and a protection on its way to AWS.
    later: Vec<(f64, Event)>,
    protection_call: Option<(f64, bool)>,
    /// By poll: how many it asks for, until it is sent; and SQS's answer, until the worker gets it.
    asked: BTreeMap<u64, usize>,
    answers: BTreeMap<u64, Vec<Receipt>>,
    /// With when each comes back.
    handed_back: Vec<(f64, Receipt)>,
    has_booted: bool,
    has_started: bool,
    is_protected: bool,
    /// When AWS began to remove it.
    pub picked_at: f64,
    hook_ends: f64,
    signal_at: f64,
    is_signalled: bool,
    /// The guard has asked to complete the hook.
    has_let_go: bool,
    power_off_at: f64,
    has_told_of_end: bool,
    pub gone_at: f64,
}

fn text((index, receive): Receipt) -> String {
    format!("{index}/{receive}")
}

fn receipt(message: &Message) -> Receipt {
    let (index, receive) = message.receipt.split_once('/').unwrap();
    (index.parse().unwrap(), receive.parse().unwrap())
}

impl<'a> Host<'a> {
    pub fn new(index: usize, scenario: &'a Scenario, is_guarded: bool, boots_at: f64, struck_at: f64) -> Self {
        let settings = Settings {
            is_sidecar: scenario.is_sidecar,
            has_queue: scenario.has_queue,
            platform: if scenario.is_on_ecs { Platform::Service } else { Platform::Other },
            max_wait: 7200.0,
            stop_timeout: scenario.is_timeout_given.then_some(scenario.stop_timeout),
            break_every: 180.0,
        };
        Self {
            index,
            scenario,
            dice: Rng::with_seed(scenario.seed ^ ((index as u64) << 32)),
            boots_at,
            struck_at,
            worker: Worker::new(scenario.worker),
            guard: is_guarded.then(|| Machine::new(settings)),
            is_traced: false,
            later: Vec::new(),
            protection_call: None,
            asked: BTreeMap::new(),
            answers: BTreeMap::new(),
            handed_back: Vec::new(),
            has_booted: false,
            has_started: !is_guarded || scenario.is_sidecar,
            is_protected: false,
            picked_at: NEVER,
            hook_ends: NEVER,
            signal_at: NEVER,
            is_signalled: false,
            has_let_go: false,
            power_off_at: NEVER,
            has_told_of_end: false,
            gone_at: NEVER,
        }
    }

    pub fn step(&mut self, queue: &mut Queue, now: f64) {
        if now >= self.gone_at || now < self.boots_at {
            return;
        }
        if !std::mem::replace(&mut self.has_booted, true) {
            self.boot(queue, now);
        }
        self.play_aws(queue, now);
        while let Some(due) = self.later.iter().position(|(at, _)| *at <= now) {
            let (_, event) = self.later.remove(due);
            self.tell(event, queue, now);
        }
        self.tell(Event::Tick, queue, now);
        self.work(queue, now);
        for (_, receipt) in self.handed_back.extract_if(.., |(at, _)| *at <= now) {
            queue.messages[receipt.0].was_taken_away |= self.worker.runs(receipt);
        }
    }

    /// It runs no job, though it has no deadline and is not just waiting for AWS to remove it.
    pub fn is_idle(&self) -> bool {
        let cannot_let_go = self.hook_ends < NEVER && matches!(self.scenario.calls, Calls::Refused(_));
        let has_reason =
            self.has_let_go || cannot_let_go || self.power_off_at < NEVER || self.scenario.strike == Strike::Warming;
        self.has_booted && self.worker.is_alive && !self.worker.is_busy() && !has_reason
    }

    fn is_proxied(&self) -> bool {
        self.guard.is_some() && self.scenario.has_queue
    }

    pub fn take_answer(&mut self, id: u64, receipts: Vec<Receipt>, queue: &mut Queue, now: f64) {
        if !self.is_proxied() {
            self.worker.receive(id, receipts);
        } else {
            let is_celerys = self.scenario.worker.is_celery;
            let messages =
                receipts.iter().map(|&it| Message { receipt: text(it), queue: 0, sent: None, is_celerys }).collect();
            self.answers.insert(id, receipts);
            self.tell(Event::Received(id, messages, queue.visibility), queue, now);
        }
        self.work(queue, now);
    }

    fn work(&mut self, queue: &mut Queue, now: f64) {
        let calls = if self.has_started { self.worker.work(queue, now) } else { Vec::new() };
        for call in calls {
            match call {
                Call::Poll(id, most) if !self.is_proxied() => self.poll(id, most, queue, now),
                Call::Poll(id, most) => {
                    self.asked.insert(id, most);
                    self.tell(Event::Polled(id, self.scenario.worker.wait), queue, now);
                }
                Call::Change(receipt, seconds) if !self.is_proxied() => _ = queue.change(receipt, seconds, now),
                Call::Change(receipt, seconds) => {
                    self.tell(Event::CallBegan, queue, now);
                    if queue.change(receipt, seconds, now) {
                        let hidden = seconds.map(|seconds| Event::Hidden(text(receipt), seconds));
                        self.tell(hidden.unwrap_or(Event::Deleted(text(receipt), now)), queue, now);
                    }
                    self.tell(Event::CallEnded, queue, now);
                }
            }
        }
        if !self.worker.is_alive && !std::mem::replace(&mut self.has_told_of_end, true) {
            self.worker.open_polls().into_iter().for_each(|id| self.tell(Event::HungUp(id), queue, now));
            // ECS stops a sidecar after the container that depends on it.
            self.tell(if self.scenario.is_sidecar { Event::StopSignal } else { Event::WorkerEnded }, queue, now);
            self.power_off_at =
                self.power_off_at.min(if self.scenario.is_sidecar { now + self.scenario.stop_timeout } else { NEVER });
        }
        if !self.worker.is_alive && self.guard.is_none() {
            self.gone_at = self.gone_at.min(now);
        }
    }

    fn poll(&self, id: u64, most: usize, queue: &mut Queue, now: f64) {
        queue.polls.push(Poll { host: self.index, id, most, until: now + self.scenario.worker.wait });
    }

    fn boot(&mut self, queue: &mut Queue, now: f64) {
        let Scenario { worker, is_sidecar, is_on_ecs, strike, .. } = *self.scenario;
        self.later.push((now, Event::DiesOfSignal(worker.on_signal == OnSignal::Dies && !is_sidecar)));
        if is_on_ecs {
            return;
        }
        let (state, lag) =
            (if strike == Strike::Warming { Lifecycle::WarmPool } else { Lifecycle::InService }, self.staleness());
        self.tell(Event::Lifecycle(if lag > 0.0 { Lifecycle::Unknown } else { state }), queue, now);
        self.later.push((now + lag, Event::Lifecycle(state)));
        if !matches!(self.scenario.calls, Calls::Refused(_)) {
            let at = now + self.latency();
            self.later.push((at, Event::Group(Some(Group { beat: Some(60.0), is_protected: false }))));
        }
    }

    fn play_aws(&mut self, queue: &mut Queue, now: f64) {
        if let Some((_, protects)) = self.protection_call.take_if(|(at, _)| *at <= now) {
            let is_too_late = protects && self.picked_at <= now;
            let answer =
                if is_too_late { Err(Trouble::Refused("TASK_STOPPING_OR_STOPPED".into())) } else { self.answer() };
            if answer.is_ok() {
                self.is_protected = protects;
            }
            self.tell(Event::Protected(answer), queue, now);
        }
        let strike = self.scenario.strike;
        let is_spared = self.is_protected && matches!(strike, Strike::Service | Strike::Group | Strike::ToWarmPool);
        // After its first try, AWS looks again every five seconds.
        if now >= self.struck_at && self.picked_at == NEVER && !is_spared && (now - self.struck_at) % 5.0 < crate::STEP
        {
            self.picked_at = now;
            let seen = now + self.staleness();
            match strike {
                Strike::Service => self.signal_at = now + SIGNAL_LAG,
                // Without a guard, the group has no hook.
                Strike::Group | Strike::ToWarmPool if self.guard.is_some() => {
                    let state = if strike == Strike::Group { Lifecycle::Terminated } else { Lifecycle::WarmPool };
                    self.later.push((seen, Event::Lifecycle(state)));
                    self.hook_ends = now + HOOK_TIMEOUT;
                }
                Strike::Signal | Strike::Group | Strike::ToWarmPool | Strike::Warming => self.signal_at = now,
                Strike::Spot => {
                    self.power_off_at = self.struck_at + SPOT_NOTICE;
                    self.later.push((seen, Event::SpotNotice(self.power_off_at)));
                }
                Strike::Crash => self.worker.kill(queue),
            }
        }
        if now >= self.signal_at.min(self.hook_ends) && !std::mem::replace(&mut self.is_signalled, true) {
            self.power_off_at = now + self.scenario.stop_timeout;
            match self.guard.is_some() && !self.scenario.is_sidecar {
                true => self.tell(Event::StopSignal, queue, now),
                false => self.worker.signal(queue, now),
            }
        }
        if now >= self.power_off_at {
            self.guard = None;
            self.worker.kill(queue);
        }
    }

    fn latency(&mut self) -> f64 {
        if self.scenario.calls == Calls::Slow { 4.0 * self.dice.f64() } else { 0.0 }
    }

    fn staleness(&mut self) -> f64 {
        if self.scenario.calls == Calls::Stale { 15.0 * self.dice.f64() } else { 0.0 }
    }

    fn answer(&mut self) -> Result<(), Trouble> {
        match self.scenario.calls {
            Calls::Throttled(share) if self.dice.f64() < share => Err(Trouble::Failed("ThrottlingException".into())),
            Calls::Refused(cause) => Err(Trouble::Refused(cause.into())),
            _ => Ok(()),
        }
    }

    /// Does what the adapters would.
    fn tell(&mut self, event: Event, queue: &mut Queue, now: f64) {
        let Some(guard) = &mut self.guard else { return };
        let shown = (self.is_traced && !matches!(event, Event::Tick)).then(|| format!("{event:?}"));
        let commands = guard.handle(event, now);
        if self.is_traced && (shown.is_some() || !commands.is_empty()) {
            println!("{now:8.2} host {}: {} -> {commands:?}", self.index, shown.unwrap_or_default());
        }
        for command in commands {
            match command {
                Command::Proceed(id) => match self.asked.remove(&id) {
                    Some(most) => self.poll(id, most, queue, now),
                    None => self.worker.receive(id, self.answers.remove(&id).unwrap()),
                },
                Command::AnswerEmpty(id) => self.worker.receive(id, Vec::new()),
                Command::Hide(messages, seconds) => {
                    for receipt in messages.iter().map(receipt) {
                        let before = queue.messages[receipt.0].visible_at;
                        if queue.change(receipt, Some(seconds), now) && now + seconds < before {
                            self.handed_back.push((now + seconds, receipt));
                        }
                    }
                    self.later.push((now, Event::CallEnded));
                }
                Command::Start => self.has_started = true,
                Command::Signal => self.worker.signal(queue, now),
                Command::Kill if !self.scenario.is_sidecar => self.worker.kill(queue),
                Command::Protect(protects) => {
                    self.protection_call = Some((now + self.latency(), protects));
                    // A prompt call takes less than a step.
                    if self.scenario.calls != Calls::Slow {
                        self.play_aws(queue, now);
                    }
                }
                Command::DescribeService { .. } => {
                    let is_wanted = self.scenario.strike == Strike::Service && now - self.staleness() >= self.struck_at;
                    // Each host is a service of its own here. `service.rs` plays whole services.
                    let desired = u32::from(!is_wanted);
                    let service =
                        Service { desired, minimum_percent: 100, running: 1, replacements: None, younger: None };
                    let answer = (now + self.latency(), Event::Service(self.answer().map(|()| service)));
                    self.later.push(answer);
                }
                Command::CallHook { completes } => {
                    self.has_let_go |= completes;
                    let (at, is_ok) = (now + self.latency(), self.answer().is_ok() && now < self.hook_ends);
                    if is_ok {
                        self.hook_ends = at + if completes { 0.0 } else { HOOK_TIMEOUT };
                    }
                    self.later.push((at, Event::HookCalled(is_ok)));
                }
                Command::Exit { .. } => {
                    self.guard = None;
                    self.worker.kill(queue);
                }
                Command::Kill | Command::Count(..) | Command::Say(_) | Command::Warn(_) => {}
            }
        }
    }
}
