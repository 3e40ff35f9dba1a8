//! `control: retarget`: keeps a tracking policy's target in step with the measured duration.

use super::beliefs::QueueEstimate;
use crate::model::{Action, Basis, Code, Context, Promise, Reason, Retarget, Snapshot, Time, brief};

/// Each write recreates the policy's alarms, so a smaller relative change is not worth one.
const MATERIAL: f64 = 0.05;

/// The schedule runs seconds early or late; a check that is almost due counts as due.
const JITTER: f64 = 5.0;

/// `last` is when the target was last checked, and what it should have been since.
pub fn check(
    settings: &Retarget,
    seen: &Snapshot,
    queue: &QueueEstimate,
    last: &mut Option<(Time, f64)>,
) -> (Option<Action>, Vec<Reason>) {
    let promise = Promise { duration: queue.pace.proven.seconds, ..settings.promise };
    let out_of_time = (promise.time_to_wait() < promise.duration)
        .then(|| Code::OutOfTime.because(format!("With {promise}, no message may wait: the target stops at 1.")));
    let mut reasons = Vec::from_iter(out_of_time);
    let Some(live) = seen.policy_target else { return (None, reasons) };

    // A target other than the one left behind means a stack update or a failed write.
    let is_settled =
        |(at, target): (Time, f64)| seen.now - at < settings.every - JITTER && (target / live - 1.0).abs() < 1e-9;
    let wanted = settings.bound(promise.target());
    let why_not = if seen.is_blind() || seen.context == Context::Deferred {
        "not all could be read"
    } else if queue.trouble.is_some() || queue.pace.is_doubtful() || queue.limit.is_some() {
        "the duration may be only a symptom"
    } else if matches!(queue.pace.proven.basis, Basis::Guess | Basis::Remembered | Basis::Wild) {
        "there is no sound measurement"
    } else if last.is_some_and(is_settled) {
        "the next check is not due"
    } else if (wanted / live - 1.0).abs() < MATERIAL && settings.bound(live) == live {
        *last = Some((seen.now, live));
        "it would change too little"
    } else {
        *last = Some((seen.now, wanted));
        reasons.push(Code::Retarget.because(format!("The target goes from {} to {}.", brief(live), brief(wanted))));
        return (Some(Action::Retarget(wanted)), reasons);
    };
    reasons.push(Code::TargetKept.because(format!("The target stays {}: {why_not}.", brief(live))));
    (None, reasons)
}
