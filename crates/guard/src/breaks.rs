//! A task that is always protected would hold up a deployment or a scale-in for good, so it lets ECS stop it.

use crate::{Command, Time};

/// A break lasts this share of the time between breaks.
pub const SHARE: f64 = 1.0 / 12.0;

/// The seconds between questions to ECS. An account has 20 a second.
const ASK_EVERY: f64 = 60.0;

#[derive(Default)]
pub struct Breaks {
    /// The worker is to finish what it holds, and then go unprotected for a while.
    pub is_due: bool,
    /// When ECS last had its chance, in a break or because the worker was idle.
    last_chance: Time,
    last_asked: Time,
    last_protected: Time,
}

impl Breaks {
    pub fn advance(&mut self, is_protected: bool, every: f64, now: Time, out: &mut Vec<Command>) {
        if now - self.last_protected > SHARE * every && !is_protected {
            (self.is_due, self.last_chance, self.last_asked) = (false, now, now);
        } else if is_protected {
            self.last_protected = now;
            // It is asked again while the jobs run out, since ECS may have stopped another task instead.
            if now - self.last_asked >= ASK_EVERY.min(every) {
                self.last_asked = now;
                out.push(Command::DescribeService { ranks: false });
            }
        }
    }

    /// While ECS cannot be asked, breaks are regular.
    pub fn note_answer(&mut self, has_task_to_stop: Option<bool>, every: f64, now: Time, out: &mut Vec<Command>) {
        if has_task_to_stop == Some(true) && !self.is_due {
            out.push(Command::Say("ECS may be waiting to stop this task, so it takes a break once it is idle.".into()));
        }
        self.is_due = has_task_to_stop.unwrap_or(self.is_due || now - self.last_chance >= every);
    }
}
