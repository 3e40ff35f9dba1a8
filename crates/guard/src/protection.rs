//! Keeps a task's or an instance's protection at what is wanted, with as few calls as will do.

use crate::{Command, Time, Trouble};

/// The seconds after which a protection is renewed. A task's lasts an hour or more.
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
    /// As AWS last confirmed.
    pub is_set: bool,
    /// A call since then may or may not have been carried out.
    is_unsure: bool,
    /// When it was last set.
    pub since: Time,
    /// What the last call asked for.
    asked: bool,
    pub is_calling: bool,
    /// In a row.
    failures: i32,
    last_answer: Time,
    last_needed: Time,
    linger: f64,
}

impl Protection {
    pub fn is_on(&self) -> bool {
        self.is_set && !self.is_unsure
    }

    pub fn may_be_on(&self) -> bool {
        self.is_set || self.is_unsure || self.is_calling
    }

    /// A call is under way that is worth waiting for.
    pub fn is_coming(&self) -> bool {
        self.is_calling && !self.is_on() && self.failures == 0
    }

    /// `may_linger` says that more work may come.
    pub fn pursue(&mut self, is_needed: bool, may_linger: bool, now: Time, out: &mut Vec<Command>) {
        if is_needed {
            self.last_needed = now;
        }
        let lingers = may_linger && self.is_on() && now - self.last_needed < self.linger;
        let (wanted, quiet) = (is_needed || lingers, now - self.last_answer);
        let needs_renewal = wanted && (quiet > RENEW_AFTER || self.failures > 0);
        let needs_call = self.is_set != wanted || self.is_unsure || needs_renewal;
        let is_retry = self.failures > 0 && self.asked == wanted;
        let is_too_soon = is_retry && quiet < LONGEST_PAUSE.min(2f64.powi(self.failures - 1));
        if needs_call && !is_too_soon && !self.is_calling {
            if wanted && !self.may_be_on() {
                self.linger = if quiet < MOST_LINGER { MOST_LINGER.min(2.0 * self.linger) } else { LEAST_LINGER };
            }
            (self.asked, self.is_calling) = (wanted, true);
            out.push(Command::Protect(wanted));
        }
    }

    pub fn note_answer(&mut self, answer: Result<(), Trouble>, now: Time, out: &mut Vec<Command>) {
        (self.is_calling, self.last_answer) = (false, now);
        self.failures += 1;
        let cause = match answer {
            Ok(()) => {
                if !self.is_on() {
                    self.since = now;
                }
                return (self.is_set, self.is_unsure, self.failures) = (self.asked, false, 0);
            }
            Err(Trouble::Refused(cause)) => cause,
            Err(Trouble::Failed(cause)) => {
                self.is_unsure |= self.is_set != self.asked;
                if self.failures < LASTING {
                    return;
                }
                cause
            }
        };
        out.push(Command::Warn(match (self.asked, self.is_on()) {
            (true, true) => format!("The protection was not renewed ({cause}), and may run out."),
            (true, false) => {
                format!("AWS gives no protection ({cause}). The worker goes on, NOT GUARDED from scale-in.")
            }
            (false, _) => format!("The protection was not released ({cause})."),
        }));
    }
}
