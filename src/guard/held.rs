//! The messages that the worker holds: received, and not yet deleted, handed back or timed out.

use std::collections::{HashMap, VecDeque};

use crate::model::Time;

/// The lengths of this many finished jobs are kept.
const KEPT: usize = 20;

/// Fewer finished jobs than this say nothing of how soon the next can end.
const FEWEST: usize = 5;

#[derive(Debug, Clone, Copy)]
pub struct Message {
    /// Among the guarded queues.
    pub queue: usize,
    pub sent: Option<Time>,
    pub taken: Time,
    pub visible_again: Time,
}

#[derive(Default)]
pub struct Held {
    /// By receipt.
    messages: HashMap<String, Message>,
    /// In seconds, the newest last.
    lengths: VecDeque<f64>,
    last_busy: Time,
    pub last_taken: Time,
    /// When the worker last asked for messages.
    pub last_asked: Time,
}

impl Held {
    pub fn take(&mut self, receipt: String, message: Message) {
        (self.last_busy, self.last_taken) = (message.taken, message.taken);
        self.messages.insert(receipt, message);
    }

    pub fn finish(&mut self, receipt: &str, now: Time) -> Option<Message> {
        let message = self.messages.remove(receipt)?;
        self.last_busy = now;
        self.lengths.push_back(now - message.taken);
        self.lengths.drain(..self.lengths.len().saturating_sub(KEPT));
        Some(message)
    }

    /// The worker keeps it until then; or has handed it back, if that is now.
    pub fn hide_until(&mut self, receipt: &str, until: Time) {
        self.messages.get_mut(receipt).into_iter().for_each(|message| message.visible_again = until);
    }

    /// It does not time out before then.
    pub fn keep_until(&mut self, receipt: &str, until: Time) {
        self.messages.get_mut(receipt).into_iter().for_each(|it| it.visible_again = it.visible_again.max(until));
    }

    /// Since it last held one.
    pub fn has_asked_for_more(&self) -> bool {
        self.last_asked > self.last_busy
    }

    /// Returns how many are left. A failed job looks like a running one until its timeout.
    pub fn count(&mut self, now: Time) -> usize {
        if !self.messages.is_empty() {
            self.last_busy = now;
        }
        self.messages.retain(|_, message| message.visible_again > now);
        self.messages.len()
    }

    /// In seconds.
    pub fn idle_for(&mut self, now: Time) -> Option<f64> {
        (self.count(now) == 0).then_some(now - self.last_busy)
    }

    /// Of the jobs that run or have lately finished, in seconds. Unknown until one has finished.
    pub fn longest(&self, now: Time) -> Option<f64> {
        let running = self.messages.values().map(|message| now - message.taken);
        self.lengths.iter().copied().reduce(f64::max).map(|finished| running.fold(finished, f64::max))
    }

    /// Gives up those that could not end by `deadline`, even if they were as quick as the quickest of late.
    pub fn give_up_before(&mut self, deadline: Time) -> Vec<(String, Message)> {
        let quickest = self.lengths.iter().copied().reduce(f64::min).filter(|_| self.lengths.len() >= FEWEST);
        self.give_up(|_, message| quickest.is_some_and(|quickest| message.taken + quickest > deadline))
    }

    pub fn give_up(&mut self, which: impl Fn(&str, &Message) -> bool) -> Vec<(String, Message)> {
        self.messages.extract_if(|receipt, message| which(receipt, message)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(at: Time) -> Message {
        Message { queue: 0, sent: None, taken: at, visible_again: at + 900.0 }
    }

    #[test]
    fn a_message_is_held_until_it_is_deleted_handed_back_or_timed_out() {
        let mut held = Held::default();
        for receipt in ["done", "back", "kept", "failed"] {
            held.take(receipt.into(), taken(0.0));
        }
        held.finish("done", 10.0);
        held.hide_until("back", 10.0);
        held.hide_until("kept", 2000.0);
        assert_eq!([10.0, 899.0, 900.0, 2000.0].map(|now| held.count(now)), [2, 2, 1, 0]);
        assert_eq!(held.idle_for(2003.0), Some(3.0));
    }

    #[test]
    fn only_what_surely_cannot_end_in_time_is_given_up_early() {
        let mut held = Held::default();
        held.take("old".into(), taken(0.0));
        held.take("new".into(), taken(290.0));
        for length in [300.0, 310.0, 320.0, 330.0, 340.0] {
            assert!(held.give_up_before(400.0).is_empty());
            held.take("job".into(), taken(0.0));
            held.finish("job", length);
        }
        assert_eq!(held.give_up_before(400.0).iter().map(|(receipt, _)| &receipt[..]).collect::<Vec<_>>(), ["new"]);
    }
}
