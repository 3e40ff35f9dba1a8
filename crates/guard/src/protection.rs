//! Keeps a task's or an instance's protection at what is wanted, with as few calls as will do.

use crate::{Command, Time, Unchanged};

/// The seconds after which a task's protection is renewed. It would last an hour.
const RENEW_AFTER: f64 = 300.0;

/// Protection is kept through this many idle seconds. That doubles, up to the most, when it is soon needed again.
const LEAST_LINGER: f64 = 2.0;
const MOST_LINGER: f64 = 32.0;

/// A failed call is made again after a second. That doubles, up to this many.
const LONGEST_PAUSE: f64 = 30.0;

/// Throttling is worth a warning once this many calls in a row have failed.
const LASTING: i32 = 3;

#[derive(Default)]
pub struct Protection {
    /// Absent after a call that may or may not have been carried out.
    pub state: Option<bool>,
    /// When it was last changed.
    pub since: Time,
    expires: bool,
    /// What the last call asked for.
    asked: bool,
    pub is_calling: bool,
    /// In a row.
    pub failures: i32,
    last_answer: Time,
    last_needed: Time,
    linger: f64,
}

impl Protection {
    pub fn new(is_protected: bool, expires: bool) -> Self {
        Self { state: Some(is_protected), expires, linger: LEAST_LINGER, ..Self::default() }
    }

    pub fn is_on(&self) -> bool {
        self.state == Some(true)
    }

    /// `may_linger` says that more work may come.
    pub fn pursue(&mut self, is_needed: bool, may_linger: bool, now: Time, out: &mut Vec<Command>) {
        if is_needed {
            self.last_needed = now;
        }
        let wanted = is_needed || (may_linger && self.is_on() && now - self.last_needed < self.linger);
        let quiet = now - self.last_answer;
        let is_right = self.state == Some(wanted) && !(wanted && self.expires && quiet > RENEW_AFTER);
        let pause = LONGEST_PAUSE.min(2f64.powi(self.failures - 1));
        if is_right || self.is_calling || (self.failures > 0 && self.asked == wanted && quiet < pause) {
            return;
        }
        if wanted && self.state == Some(false) {
            self.linger = if quiet < MOST_LINGER { MOST_LINGER.min(2.0 * self.linger) } else { LEAST_LINGER };
        }
        (self.asked, self.is_calling) = (wanted, true);
        out.push(Command::Protect(wanted));
    }

    pub fn note_answer(&mut self, answer: Result<(), Unchanged>, now: Time, out: &mut Vec<Command>) {
        (self.is_calling, self.last_answer) = (false, now);
        self.failures = if answer.is_ok() { 0 } else { self.failures + 1 };
        let cause = match answer {
            Ok(()) if self.state == Some(self.asked) => return,
            Ok(()) => return (self.state, self.since) = (Some(self.asked), now),
            Err(Unchanged::Refused(cause)) => cause,
            Err(Unchanged::Failed(cause)) => {
                self.state = None;
                if self.asked && self.failures < LASTING {
                    return;
                }
                cause
            }
        };
        out.push(Command::Warn(match self.asked {
            true => {
                format!("AWS gives no protection ({cause}). The worker goes on unprotected, NOT GUARDED from scale-in.")
            }
            false => format!("The protection was not released ({cause})."),
        }));
    }
}
