//! The times of a stop, whether a signal, Spot or the group began it.

use crate::Time;

/// The seconds from a stop signal to the kill, where they are not given: ECS's default, and less than systemd's.
pub const USUAL_TIMEOUT: f64 = 30.0;

/// The signal is held back from a worker that handles it for this share of the time at most. The rest is the worker's.
pub const HELD_SHARE: f64 = 0.5;

/// A job that would begin after the stop signal is allowed this many times the longest of late.
const MARGIN: f64 = 3.0;

/// A job of unknown length may still begin this many seconds after the signal, which is no more exact than that.
const LEEWAY: f64 = 2.0;

/// A time that is not known is infinite.
#[derive(Clone)]
pub struct Stop {
    pub began: Time,
    /// When everything is killed.
    pub deadline: Time,
    /// When that is expected after a stop signal, whether or not `--stop-timeout` says so.
    pub signals_deadline: Time,
    /// When a worker that handles the signal gets it at the latest.
    pub signal_by: Time,
    pub signalled: Time,
    /// What will not finish has been set to come back at the deadline.
    pub is_handed_back: bool,
}

impl Stop {
    pub fn new(began: Time) -> Self {
        let [deadline, signals_deadline, signal_by, signalled] = [Time::INFINITY; 4];
        Self { began, deadline, signals_deadline, signal_by, signalled, is_handed_back: false }
    }

    /// The worker has been told, or its time is limited. Otherwise a hook may give it as long as it needs.
    pub fn is_final(&self) -> bool {
        self.signalled.is_finite() || self.signal_by.is_finite()
    }

    /// The signal goes out early enough to leave the worker as long as any stop would, or else half of the notice.
    pub fn note_spot_notice(&mut self, end: Time, timeout: Option<f64>, now: Time) {
        let kept = timeout.unwrap_or(USUAL_TIMEOUT).min((1.0 - HELD_SHARE) * (end - now));
        (self.signal_by, self.deadline) = (self.signal_by.min(end - kept), self.deadline.min(end));
    }

    pub fn note_signal(&mut self, timeout: Option<f64>, is_urgent: bool, now: Time) {
        let time = timeout.unwrap_or(USUAL_TIMEOUT);
        self.signals_deadline = now + time;
        self.signal_by = self.signal_by.min(now + if is_urgent { 0.0 } else { HELD_SHARE * time });
        self.deadline = self.deadline.min(now + timeout.unwrap_or(Time::INFINITY));
    }

    /// Alone, the worker would have begun no job after the signal. It may now, but only one that should end in time.
    /// One that would die of the signal gains nothing by it, so it needs no margin.
    pub fn is_too_late_to_begin(&self, longest: Option<f64>, dies_of_signal: bool, now: Time) -> bool {
        match longest {
            Some(longest) => now + longest * if dies_of_signal { 1.0 } else { MARGIN } > self.signals_deadline,
            None => !dies_of_signal && now > self.began + LEEWAY && self.signals_deadline.is_finite(),
        }
    }
}
