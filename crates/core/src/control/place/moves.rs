//! Who is told to finish, who goes, and the size that follows. One function for each thing that a fleet can be doing.

use super::placement::Part;
use super::zones;
use crate::control::members::{Host, Members, Protection, State, weight};
use crate::model::Exit;

#[derive(Default)]
pub struct Moves<'a> {
    pub size: u32,
    /// Told to take no more. They go at a later tick.
    pub told: Vec<&'a Host<'a>>,
    /// Those that `size` does not account for are replaced.
    pub removed: Vec<&'a Host<'a>>,
    /// The weight of spare workers that could be neither.
    pub kept: u32,
}

/// Nobody else is changing the fleet. `is_pressed` if work waits.
pub fn resize<'a>(part: &Part<'a>, exit: Exit, is_pressed: bool) -> Moves<'a> {
    let Part { members, wanted, max, .. } = *part;
    let (desired, is_service) = (members.fleet.desired, part.fleet.picks_whom_to_stop());
    // A service picks whom to stop, from the unprotected, and a task that is still starting cannot be protected.
    let may_lower = !is_service || members.in_state(State::Starting).next().is_none();
    // It also replaces a task that ends by itself, so that one must go at the tick at which it is told.
    let goes_later = |host: &Host| host.heeds && !(is_service && exit == Exit::Shutdown);

    let taking = || members.present().filter(|host| !host.is_quiet());
    // A member that shows no worker cannot be removed, so counting on it would in time leave no others.
    let is_counted_on = |host: &&Host| host.state != State::Starting && !(is_pressed && host.state == State::Unseen);
    let surplus = weight(taking().filter(is_counted_on)).saturating_sub(wanted);
    let may_go = |host: &&Host| is_free(host) && (goes_later(host) || (may_lower && host.holds() == 0));
    let chosen = zones::choose(taking(), members.in_state(State::Working).filter(may_go), surplus);
    let (kept, staying) = (surplus - weight(chosen.clone()), weight(taking()) - weight(chosen.clone()));
    let (told, idle): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|host| goes_later(host));

    // One that is done waits while its going would leave the zones uneven; unless that would be for good, or a worker
    // is needed in its place.
    let done = members.in_state(State::Done).filter(is_free);
    let even = zones::choose(members.present(), done.clone().chain(idle), if may_lower { u32::MAX } else { 0 });
    let gone: std::collections::HashSet<_> = even.iter().map(|host| &host.member.id).collect();
    let is_awaited = !may_lower || !told.is_empty() || members.in_state(State::Finishing).next().is_some();
    let needed = if is_awaited { wanted.saturating_sub(staying) as usize } else { usize::MAX };
    let replaced: Vec<_> = done.filter(|host| !gone.contains(&host.member.id)).take(needed).collect();

    // An order that is cancelled just as it is filled would have a group end an instance of its own choice.
    let may_cancel =
        if is_service { may_lower } else { part.is_unfilled || weight(members.present()) == weight(even.clone()) };
    let coming =
        weight(replaced.clone()) + if may_cancel { 0 } else { desired.saturating_sub(weight(members.present())) };
    let removed = [even, replaced].concat();
    let left = weight(members.present()) - weight(removed.clone()) + coming;
    let lacking = wanted.saturating_sub(staying + coming);
    let size = desired.min(left).max(if lacking > 0 { (left + lacking).min(max) } else { 0 });
    Moves { size: size.max(members.fleet.min), told, removed, kept }
}

/// A deployment replaces the outdated tasks. They are told to finish as fast as ECS itself would stop them.
pub fn deploy<'a>(members: &'a Members, size: u32) -> Moves<'a> {
    let fewest = members.fleet.desired.saturating_sub(members.fleet.may_stop);
    let spare = weight(members.in_state(State::Working)).saturating_sub(fewest);
    let may_go = |host: &&Host| host.member.is_outdated && (host.heeds || (host.holds() == 0 && is_free(host)));
    let mut old: Vec<_> = members.in_state(State::Working).filter(may_go).collect();
    old.sort_by_key(|host| host.holds());
    let (told, idle): (Vec<_>, Vec<_>) = old.into_iter().take(spare as usize).partition(|host| host.heeds);
    Moves { size, told, removed: members.in_state(State::Done).filter(is_free).chain(idle).collect(), kept: 0 }
}

/// A hold allows only `size`, at once. Those with the least to lose go.
pub fn shed<'a>(members: &'a Members, size: u32) -> Moves<'a> {
    let mut removed: Vec<_> = members.present().filter(|host| is_free(host) && !members.fleet.deploying).collect();
    removed.sort_by_key(|host| (host.holds(), !host.is_quiet()));
    let mut surplus = weight(members.present()).saturating_sub(size);
    removed.retain(|host| surplus.checked_sub(host.member.weight).inspect(|&rest| surplus = rest).is_some());
    Moves { size, removed, ..Moves::default() }
}

/// Nobody else has asked that it stay.
fn is_free(host: &&Host) -> bool {
    host.protection != Protection::Theirs
}
