//! Whether the fleet's own shrinking loses jobs: they come back soon after a cut, and not at other times.

use super::account::{Entry, total};
use super::history::LAG;
use crate::control::beliefs::Losses;
use crate::model::{SHORT_JOB, Time};

/// `retry_after` is how long a lost job stays in flight, in seconds.
pub fn judge(entries: &[Entry], cuts: impl Iterator<Item = Time>, retry_after: f64, now: Time) -> Losses {
    let minute = |entry: &Entry| entry.start..entry.start + 60.0;
    let was_idle = |at: &Time| entries.iter().any(|entry| minute(entry).contains(at) && entry.in_flight[0] == 0.0);
    let cuts: Vec<_> = cuts.filter(|at| !was_idle(at)).collect();
    let follows = |entry: &Entry, at: Time| minute(entry).end > at && entry.start <= at + SHORT_JOB + retry_after;
    let (after, others): (Vec<Entry>, Vec<Entry>) =
        entries.iter().partition(|it| cuts.iter().any(|&at| follows(it, at)));

    // No real count of them is negative, so the lowest shows how far the gauges are off.
    let blur = -2.0 * entries.iter().map(Entry::came_back).fold(0.0, f64::min);
    let usual = total(&others, Entry::came_back).max(0.0) * after.len() as f64 / others.len().max(1) as f64;
    match cuts.first() {
        None => Losses::Untested,
        Some(_) if total(&after, Entry::came_back) >= 1.0 + blur + 2.0 * usual => Losses::Seen,
        Some(first) if now < first + SHORT_JOB + retry_after.min(LAG) + LAG => Losses::Awaited,
        Some(_) => Losses::Absent,
    }
}
