//! A worker's process. It does the same whether SQS or a guard answers its calls.

use std::collections::VecDeque;

use crate::draw::{self, OnSignal};
use crate::queue::{Queue, Receipt};

pub enum Call {
    /// For so many messages at most.
    Poll(u64, usize),
    /// Hides a message for so long, or else deletes it.
    Change(Receipt, Option<f64>),
}

struct Run {
    receipt: Receipt,
    ends: f64,
    fails: bool,
}

/// A thread that polls, and what it has received.
#[derive(Default)]
struct Poller {
    poll: Option<u64>,
    buffer: VecDeque<Receipt>,
    runs: Vec<Run>,
}

pub struct Worker {
    kind: draw::Worker,
    pollers: Vec<Poller>,
    polls: u64,
    last_extension: f64,
    signalled_at: Option<f64>,
    pub is_alive: bool,
}

impl Worker {
    pub fn new(kind: draw::Worker) -> Self {
        let pollers = (0..if kind.is_pool { 1 } else { kind.threads }).map(|_| Poller::default()).collect();
        Self { kind, pollers, polls: 0, last_extension: 0.0, signalled_at: None, is_alive: true }
    }

    pub fn is_busy(&self) -> bool {
        self.pollers.iter().any(|poller| !poller.runs.is_empty() || !poller.buffer.is_empty())
    }

    pub fn runs(&self, receipt: Receipt) -> bool {
        self.pollers.iter().flat_map(|poller| &poller.runs).any(|run| run.receipt == receipt)
    }

    pub fn open_polls(&self) -> Vec<u64> {
        self.pollers.iter().filter_map(|poller| poller.poll).collect()
    }

    pub fn receive(&mut self, id: u64, receipts: Vec<Receipt>) {
        if let Some(poller) = self.pollers.iter_mut().find(|poller| poller.poll == Some(id) && self.is_alive) {
            poller.poll = None;
            poller.buffer.extend(receipts);
        }
    }

    pub fn signal(&mut self, queue: &mut Queue, now: f64) {
        match self.kind.on_signal {
            OnSignal::Dies | OnSignal::Exits => self.kill(queue),
            OnSignal::Ignores => {}
            _ => _ = self.signalled_at.get_or_insert(now),
        }
    }

    pub fn kill(&mut self, queue: &mut Queue) {
        self.is_alive = false;
        for poller in &mut self.pollers {
            poller.buffer.clear();
            for run in poller.runs.drain(..) {
                let message = &mut queue.messages[run.receipt.0];
                (message.running, message.was_killed) = (message.running - 1, true);
                queue.killed += 1;
            }
        }
    }

    /// A thread begins its next job before the last one's deletion is sent, as Celery's do.
    pub fn work(&mut self, queue: &mut Queue, now: f64) -> Vec<Call> {
        let (kind, mut calls) = (self.kind, Vec::new());
        if !self.is_alive {
            return calls;
        }
        let threads = if kind.is_pool { kind.threads } else { 1 };
        let is_stopping = self.signalled_at.is_some();
        let has_saved =
            kind.on_signal == OnSignal::Saves && self.signalled_at.is_some_and(|at| now >= at + kind.saving_takes);
        let extends =
            kind.extends_visibility && !kind.deletes_early && now >= self.last_extension + queue.visibility / 3.0;
        if extends {
            self.last_extension = now;
        }
        for poller in &mut self.pollers {
            for run in poller.runs.extract_if(.., |run| run.ends <= now || has_saved) {
                let (message, has_ended) = (&mut queue.messages[run.receipt.0], run.ends <= now);
                message.running -= 1;
                message.is_done |= has_ended && !run.fails;
                message.failures += u32::from(has_ended && run.fails);
                match (kind.deletes_early, has_ended, run.fails) {
                    (true, ..) => {}
                    (_, false, _) => calls.push(Call::Change(run.receipt, Some(0.0))),
                    (_, _, false) => calls.push(Call::Change(run.receipt, None)),
                    (_, _, true) => {
                        let Some(delay) = kind.retry_delay else { continue };
                        if message.receives == run.receipt.1 && message.visible_at > now {
                            message.delayed_until = now + delay;
                        }
                        calls.push(Call::Change(run.receipt, Some(delay)));
                    }
                }
            }
            while poller.runs.len() < threads
                && (!is_stopping || kind.on_signal == OnSignal::Drains)
                && let Some(receipt) = poller.buffer.pop_front()
            {
                let (message, job) = (&mut queue.messages[receipt.0], queue.jobs[receipt.0]);
                let count = if message.was_taken_away { &mut queue.run_twice } else { &mut queue.outlasted };
                *count += u32::from(message.running > 0);
                message.running += 1;
                let fails = message.failures < job.failures;
                poller.runs.push(Run {
                    receipt,
                    fails,
                    ends: now + job.length * if fails { job.fails_after } else { 1.0 },
                });
                calls.extend(kind.deletes_early.then_some(Call::Change(receipt, None)));
            }
            if extends {
                let held = poller.runs.iter().map(|run| &run.receipt).chain(&poller.buffer);
                calls.extend(held.map(|&receipt| Call::Change(receipt, Some(queue.visibility))));
            }
            let (held, capacity) = (poller.runs.len() + poller.buffer.len(), threads * kind.prefetch);
            if poller.poll.is_none() && !is_stopping && (held == 0 || (kind.is_pool && held < capacity)) {
                self.polls += 1;
                poller.poll = Some(self.polls);
                calls.push(Call::Poll(self.polls, (capacity - held).min(10)));
            }
        }
        let is_over = |it: &Poller| it.runs.is_empty() && (it.poll.is_none() || kind.on_signal != OnSignal::Drains);
        if is_stopping && self.pollers.iter().all(is_over) {
            let unbegun = self.pollers.iter().flat_map(|poller| &poller.buffer).filter(|_| kind.restores);
            calls.extend(unbegun.map(|&receipt| Call::Change(receipt, Some(0.0))));
            self.kill(queue);
        }
        calls
    }
}
