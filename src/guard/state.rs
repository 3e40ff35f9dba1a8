//! What every part of the guard shares. It all runs on one thread.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use tokio::sync::watch;

use super::held::Held;
use super::log::say;
use super::metrics::Tally;
use super::suspicion::Suspicion;
use super::upstream::Upstream;
use crate::io::clock;
use crate::model::Time;

/// How often the parts that watch the worker look at it.
pub const GLANCE: Duration = Duration::from_millis(100);

/// Protection is kept through this many idle seconds, so that a stream of messages costs few calls.
pub const LINGER: f64 = 2.0;

/// Why the worker gets no messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closure {
    /// It is being stopped, for good.
    Leaving,
    WarmPool,
    Unprotected,
    /// So that ECS gets a chance to stop it. What a poll that is under way brings is still worked.
    Break,
}

pub struct State {
    pub upstream: Upstream,
    pub held: RefCell<Held>,
    /// Receipts that were handed back while the worker had them.
    pub disowned: RefCell<HashSet<String>>,
    pub closures: watch::Sender<BTreeSet<Closure>>,
    /// Receives that SQS has yet to answer. One that is broken off could still take a message.
    pub polls: Cell<usize>,
    /// The worker's other calls that SQS has yet to answer.
    pub calls: Cell<usize>,
    /// When the host or the container will be killed, if that is known.
    pub deadline: Cell<Option<Time>>,
    /// Where metrics are published.
    pub tally: Option<RefCell<Tally>>,
    pub suspicion: Suspicion,
}

impl State {
    pub fn new(upstream: Upstream, tally: Option<Tally>) -> Self {
        let (held, disowned, closures, polls, calls, deadline, suspicion) = Default::default();
        Self { upstream, held, disowned, closures, polls, calls, deadline, tally: tally.map(RefCell::new), suspicion }
    }

    /// Returns whether that is a change.
    pub fn set(&self, closure: Closure, is_closed: bool) -> bool {
        self.closures.send_if_modified(|all| if is_closed { all.insert(closure) } else { all.remove(&closure) })
    }

    pub fn is(&self, closure: Closure) -> bool {
        self.closures.borrow().contains(&closure)
    }

    pub fn leave(&self, why: &str, deadline: Option<Time>) {
        self.deadline.set(self.deadline.get().into_iter().chain(deadline).reduce(f64::min));
        if self.set(Closure::Leaving, true) {
            say(format!(
                "{why}, so no more messages are taken. The worker holds {}.",
                self.held.borrow_mut().count(clock::now())
            ));
        }
    }

    /// In seconds.
    pub fn idle_for(&self) -> Option<f64> {
        self.held.borrow_mut().idle_for(clock::now())
    }

    /// A job may go on for a moment after its message is deleted, to send its result. Asking for more ends it.
    pub fn has_finished(&self) -> bool {
        let has_moved_on = |idle| idle >= LINGER || self.held.borrow().has_asked_for_more();
        self.calls.get() == 0 && self.idle_for().is_some_and(has_moved_on)
    }

    /// Nothing is held, and nothing can come.
    pub fn is_at_rest(&self) -> bool {
        self.has_finished() && self.polls.get() == 0
    }
}
