//! Whether jobs are failing: taken, dropped, and hardly ever completed.

use super::account::{Entry, total};
use super::evidence::{FEW, LASTING};
use super::observed::Observed;
use crate::control::beliefs::LEEWAY;

/// Under this share of what the workers could complete, nothing much is. Above it, failures only slow the fleet down,
/// and more workers do help: so one bad worker or a few bad messages never count.
const HARDLY_ANY: f64 = 0.125;

/// `None` if too few messages have been seen to say.
pub fn is_failing(seen: &Observed, duration: f64) -> Option<bool> {
    let (entries, waiting) = (seen.current(), seen.queued());
    let newest = entries.first()?;
    // History comes late. Sooner, messages that used to go round and round in flight are seen to stay in the queue.
    let fleet_left = newest.ready.map_or(1.0, |then| (seen.slots() / then).min(1.0));
    let has_recovered =
        newest.is_overfull() && waiting > 0.0 && LEEWAY * seen.in_flight() < fleet_left * newest.in_flight[1];
    // Workers that take nothing while work waits are stalled, which is another matter.
    if has_recovered || newest.completed > newest.received / 2.0 || (newest.received == 0.0 && waiting > 0.0) {
        return Some(false);
    }
    let could_complete = |minutes: &[Entry]| {
        let offered = total(minutes, |entry| entry.arrived) + minutes[minutes.len() - 1].waiting[0];
        offered.min(total(minutes, |entry| entry.ready.map_or(f64::MAX, |slots| 60.0 * slots / duration)))
    };
    let mut windows = (LASTING..=entries.len()).map(|minutes| &entries[..minutes]);
    let window = windows.find(|window| could_complete(window) >= FEW / 2.0)?;
    let (received, completed) = (total(window, |entry| entry.received), total(window, |entry| entry.completed));
    let mostly_come_back = received >= FEW / 2.0 && total(window, Entry::dropped) >= received / 2.0;
    // New workers fill up before they complete anything.
    let is_filling_up = waiting > 0.0 && newest.ready > window[window.len() - 1].ready && seen.may_hold_all(window);
    Some(mostly_come_back && !is_filling_up && completed < HARDLY_ANY * could_complete(window))
}
