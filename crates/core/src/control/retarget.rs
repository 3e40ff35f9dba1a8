//! `control: retarget`: keeps a tracking policy's target in step with the measured duration.

use super::estimate::Outlook;
use super::memory::{Memory, TargetCheck};
use crate::model::{Action, Basis, Code, Context, Plan, Promise, Retarget, Snapshot, brief};

/// Each write recreates the policy's alarms, so a smaller relative change is not worth one.
const MATERIAL: f64 = 0.05;

/// The schedule runs seconds early or late; a check that is almost due counts as due.
const JITTER: f64 = 5.0;

pub(super) fn check(settings: &Retarget, seen: &Snapshot, outlook: &Outlook, memory: &mut Memory, plan: &mut Plan) {
    let (belief, reasons) = (outlook.duration, &mut plan.reasons);
    let promise = Promise { duration: belief.seconds, ..settings.promise };
    if promise.time_to_wait() < belief.seconds {
        reasons.push(Code::OutOfTime.because(format!("With {promise}, no message may wait: the target stops at 1.")));
    }

    let Some(live) = seen.policy_target else { return };
    // A target other than the one left behind means a stack update or a failed write.
    let settled =
        |check: TargetCheck| seen.now - check.at < settings.every - JITTER && (check.target / live - 1.0).abs() < 1e-9;
    let wanted = settings.bound(promise.target());
    let kept = |why: &str| Code::TargetKept.because(format!("The target stays {}: {why}.", brief(live)));
    if seen.has_failed_read() || seen.context != Context::Whole {
        reasons.push(kept("not all could be read"));
    } else if matches!(belief.basis, Basis::Guess | Basis::Remembered | Basis::Wild) {
        reasons.push(kept("there is no sound measurement"));
    } else if outlook.restraint.is_some() {
        reasons.push(kept("the duration may be only a symptom"));
    } else if memory.target_check.is_some_and(settled) {
        reasons.push(kept("the next check is not due"));
    } else if (wanted / live - 1.0).abs() < MATERIAL && settings.bound(live) == live {
        reasons.push(kept(&format!("{} is too small a change", brief(wanted))));
        memory.target_check = Some(TargetCheck { at: seen.now, target: live });
    } else {
        reasons.push(Code::Retarget.because(format!("The target goes from {} to {}.", brief(live), brief(wanted))));
        memory.target_check = Some(TargetCheck { at: seen.now, target: wanted });
        plan.action = Some(Action::Retarget(wanted));
    }
}
