//! The minutes that can be learned from: those in which it is known how many slots were at work, and the work was sound.

use crate::control::memory::Sizes;
use crate::model::{Minute, Time};

/// The number in flight is sampled once a minute. If it moved by this many standard deviations, its mean is unknown.
const JUMP: f64 = 3.0;

/// A fleet is steady while its least size is this share of its greatest.
const STEADY: f64 = 0.8;

/// The fleet's slots, now and in the past.
pub struct Capacity<'a> {
    pub sizes: &'a Sizes,
    /// Of one worker.
    pub slots: f64,
    pub startup: f64,
    pub present: f64,
    /// Other lines use the same slots.
    pub is_shared: bool,
}

impl Capacity<'_> {
    /// The slots that were surely ready during a minute, and the most that can have held a message.
    pub fn during(&self, start: Time, duration: f64) -> Option<(f64, f64)> {
        let (least, _) = self.sizes.range(start - self.startup, start + 60.0)?;
        let (_, most) = self.sizes.range(start - 60.0 - duration, start + 60.0)?;
        Some((f64::from(least) * self.slots, f64::from(most) * self.slots))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Clean {
    pub start: Time,
    /// Slots at work, at the minute's start and at its end.
    pub before: f64,
    pub after: f64,
    pub completed: f64,
    pub is_backlogged: bool,
}

impl Clean {
    pub fn busy(self) -> f64 {
        (self.before + self.after) / 2.0
    }

    /// True if the two samples stand for the whole minute: every slot had work, or the jobs outlast it.
    pub fn is_sure(self) -> bool {
        self.is_backlogged || self.before.min(self.after) > self.completed
    }
}

/// Newest first.
pub fn clean(history: &[Minute], capacity: &Capacity, duration: f64, is_parked: bool) -> Vec<Clean> {
    let judge = |pair: &[Minute]| {
        let [earlier, minute] = [pair[0], pair[1]];
        let (mut before, mut after, completed) = (earlier.running?, minute.running?, minute.completed?);
        let came_back = minute.received.map_or(0.0, |received| received - completed - (after - before).max(0.0));
        if minute.start - earlier.start != 60.0 || came_back > 3.0 + minute.received.unwrap_or(0.0) / 4.0 {
            return None;
        }
        // A few waiting at both ends would not do: the queue may have run dry in between.
        let is_backlogged =
            earlier.waiting.is_some_and(|waiting| waiting > completed / 2.0) && minute.waiting > Some(0.0);
        let slots = capacity.during(minute.start, duration);
        if is_parked || slots.is_some_and(|(_, most)| before.max(after) > most) {
            // Not all that is in flight is being worked on. But while work waits, every slot is.
            let is_full = |&(least, most): &(f64, f64)| is_backlogged && !capacity.is_shared && least >= STEADY * most;
            let (least, _) = slots.filter(is_full)?;
            (before, after) = (before.min(least), after.min(least));
        }
        Some(Clean { start: minute.start, before, after, completed, is_backlogged })
    };
    let mut settled_at = Time::MIN;
    let settled = history.windows(2).filter(|pair| {
        let [before, after] = [pair[0], pair[1]].map(|minute| minute.running.unwrap_or(0.0));
        let has_jumped = (after - before).abs() > JUMP * ((before + after) / 2.0 + 1.0).sqrt();
        if has_jumped && after > before {
            // Completions take a job's length to follow.
            settled_at = pair[1].start + 2.0 * duration;
        }
        !has_jumped && pair[1].start >= settled_at
    });
    let mut clean: Vec<_> = settled.filter_map(judge).collect();
    clean.reverse();
    clean
}
