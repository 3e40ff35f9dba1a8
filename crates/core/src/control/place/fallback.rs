//! The first fleet is asked for every worker. The fallback gets those that the promise needs and it cannot deliver.

use super::placement::Part;
use crate::control::beliefs::Beliefs;
use crate::control::resolve::Resolution;
use crate::model::{Code, Reason, Scaler, Snapshot};

/// The fallback's part of what is `pressing`.
pub fn share<'a>(
    scaler: &'a Scaler,
    seen: &Snapshot<'a>,
    beliefs: &'a Beliefs,
    pressing: &Resolution,
) -> Option<(Part<'a>, Vec<Reason>)> {
    let (settings, members, found) = (scaler.fallback.as_ref()?, beliefs.fleet.fallback.as_ref()?, seen.fallback?);
    let (size, supply, first) = (pressing.size, beliefs.fleet.supply, beliefs.fleet.members.fleet);
    let missing = size - supply.delivers.into_iter().chain(first.max).fold(size, u32::min);
    // Its workers go as soon as their successors are launched, unless no message may wait for a boot.
    let boot = beliefs.fleet.startup + scaler.interval;
    let is_tight = beliefs.any(|queue| boot > queue.group.patience(queue.pace.measured));
    let successors = if is_tight { beliefs.fleet.first_ready } else { first.launched() };
    let staying = if pressing.sheds { pressing.staying.min(pressing.max) } else { pressing.staying };
    let kept = size
        .saturating_sub(successors)
        .max(staying.saturating_sub(beliefs.fleet.first_ready))
        .min(members.active().desired);
    let max = settings.max.into_iter().chain(found.state.max).fold(pressing.max, u32::min);
    let wanted = if seen.is_frozen() { found.state.desired } else { missing.min(max).max(kept).max(found.state.min) };

    let why = match missing {
        0 => "delivers again, but not all can move to it yet".to_owned(),
        _ => format!("delivers only {} of {size} workers", size - missing),
    };
    let in_use = format!("The first fleet {why}, so the fallback is asked for {wanted}.");
    let capped = format!("The fallback should have {missing} workers, but its maximum is {max}.");
    let reasons = [
        (wanted > found.state.min).then(|| Code::Fallback.because(in_use)),
        (missing > max).then(|| Code::Capped.because(capped)),
    ];
    let part = Part {
        fleet: &settings.fleet,
        members,
        listed: found.members,
        wanted,
        max,
        is_unfilled: beliefs.fleet.is_overdue,
        is_being_replaced: members.has_one_too_many() && !settings.fleet.picks_whom_to_stop(),
    };
    Some((part, reasons.into_iter().flatten().collect()))
}
