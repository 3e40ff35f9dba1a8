//! What history shows of work that does not get done.

use super::account::{Entry, total};
use super::history::LASTING;
use crate::model::{Minute, QueueGroup, Scaler};

/// Failures are looked for in the last so many minutes, and fewer than so many say nothing.
const FAILURE_MINUTES: usize = 15;
const FEW_FAILURES: f64 = 10.0;

/// The seconds for which work has waited with no sign of any being done.
pub fn unmoved_for(history: &[Minute], waiting: f64) -> f64 {
    let is_unmoved = |minute: &&Minute| {
        let has_not_fallen = |then: f64| 0.0 < then && then <= waiting;
        minute.completed.unwrap_or(0.0) == 0.0 && minute.waiting.is_some_and(has_not_fallen)
    };
    60.0 * history.iter().rev().take_while(is_unmoved).count() as f64
}

/// For a slow job's length, and in several minutes, messages were taken and hardly any was completed.
pub fn are_jobs_failing(
    scaler: &Scaler,
    group: &QueueGroup,
    entries: &[Entry],
    were_failing: bool,
    slow_job: f64,
) -> bool {
    // Elsewhere a message that stays in flight has not failed: a worker may hold it until it is due.
    let parks_failures = group.places.iter().any(|&index| scaler.queues[index].source.offers().parks_failures);
    let failed = if parks_failures { Entry::dropped } else { Entry::came_back };
    let barren = entries.iter().rev().take_while(|entry| entry.completed == 0.0 || entry.is_failing()).count();
    let recent = &entries[entries.len() - barren.min(FAILURE_MINUTES)..];
    let is_lasting = recent.iter().filter(|entry| failed(entry) >= 1.0).count() >= LASTING;
    // After a cold start, a broker takes some minutes to show them again.
    let goes_on = were_failing && barren == entries.len() && barren <= LASTING;
    // Once the rest is done, only poison is left to go round. That says nothing of the workers.
    let new_work = total(recent, |it| it.arrived) + recent.first().map_or(0.0, |it| it.waiting[0]);
    let is_widespread = total(recent, failed) >= FEW_FAILURES && (were_failing || new_work >= FEW_FAILURES);
    goes_on || (is_lasting && is_widespread && 60.0 * barren as f64 >= slow_job)
}
