//! A service's tasks are protected while ECS has cause to stop one, and released when it has none.

use std::collections::HashSet;

use super::moves::Moves;
use super::zones;
use crate::control::members::{Host, Members, Protection, State, weight};
use crate::model::{Departures, Lifecycle, Time};

/// Someone else's protection is carried on from this many seconds before it ends, so that a tick may be missed.
const TAKEN_OVER: f64 = 180.0;

/// The scaler's own is renewed once it is this many seconds old, so that a cold start knows it by its length.
const RENEWED_AFTER: f64 = 50.0;

pub struct Outlook {
    pub now: Time,
    /// What the workers hold is unknown.
    pub is_blind: bool,
    /// A deployment has had time for the jobs that ran when it began.
    pub is_overdue: bool,
    /// Work waits, so a worker that cannot be told to finish will never be idle.
    pub is_pressed: bool,
}

impl Outlook {
    /// Protection that nothing would ever end is a hung deployment.
    pub fn gives_up_on(&self, host: &Host) -> bool {
        let never_ends = host.state == State::Unseen || (!host.heeds && self.is_pressed);
        host.member.is_outdated && never_ends && self.is_overdue && !self.is_blind
    }
}

/// The tasks to protect now, and those to release.
pub fn leases(members: &Members, moves: &Moves, outlook: &Outlook) -> (Vec<String>, Vec<String>) {
    let removed: HashSet<_> = moves.removed.iter().map(|host| &host.member.id).collect();
    let stays = |host: &&Host| host.member.lifecycle == Lifecycle::Serving && !removed.contains(&host.member.id);
    let has_too_many = weight(members.present()) > moves.size;
    let is_at_risk = |host: &&Host| is_at_risk(host, members, has_too_many, outlook);
    let (mut at_risk, others): (Vec<_>, Vec<_>) = members.present().partition(|it| stays(it) && is_at_risk(it));

    // ECS refuses to protect more than the desired count. It stops tasks in the fullest zone, so the one that is left
    // to it is an idle one there; or, where all are busy, one elsewhere.
    let sizes = zones::sizes(members.present());
    at_risk.sort_by_key(|host| {
        let size = sizes[host.member.zone.as_str()] as i64;
        let (is_idle, is_theirs) = (host.holds() == 0, host.protection == Protection::Theirs);
        (!is_theirs, !host.member.is_outdated, is_idle, if is_idle { size } else { -size })
    });
    let theirs = weight(others.iter().copied().filter(|host| host.protection == Protection::Theirs));
    let room = moves.size.min(members.fleet.desired).saturating_sub(theirs);
    let (kept, exposed) = at_risk.split_at(at_risk.len().min(room as usize));

    let is_due = |host: &&&Host| {
        let least = if host.protection == Protection::Ours { Departures::LEASE - RENEWED_AFTER } else { TAKEN_OVER };
        host.member.protected_until.is_none_or(|until| until - outlook.now < least)
    };
    let released = exposed.iter().chain(&others).filter(|host| host.protection == Protection::Ours);
    let id = |host: &&Host| host.member.id.clone();
    (kept.iter().filter(is_due).map(id).collect(), released.map(id).collect())
}

/// ECS may stop it before the next tick, and a job with it.
fn is_at_risk(host: &Host, members: &Members, has_too_many: bool, outlook: &Outlook) -> bool {
    // A broker that has just restarted shows no workers, though they still hold their jobs.
    let may_be_busy = host.protection == Protection::Ours && (outlook.is_blind || host.state == State::Unseen);
    if host.is_spent(outlook.now) || outlook.gives_up_on(host) {
        false
    } else if host.member.is_outdated {
        may_be_busy || outlook.is_blind || !host.stays_unseen(outlook.now)
    } else if members.fleet.deploying {
        // It would be outdated by a rollback.
        host.holds() > 0
    } else {
        has_too_many || (members.is_always_protected && (host.holds() > 0 || (may_be_busy && outlook.is_blind)))
    }
}
