//! `control: retarget`: keeps a tracking policy's target in step with the measured duration.

use super::beliefs::QueueEstimate;
use super::learn::TargetCheck;
use crate::model::{Action, Basis, Code, Context, Promise, Reason, Retarget, Snapshot, brief};

/// Each write recreates the policy's alarms, so a smaller relative change is not worth one.
const MATERIAL: f64 = 0.05;

/// The schedule runs seconds early or late; a check that is almost due counts as due.
const JITTER: f64 = 5.0;

pub struct Outcome {
    pub action: Option<Action>,
    pub reasons: Vec<Reason>,
    pub last: Option<TargetCheck>,
}

pub fn check(settings: &Retarget, seen: &Snapshot, queue: &QueueEstimate, last: Option<TargetCheck>) -> Outcome {
    let promise = Promise { duration: queue.pace.proven.seconds, ..settings.promise };
    let out_of_time = (promise.time_to_wait() < promise.duration)
        .then(|| Code::OutOfTime.because(format!("With {promise}, no message may wait: the target stops at 1.")));
    let outcome =
        |action, reason, last| Outcome { action, reasons: out_of_time.into_iter().chain(reason).collect(), last };
    let Some(live) = seen.policy_target else { return outcome(None, None, last) };

    // A target other than the one left behind means a stack update or a failed write.
    let is_settled =
        |check: TargetCheck| seen.now - check.at < settings.every - JITTER && (check.target / live - 1.0).abs() < 1e-9;
    let wanted = settings.bound(promise.target());
    let kept = |why: &str| Some(Code::TargetKept.because(format!("The target stays {}: {why}.", brief(live))));
    let checked = |target| Some(TargetCheck { at: seen.now, target });
    if seen.has_failed_read() || seen.context != Context::Whole {
        outcome(None, kept("not all could be read"), last)
    } else if queue.pace.trouble.is_some() || queue.pace.is_doubtful() || queue.limit.is_some() {
        outcome(None, kept("the duration may be only a symptom"), last)
    } else if matches!(queue.pace.proven.basis, Basis::Guess | Basis::Remembered | Basis::Wild) {
        outcome(None, kept("there is no sound measurement"), last)
    } else if last.is_some_and(is_settled) {
        outcome(None, kept("the next check is not due"), last)
    } else if (wanted / live - 1.0).abs() < MATERIAL && settings.bound(live) == live {
        outcome(None, kept(&format!("{} is too small a change", brief(wanted))), checked(live))
    } else {
        let reason = Code::Retarget.because(format!("The target goes from {} to {}.", brief(live), brief(wanted)));
        outcome(Some(Action::Retarget(wanted)), Some(reason), checked(wanted))
    }
}
