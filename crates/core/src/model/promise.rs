//! What a promise leaves for a tracking policy to work with.

use std::fmt;

use super::time::Seconds;

/// The times from which a target is derived, in seconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Promise {
    pub latency: f64,
    pub duration: f64,
    pub startup: Option<f64>,
    /// How often the policy's alarms are evaluated.
    pub period: f64,
}

/// From the backlog rising until a policy orders workers: three periods, and time for delivery and evaluation.
pub fn policy_reaction(period: f64) -> f64 {
    3.0 * period + 30.0
}

impl Promise {
    /// How long a message may sit in the queue.
    pub fn time_to_wait(self) -> f64 {
        self.latency - self.startup.map_or(0.0, |startup| startup + self.duration + policy_reaction(self.period))
    }

    /// Never below 1, which would order more workers than there are messages.
    pub fn target(self) -> f64 {
        (self.time_to_wait() / self.duration).max(1.0)
    }
}

impl fmt::Display for Promise {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "a latency of {}", Seconds(self.latency))?;
        let Some(startup) = self.startup else { return Ok(()) };
        let [startup, duration, reaction] = [startup, self.duration, policy_reaction(self.period)].map(Seconds);
        write!(out, " less {startup} of start-up, {duration} for one message and {reaction} for the policy to react")
    }
}
