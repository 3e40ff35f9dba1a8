//! Signs that the guard does not see the worker's jobs, and so only seems to keep them safe.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use tokio::time::sleep;

use super::log::warn;
use super::wire::Received;
use crate::io::clock;
use crate::model::{HOUR, Time};

/// The seconds before the first complaint about a worker that asks for nothing. Each further one waits twice as long.
const FIRST_SILENCE: f64 = 20.0;

/// A message that an idle worker deletes within this many seconds has hardly been worked on.
const AT_ONCE: f64 = 0.5;

/// The seconds before a warning is given again.
const REPEAT: f64 = 600.0;

#[derive(Default)]
pub struct Suspicion {
    has_received: Cell<bool>,
    /// The first message that an idle Celery worker was given, which it starts on at once; and when it got it.
    probe: RefCell<Option<(String, Time)>>,
    deletes_late: Cell<bool>,
    /// What was warned of, and in which span of time.
    warned: RefCell<HashSet<(&'static str, u64)>>,
}

impl Suspicion {
    pub fn once(&self, subject: &'static str, warn: impl FnOnce()) {
        let (span, mut warned) = ((clock::now() / REPEAT) as u64, self.warned.borrow_mut());
        warned.retain(|&(_, then)| then == span);
        warned.insert((subject, span)).then(warn);
    }

    pub fn note_receive(&self) {
        self.has_received.set(true);
    }

    pub fn note_delivery(&self, messages: &[Received], was_idle: bool) {
        if let Some(first) = messages.first().filter(|first| first.is_celerys && was_idle) {
            self.probe.replace(Some((first.receipt.clone(), clock::now())));
        }
    }

    /// `asked` is when the worker asked for it, so that a slow reply does not pass for work.
    pub fn note_deletion(&self, receipt: &str, was_held: bool, asked: Time) {
        if !was_held {
            let text = "A job outlasted its message's visibility timeout, so it was unguarded and may run twice. Raise the \
                        timeout, or have the worker extend it.";
            return self.once("timeout", || warn(text));
        }
        let Some((_, given)) = self.probe.borrow_mut().take_if(|(probe, _)| probe == receipt) else { return };
        self.deletes_late.update(|known| known || asked - given > AT_ONCE);
        let text = "Celery deleted a message as soon as it got it. Unless its tasks are that quick, it deletes before it \
                    runs them, looks idle while it works, and is NOT GUARDED. Set task_acks_late = True.";
        if !self.deletes_late.get() {
            self.once("celery", || warn(text));
        }
    }

    /// `url` is one of the guard's own.
    pub async fn await_first_receive(&self, url: &str) {
        let (mut waited, mut pause) = (0.0, FIRST_SILENCE);
        loop {
            sleep(clock::span(pause)).await;
            if self.has_received.get() {
                return;
            }
            (waited, pause) = (waited + pause, (2.0 * pause).min(HOUR));
            warn(format!(
                "The worker has not asked the guard for a message in {waited} s. Unless it is still starting, it calls SQS \
                 directly and is NOT GUARDED. Give it the queue URL {url}, or set its SQS client's endpoint to that host."
            ));
        }
    }
}
