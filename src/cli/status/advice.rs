//! What the person on call can do next.

use super::tick::Tick;
use crate::model::Code;

pub const STOPPED: &str = "Check that the function is deployed with this scaler, that its schedule is enabled, and \
                           that its reserved concurrency is not 0. Until it ticks, size the fleet by hand.";
pub const UNSEEN: &str = "Use credentials that can read the function's log or its metrics.";
pub const UNSAFE_REMOVALS: &str = "Check for jobs that were cut short. `doctor` names the way to keep them safe.";
const FAILED: &str = "Mend the call that failed. Until then the fleet may keep its size.";
const UNEXPLAINED: &str = "It is unhealthy, and only the function's log says why.";

pub fn after(tick: &Tick) -> Vec<&'static str> {
    let mut steps = Vec::from_iter(tick.has_failed.then_some(FAILED));
    steps.extend((tick.is_unhealthy && !tick.is_logged).then_some(UNEXPLAINED));
    // Any other trouble is the likelier cause of lateness.
    let is_explained = tick.troubles().any(|code| code != Code::Late);
    for step in tick.known_codes().filter(|&code| code != Code::Late || !is_explained).filter_map(step_for) {
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    steps
}

fn step_for(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::Late => "If the fleet is growing, wait for its workers to start. If not, look for one stuck job.",
        Code::Failing => "Read the workers' logs, and roll back or mend what they call. Growth resumes by itself.",
        Code::Saturated => {
            "Look at the database or API that jobs wait for. Once it is mended, `hold --min` hurries growth."
        }
        Code::Crashing => "Read the stopped tasks' reasons and logs.",
        Code::Stalled => "Look at the workers, and replace dead ones.",
        Code::Untaken => "Look for a FIFO group with a long line, a lock or a pause.",
        Code::KillingJobs => "Protect the jobs, or set `scale_in` to `drain` or `when-idle`.",
        Code::Stuck | Code::CannotShrink => "Let the spare workers go. The last line under Why says how.",
        Code::UnsafeRemoval => return None,
        Code::Capped => "Raise the maximum. `hold --min` overrides `max` at once, but not a group's own maximum.",
        Code::OverBudget | Code::BudgetLow => "Raise `budget`, or override it for a while with `hold --min`.",
        Code::NotDelivered | Code::Refused => "Look at the fleet's launch failures, and at the account's quotas.",
        Code::Hold => "Let the hold end, or end it now with `hold --release`, given the same --config and --scaler.",
        Code::HoldsUnread => "Let the function read Parameter Store. Until then it would not obey a new hold.",
        Code::Abandoned | Code::Stranded => "Requeue the jobs that no live worker holds, if they stay.",
        Code::UnknownQueue => "Check the spelling of `queue`.",
        Code::Unmatched => "Run `doctor`, which shows how workers are matched to hosts.",
        Code::Paused => "Resume the paused queue, if its jobs should run.",
        code if code.is_warning() && !matches!(code, Code::Fallback | Code::DrainUndone) => {
            "By day, run `doctor`: a setting or a permission could be better."
        }
        _ => return None,
    })
}
