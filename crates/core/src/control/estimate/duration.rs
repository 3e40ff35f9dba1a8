//! How long one message takes: measured where possible, and weighed against what was believed before.

use super::evidence::{self, Capacity, Clean};
use crate::control::memory::Sizes;
use crate::model::{Basis, Belief, Code, DurationFrom, Minute, QueueGroup, Reason, Seconds, Timing};

/// With this many messages seen, a longer duration is believed in full.
const CONVINCING: f64 = 20.0;

/// This many put the error near a tenth. The window reaches back for them, and a shorter duration waits for them.
const AMPLE: f64 = 100.0;

/// Counts are sampled once a minute, so the window is never shorter, however many messages pass. In seconds.
const SHORTEST_WINDOW: f64 = 300.0;

/// A short window proves what it measures less this many standard errors.
const PROOF: f64 = 2.0;

/// A measurement this many times above or below the first guess is taken for a fault.
const WILD: f64 = 20.0;

/// Evidence other than the minutes.
#[derive(Default)]
pub struct Timed<'a> {
    /// Oldest first.
    pub by_workers: &'a [Timing],
    pub by_queue: Vec<Timing>,
    /// Completions may include other queues', which makes ours look faster than they are.
    pub is_shared: bool,
}

#[derive(Default)]
struct Evidence {
    duration: f64,
    completed: f64,
    /// Messages actually seen. Counts are sampled once a minute, and miss most short messages.
    seen: f64,
}

/// The belief, and whether it rests on this evidence alone.
pub fn believe(line: &QueueGroup, learned: Option<f64>, timed: &Timed, clean: &[Clean]) -> (Belief, bool) {
    let unmeasured = |seconds, basis| (Belief { seconds, messages: 0.0, basis }, false);
    let (basis, evidence) = match line.duration_from {
        DurationFrom::Config => return unmeasured(line.guess, Basis::Pinned),
        DurationFrom::Metric(_) => (Basis::Workers, from_timings(timed.by_workers.iter().rev())),
        DurationFrom::Queue => match (by_littles_law(clean), from_timings(timed.by_queue.iter())) {
            (counted, timed) if counted.seen >= timed.seen.min(CONVINCING) => (Basis::Queue, counted),
            (_, timed) => (Basis::Queue, timed),
        },
    };
    let prior = learned.unwrap_or(line.guess);
    if evidence.seen == 0.0 {
        return unmeasured(prior, learned.map_or(Basis::Guess, |_| Basis::Remembered));
    }
    let measured = evidence.duration.max(if timed.is_shared { line.guess } else { 0.0 });
    let plausible = measured.clamp(line.guess / WILD, line.guess * WILD);
    // Too long a duration costs money; too short a one breaks the promise.
    let caution = if plausible < prior && basis == Basis::Queue { evidence.completed / AMPLE } else { 1.0 };
    let trust = (evidence.seen / CONVINCING).min(caution).min(1.0);
    let basis = if plausible == measured { basis } else { Basis::Wild };
    let belief =
        Belief { seconds: trust * plausible + (1.0 - trust) * prior, messages: evidence.completed.round(), basis };
    (belief, trust == 1.0 && basis != Basis::Wild)
}

pub fn measured(clean: &[Clean]) -> Option<f64> {
    Some(by_littles_law(clean)).filter(|evidence| evidence.seen >= CONVINCING).map(|evidence| evidence.duration)
}

/// What would have been believed at the end of `history`, with nothing else to go by.
pub fn replayed(line: &QueueGroup, history: &[Minute]) -> Belief {
    let capacity = Capacity { sizes: &Sizes::default(), slots: 1.0, startup: 0.0, present: 0.0, is_shared: false };
    believe(line, None, &Timed::default(), &evidence::clean(history, &capacity, line.guess, false)).0
}

/// Time in the system is the mean number in it over the rate of leaving it.
///
/// The window grows back from the newest minute until it is ample. A sudden slowdown would take
/// long to fill it, so a shorter window wins where it proves a longer duration.
fn by_littles_law(clean: &[Clean]) -> Evidence {
    let mut evidence = Evidence::default();
    let (mut sampled, mut surely_busy, mut growth, mut proven) = (0.0, 0.0, 0.0, 0.0_f64);
    for (age, minute) in clean.iter().enumerate() {
        sampled += minute.busy();
        surely_busy += minute.before.min(minute.after);
        growth += minute.after - minute.before;
        evidence.completed += minute.completed;
        evidence.seen = evidence.completed.min(sampled);
        if evidence.seen == 0.0 {
            continue;
        }
        // While the number in flight grows, work is done that has not completed; on average it is half done.
        let messages = (evidence.completed + growth / 2.0).max(evidence.completed / 2.0);
        evidence.duration = 60.0 * sampled / messages;
        if age > 0 {
            proven = proven.max(60.0 * surely_busy / messages / (1.0 + PROOF / evidence.seen.sqrt()));
        }
        if evidence.seen >= AMPLE && (age + 1) as f64 * 60.0 >= SHORTEST_WINDOW.max(3.0 * evidence.duration) {
            break;
        }
    }
    Evidence { duration: evidence.duration.max(proven), ..evidence }
}

fn from_timings<'a>(newest_first: impl Iterator<Item = &'a Timing>) -> Evidence {
    let (mut seconds, mut messages) = (0.0, 0.0);
    for timing in newest_first {
        seconds += timing.total_seconds;
        messages += timing.messages;
        if messages >= AMPLE {
            break;
        }
    }
    Evidence { duration: seconds / messages, completed: messages, seen: messages }
}

pub fn explain(belief: Belief) -> Reason {
    let (duration, messages) = (Seconds(belief.seconds), belief.messages);
    let grounds = match belief.basis {
        Basis::Pinned => "as pinned in the configuration".to_owned(),
        Basis::Guess => "as configured: no completed messages are known".to_owned(),
        Basis::Remembered => "as learned earlier".to_owned(),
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
