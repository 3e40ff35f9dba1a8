//! `scale_in: drain`: the least busy workers are told to finish, and only those that hold nothing are removed.

use super::explain;
use super::moves::{self, Moves};
use super::placement::{Part, Placement};
use super::protect::{self, Outlook};
use crate::control::beliefs::Beliefs;
use crate::control::members::{Host, State};
use crate::model::{Context, Departures, Exit, Scaler, Snapshot};

/// Workers that cannot be told to finish hold up a deployment for two of the longest jobs, and this many seconds at least.
const LEAST_WAIT: f64 = 600.0;

pub fn place(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, part: &Part, sheds: bool, exit: Exit) -> Placement {
    let (Part { members, wanted, max, .. }, now) = (*part, seen.now);
    let (fleet, is_service) = (members.fleet, part.fleet.picks_whom_to_stop());
    let is_blind = seen.has_failed_read() || seen.is_partial(&[]) || seen.context == Context::Unreadable;
    let (is_shedding, is_pressed) = (sheds && fleet.desired > max, seen.waiting() > 0.0);

    let lacking = wanted.saturating_sub(members.active().desired);
    let grown = (fleet.desired + lacking).min(max).max(fleet.desired);
    let moves = if is_shedding {
        moves::shed(members, max.max(fleet.min))
    } else if fleet.deploying && !is_blind {
        moves::deploy(members, grown)
    } else if is_blind || seen.is_frozen() || part.is_being_replaced {
        Moves { size: grown, ..Moves::default() }
    } else {
        moves::resize(part, exit, is_pressed)
    };

    let wait = (2.0 * beliefs.longest_job(scaler)).max(LEAST_WAIT);
    let outlook = Outlook {
        now,
        is_blind: is_blind || beliefs.demand.was_blind,
        is_overdue: fleet.deploying_since.is_some_and(|at| now - at > wait),
        is_pressed,
    };
    let (protect, release) = if is_service { protect::leases(members, &moves, &outlook) } else { Default::default() };

    let idle: Vec<_> = moves.removed.iter().copied().filter(|host| !host.is_quiet() && !is_shedding).collect();
    // A second order to shut down kills the job, and whatever serves the hook may be about to give one.
    let departing = members.in_state(State::Departing).filter(|_| exit == Exit::Quiet);
    let told = moves.told.iter().chain(&idle).copied().chain(members.in_state(State::Finishing)).chain(departing);
    let told = told.filter(|_| exit != Exit::WhileIdle).flat_map(|host| &host.taking);
    let found = members.in_state(State::Paused).filter(|host| host.is_spent(now)).flat_map(|host| &host.processes);
    let departures = Departures {
        quieten: told.map(|process| process.id.clone()).collect(),
        remove: moves.removed.iter().map(|host: &&Host| host.member.id.clone()).collect(),
        sheds: is_shedding,
        protect,
        release,
        idle: idle.iter().map(|host| host.member.id.clone()).collect(),
        found: found.filter(|process| process.note.is_none()).map(|process| process.id.clone()).collect(),
        forget: members.stale.iter().filter(|_| !is_blind).map(|process| process.id.clone()).collect(),
    };
    let given_up = members.present().filter(|host| host.holds() > 0 && outlook.gives_up_on(host));
    let reasons = explain::reasons(members, &moves, is_shedding).into_iter().chain(explain::given_up(given_up));
    Placement { size: moves.size, departures, reasons: reasons.collect() }
}
