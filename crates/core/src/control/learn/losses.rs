//! Whether the fleet's own shrinking loses jobs: they come back soon after a cut, and not at other times.

use super::account::{Entry, total};
use super::history::LAG;
use super::timeline::Timeline;
use crate::control::beliefs::{FleetEstimate, LEEWAY, Losses};
use crate::control::scale_in::grace;
use crate::model::{SHORT_JOB, ScaleIn, Scaler, Snapshot, Time};

pub fn judge(
    scaler: &Scaler,
    seen: &Snapshot,
    entries: &[Entry],
    (fleet, sizes): (&FleetEstimate, &Timeline),
    duration: f64,
) -> Losses {
    let may_lose =
        scaler.writes_size() && scaler.scale_in == ScaleIn::Gradual && duration > grace(scaler, seen.safeguards);
    if !may_lose || seen.counts().total(&scaler.counted) == 0.0 {
        return Losses::Absent;
    }
    // A lost job stays in flight until its visibility timeout ends. Those that AWS cut short say nothing of scale-in.
    let retry_after = seen.queues.iter().filter_map(|queue| queue.reading.retry_after).fold(0.0, f64::max);
    let span = SHORT_JOB + retry_after;
    let clear_from = fleet.disturbed_at + span;
    let entries = &entries[entries.partition_point(|entry| entry.start < clear_from)..];
    // A cut among no jobs tests nothing, and nor does one among messages that will come back anyway.
    let is_telling = |&(at, before, after): &(Time, f64, f64)| {
        let then = entries.iter().find(|entry| (entry.start..entry.start + 60.0).contains(&at));
        after < before && then.is_none_or(|it| (1.0..=LEEWAY * before * fleet.slots).contains(&it.in_flight[0]))
    };
    let cuts: Vec<_> = sizes.changes(clear_from).filter(is_telling).map(|(at, ..)| at).collect();
    let follows_a_cut = |entry: &Entry| cuts.iter().any(|&at| (at - 60.0..=at + span).contains(&entry.start));
    let (after, others): (Vec<_>, Vec<_>) = entries.iter().copied().partition(follows_a_cut);

    // No real count of them is negative, so the lowest shows how far the gauges are off.
    let blur = -2.0 * entries.iter().map(Entry::came_back).fold(0.0, f64::min);
    let usual = total(&others, Entry::came_back).max(0.0) * after.len() as f64 / others.len().max(1) as f64;
    match cuts.first() {
        None => Losses::Untested,
        Some(_) if total(&after, Entry::came_back) >= 1.0 + blur + 2.0 * usual => Losses::Seen,
        Some(first) if seen.now < first + SHORT_JOB + retry_after.min(LAG) + LAG => Losses::Awaited,
        _ => Losses::Absent,
    }
}
