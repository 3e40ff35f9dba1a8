//! The worker's polls, and the guard's own changes to a message's visibility.

use super::stop::LAST_MOMENT;
use super::*;
use crate::polls::SHORTEST_WAIT;

/// SQS's longest wait, in seconds.
const LONGEST_POLL: f64 = 20.0;

/// A message waits for the task's protection for a tenth of its visibility timeout, and this many seconds at most.
const PROTECTION_WAIT: f64 = 5.0;

/// The seconds that a worker is given to act on the signal.
const REACTION: f64 = 1.0;

/// The seconds by which a visibility timeout is extended. If the job then fails, its retry is at most this late.
const EXTENSION: f64 = 15.0;

impl Machine {
    pub(super) fn begin_poll(&mut self, id: PollId, wait: f64) {
        let (is_open, wait) = (self.is_open(), wait.min(LONGEST_POLL));
        // A worker that is to be stopped must get back to its own loop.
        let parked_for = if self.stop.has_begun() { SHORTEST_WAIT } else { wait.max(SHORTEST_WAIT) };
        self.polls.begin(id, if is_open { Stage::AtSqs } else { Stage::Parked }, wait, self.now + parked_for);
        if self.polls.is_asking() {
            self.jobs.note_asking(self.now);
        }
        self.out.extend(is_open.then_some(Command::Proceed(id)));
    }

    pub(super) fn end_poll(&mut self, id: PollId, messages: Vec<Message>, visibility: f64) {
        let (now, is_awaited) = (self.now, self.polls.end(id) && self.ended.is_none());
        if messages.is_empty() {
            if self.jobs.oldest(now).is_none() {
                self.polls.pollers = self.polls.waiting() + 1;
            }
            return self.out.push(Command::Proceed(id));
        }
        let is_too_late = self.is_too_late_to_begin();
        if !is_awaited || (is_too_late && self.dies_of_signal) {
            self.out.push(Command::AnswerEmpty(id));
            return self.hand_back(
                messages,
                self.polls.all_over(now).min(now + visibility),
                "the worker takes no more",
            );
        }
        // Told first, the worker does with late messages what it would have done alone.
        if is_too_late && self.signal_once() {
            self.polls.set(id, Stage::AwaitsReaction, now + REACTION);
        } else {
            let wait = if self.settings.platform == Platform::Service { PROTECTION_WAIT } else { 0.0 };
            self.polls.set(id, Stage::AwaitsProtection, now + wait.min(visibility / 10.0));
        }
        self.jobs.take(messages, visibility, now);
    }

    pub(super) fn answer_polls(&mut self) {
        let now = self.now;
        let parked_by = if self.is_open() { NEVER } else { now };
        self.out.extend(self.polls.due(Stage::Parked, parked_by).map(Command::AnswerEmpty));
        self.out.extend(self.polls.due(Stage::AwaitsReaction, now).map(Command::Proceed));
        for id in self.polls.due(Stage::AwaitsProtection, if self.protection.is_coming() { now } else { NEVER }) {
            self.jobs.note_delivery(now);
            self.out.push(Command::Proceed(id));
        }
    }

    /// A job that runs on only thanks to the guard must not start a second time elsewhere.
    pub(super) fn extend_visibility(&mut self) {
        let (soon, until) = (self.now + LAST_MOMENT, self.stop.deadline.min(self.now + EXTENSION));
        if self.is_draining() && self.ended.is_none() && soon < until {
            let messages = self.jobs.extend(soon, until);
            self.hide(messages, until);
        }
    }

    pub(super) fn hand_back(&mut self, messages: Vec<Message>, then: Time, why: &str) {
        if !messages.is_empty() {
            self.say(format!("Handing back {} of the queue's messages: {why}.", messages.len()));
        }
        self.hide(messages, then);
    }

    fn hide(&mut self, messages: Vec<Message>, until: Time) {
        if !messages.is_empty() {
            self.calls += 1;
            self.out.push(Command::Hide(messages, (until - self.now).max(0.0).ceil()));
        }
    }
}
