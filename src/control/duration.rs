//! How long one message takes: measured where possible, and weighed against the first guess.

use serde::Serialize;

use crate::config::{DurationFrom, Scaler, Seconds};
use crate::model::observation::{Minute, Observation, Timing};
use crate::model::reason::{Code, Reason};

/// With this many messages seen, the first guess no longer counts.
const CONVINCING: f64 = 20.0;

/// The window reaches back until it holds this many messages, which puts its error near a tenth.
const AMPLE: f64 = 100.0;

/// Samples of the number in flight are noisy, however many messages pass. In seconds.
const SHORTEST_WINDOW: f64 = 300.0;

/// A short window proves what it measures less this many standard errors.
const PROOF: f64 = 2.0;

/// A measurement this many times above or below the first guess is taken for a fault.
const WILD: f64 = 20.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Belief {
    pub seconds: f64,
    /// Completed messages behind the measurement.
    pub messages: f64,
    pub basis: Basis,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Pinned,
    Guess,
    Queue,
    Workers,
    /// Measured, but too far from the guess to be believed in full.
    Wild,
}

#[derive(Default)]
struct Evidence {
    duration: f64,
    completed: f64,
    /// Messages actually seen. Counts are sampled once a minute, and miss most short messages.
    seen: f64,
}

/// How far back history is read, in seconds. One call returns a day at most.
pub fn horizon(scaler: &Scaler) -> f64 {
    let slowest = scaler.longest.or(scaler.duration).map_or(0.0, |time| time.0);
    (10.0 * slowest).clamp(3600.0, 82_800.0)
}

pub fn believe(scaler: &Scaler, guess: f64, seen: &Observation, reasons: &mut Vec<Reason>) -> Belief {
    let (basis, evidence) = match scaler.duration_from {
        DurationFrom::Config => (Basis::Pinned, Evidence::default()),
        DurationFrom::Queue => (Basis::Queue, by_littles_law(seen.history)),
        DurationFrom::Metric(_) => (Basis::Workers, from_workers(seen.timings)),
    };
    let belief = if evidence.seen > 0.0 {
        let measured = evidence.duration;
        let plausible = measured.clamp(guess / WILD, guess * WILD);
        let trust = (evidence.seen / CONVINCING).min(1.0);
        Belief {
            seconds: trust * plausible + (1.0 - trust) * guess,
            messages: evidence.completed.round(),
            basis: if plausible == measured { basis } else { Basis::Wild },
        }
    } else {
        Belief { seconds: guess, messages: 0.0, basis: if basis == Basis::Pinned { basis } else { Basis::Guess } }
    };
    reasons.push(belief.reason());
    belief
}

/// Time in the system is the mean number in it over the rate of leaving it.
///
/// The window grows back from the newest minute until it is ample. A sudden slowdown would take
/// long to fill it, so a shorter window wins where it proves a longer duration.
fn by_littles_law(history: &[Minute]) -> Evidence {
    let known: Vec<_> = history.iter().rev().filter_map(|minute| minute.running.zip(minute.completed)).collect();
    let mut evidence = Evidence::default();
    let (mut sampled, mut surely_running, mut proven) = (0.0, 0.0, 0.0_f64);
    for (age, &(running, completed)) in known.iter().enumerate() {
        let running_before = known.get(age + 1).map(|&(running, _)| running);
        sampled += running;
        surely_running += running_before.map_or(0.0, |before| before.min(running));
        evidence.completed += completed;
        evidence.seen = evidence.completed.min(sampled);
        if evidence.seen == 0.0 {
            continue;
        }
        // While the number in flight grows, work is done that has not completed; on average it is half done.
        let half_done = (known[0].0 - running_before.unwrap_or(running)) / 2.0;
        let messages = (evidence.completed + half_done).max(evidence.completed / 2.0);
        evidence.duration = 60.0 * (sampled - half_done) / messages;
        if age > 0 {
            proven = proven.max(60.0 * surely_running / messages / (1.0 + PROOF / evidence.seen.sqrt()));
        }
        if evidence.seen >= AMPLE && (age + 1) as f64 * 60.0 >= SHORTEST_WINDOW.max(3.0 * evidence.duration) {
            break;
        }
    }
    Evidence { duration: evidence.duration.max(proven), ..evidence }
}

fn from_workers(timings: &[Timing]) -> Evidence {
    let (mut seconds, mut messages) = (0.0, 0.0);
    for timing in timings.iter().rev() {
        seconds += timing.total_seconds;
        messages += timing.messages;
        if messages >= AMPLE {
            break;
        }
    }
    Evidence { duration: seconds / messages, completed: messages, seen: messages }
}

impl Belief {
    fn reason(self) -> Reason {
        let (duration, messages) = (Seconds(self.seconds), self.messages);
        let grounds = match self.basis {
            Basis::Pinned => "as pinned in the configuration".to_owned(),
            Basis::Guess => "as configured: no completed messages are known".to_owned(),
            Basis::Queue => format!("learned from {messages} messages through the queue"),
            Basis::Workers => format!("from {messages} messages timed by the workers"),
            Basis::Wild => {
                return Code::WildDuration.because(format!(
                    "{messages} messages imply a duration over {WILD} times off `duration`, so it is limited to \
                     {duration}; correct `duration`, or pin it."
                ));
            }
        };
        Code::Duration.because(format!("One message takes {duration}, {grounds}."))
    }
}
