//! How long jobs take while something holds them up, which says whether a busy worker may go.
//!
//! Behind a bottleneck each new worker makes every job longer, and history shows that only minutes later. So the jobs
//! that may be running now are set against the completions.

use super::account::total;
use super::evidence::WINDOW;
use super::observed::Observed;
use crate::control::beliefs::{Pace, Trouble};
use crate::model::Basis;

/// In seconds, and infinite while none completes. `None` if nothing holds them up.
pub fn job_length(seen: &Observed, pace: Pace, working: f64, parked: f64) -> Option<f64> {
    let is_held_up = match pace.trouble {
        Some(Trouble::Saturated(_) | Trouble::Stalled) => true,
        Some(Trouble::Failing) => may_be_slow(seen),
        None if pace.is_doubtful() || pace.proven.basis == Basis::Wild => true,
        None => parked > 0.0 && seen.all_running > seen.slots() && may_be_slow(seen),
    };
    let running = working.max(seen.in_flight().min(seen.slots()));
    // Jobs that began together end together, so one good minute says little.
    let completions = seen.rates(|minute| minute.completed).reduce(f64::min).unwrap_or(0.0);
    let (usual, longest) = (pace.proven.seconds, seen.group.longest.unwrap_or(0.0));
    let stretch = (running / completions).max(pace.measured) / usual;
    (is_held_up && running > 0.0).then(|| stretch * usual.max(longest))
}

/// What is taken for failed or parked may as well be with slow workers, unless new messages pass through.
fn may_be_slow(seen: &Observed) -> bool {
    let lately = &seen.current()[..seen.current().len().min(WINDOW)];
    let (completed, received) = (total(lately, |it| it.completed), total(lately, |it| it.received));
    let passes_through = completed.min(received) > completed.max(received) / 2.0;
    !passes_through && seen.may_hold_all(lately)
}
