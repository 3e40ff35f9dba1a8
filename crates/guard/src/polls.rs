//! The worker's receives that are under way.
//!
//! What a poll brings goes to the worker that asked for it, since a hand-back spends one of the message's receives.
//! Closing only keeps new polls from SQS.

use std::collections::BTreeMap;

use crate::{PollId, Time};

/// While the guard is closed, even a short poll waits this many seconds, or the worker would spin.
pub const SHORTEST_WAIT: f64 = 1.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It came while the guard was closed, and will be answered with nothing.
    Parked,
    AtSqs,
    /// It is at SQS, and nobody waits for it. Broken off, it could still take a message.
    Abandoned,
    /// SQS has answered, and the worker gets that once its task is protected.
    AwaitsProtection,
    /// Or once it has had time to act on the stop signal.
    AwaitsReaction,
}

#[derive(Default)]
pub struct Polls {
    /// Each one's stage, and when that ends at the latest.
    open: BTreeMap<PollId, (Stage, Time)>,
    /// How many the worker keeps open when it has nothing to do: one for each thread that polls.
    pub pollers: usize,
    /// The seconds that the latest asked to wait.
    wait: f64,
}

impl Polls {
    /// Only a parked poll ends `until` then. SQS ends the others.
    pub fn begin(&mut self, id: PollId, stage: Stage, wait: f64, until: Time) {
        self.set(id, stage, until);
        (self.wait, self.pollers) = (wait, self.pollers.max(self.waiting()));
    }

    pub fn set(&mut self, id: PollId, stage: Stage, until: Time) {
        self.open.insert(id, (stage, until));
    }

    /// Returns whether the worker waits for its answer.
    pub fn end(&mut self, id: PollId) -> bool {
        self.open.remove(&id).is_some_and(|(stage, _)| stage == Stage::AtSqs)
    }

    pub fn count(&self, stage: Stage) -> usize {
        self.open.values().filter(|open| open.0 == stage).count()
    }

    /// Those in which the worker waits for work.
    pub fn waiting(&self) -> usize {
        self.count(Stage::Parked) + self.count(Stage::AtSqs)
    }

    /// Every thread that polls is doing so.
    pub fn is_asking(&self) -> bool {
        self.waiting() >= self.pollers.max(1)
    }

    /// A poll at SQS is seen out, but its worker gets nothing.
    pub fn abandon(&mut self, id: PollId) {
        if let Some((stage @ Stage::AtSqs, _)) = self.open.get_mut(&id) {
            *stage = Stage::Abandoned;
        }
    }

    /// When the polls that are open now will have ended, here and in the rest of the fleet. A message that came back
    /// sooner could go from one stopping host to the next, and spend a receive on each.
    pub fn all_over(&self, now: Time) -> Time {
        now + if self.wait > 0.0 { self.wait + SHORTEST_WAIT } else { 0.0 }
    }

    /// Ends and returns those at this stage that are due by then.
    pub fn due(&mut self, stage: Stage, by: Time) -> impl Iterator<Item = PollId> {
        self.open.extract_if(.., move |_, open| open.0 == stage && open.1 <= by).map(|(id, _)| id)
    }
}
