//! `scale_in: drain`: quieten the least busy workers, and remove only those that hold nothing.
//!
//! Each step is read back from the broker and from AWS, so any tick can follow any other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::placement::Placement;
use crate::control::members::{Host, Members};
use crate::control::resolve::doubt;
use crate::metric::EffectiveBounds;
use crate::model::{Code, Departures, Exit, Fleet, HoldKind, Reason, Scaler, Snapshot};

/// How long a service's other tasks are protected while one is removed, in minutes.
const PROTECTION: f64 = 10.0;
const LONGEST_PROTECTION: f64 = 2880.0;

/// A zone's size, and those of its hosts that may go, each with its rank and the first choice last.
type Zone<'a> = (usize, Vec<(usize, &'a Host<'a>)>);

/// Up to `surplus` of the least busy, each from a fullest zone: a group would otherwise even its zones out itself,
/// by ending an instance of its own choice.
fn choose<'a>(members: &'a Members, mut surplus: u32, exit: Exit, is_group: bool) -> Vec<&'a Host<'a>> {
    let mut zones: BTreeMap<&str, Zone> = BTreeMap::new();
    for (rank, host) in members.hosts.iter().enumerate().filter(|(_, host)| !host.is_leaving()) {
        let (size, candidates) = zones.entry(if is_group { &host.member.zone } else { "" }).or_default();
        let is_known = host.member.serving && !host.processes.is_empty() && !host.member.protected;
        *size += 1;
        candidates.extend((is_known && (exit != Exit::WhileIdle || host.holds() == 0)).then_some((rank, host)));
    }
    let order = |&(rank, host): &(usize, &Host)| (host.holds(), rank);
    zones.values_mut().for_each(|(_, candidates)| candidates.sort_by_key(|it| Reverse(order(it))));
    let mut chosen = Vec::new();
    loop {
        let fullest = zones.values().map(|&(size, _)| size).max();
        let eligible = zones.values_mut().filter(|(size, candidates)| Some(*size) == fullest && !candidates.is_empty());
        let Some((size, candidates)) = eligible.min_by_key(|(_, candidates)| candidates.last().map(order)) else {
            return chosen;
        };
        if let Some((_, host)) = candidates.pop().filter(|(_, host)| host.member.weight <= surplus) {
            (*size, surplus) = (*size - 1, surplus - host.member.weight);
            chosen.push(host);
        }
    }
}

/// The fleet's next size, given that `wanted` workers should be taking jobs. `None` leaves the choice to AWS.
pub fn depart(
    scaler: &Scaler,
    seen: &Snapshot,
    members: &Members,
    limits: EffectiveBounds,
    wanted: u32,
) -> Option<Placement> {
    let (exit, fleet, active) = (scaler.exit()?, members.fleet, members.active().desired);
    let max = limits.bounds.max.into_iter().chain(fleet.max).min().unwrap_or(u32::MAX);
    if seen.hold.is_some_and(|hold| hold.kind == HoldKind::Freeze) {
        return Some(Placement::of(fleet.desired));
    } else if limits.sheds && fleet.desired > max {
        return None;
    }
    let is_service = matches!(scaler.fleet(), Some(Fleet::EcsService(_)));
    // A task that is still starting cannot be protected.
    let is_booting = is_service
        && (members.hosts.iter().any(|host| !host.member.serving) || members.weight(|_| true) < fleet.desired);
    let is_group = matches!(scaler.fleet(), Some(Fleet::Asg(_)));
    let may_part = doubt(scaler, seen).is_none() && !is_booting && !(is_group && members.has_one_too_many());
    let surplus = if may_part { active.saturating_sub(wanted) } else { 0 };
    let mut chosen = choose(members, surplus, exit, is_group);
    let shortfall = explain_shortfall(members, surplus, &chosen);

    // A host that stays half quiet was told only in part.
    let half_quiet = members.hosts.iter().filter(|host| host.is_half_quiet() && exit != Exit::WhileIdle);
    let lasting = half_quiet.filter(|host| may_part && members.were_half_quiet.contains(&host.member.id));
    let lasting: Vec<_> = lasting.filter(|host| !chosen.iter().any(|known| known.member == host.member)).collect();
    chosen.extend(lasting);

    let mut removed: Vec<_> =
        members.hosts.iter().filter(|host| may_part && host.is_done() && !host.member.protected).collect();
    let weight = |hosts: &[&Host]| hosts.iter().map(|host| host.member.weight).sum::<u32>();
    let staying = active - weight(&chosen);
    if exit == Exit::WhileIdle {
        removed.append(&mut chosen);
    }
    let present = members.total() - weight(&removed);
    // A service would replace a task that ends by itself, so it is shrunk first, with that task protected.
    let goes_ahead = is_service && exit == Exit::Shutdown && may_part && wanted <= staying;
    let size = match wanted.saturating_sub(staying) {
        0 if goes_ahead => staying,
        0 if !may_part => fleet.desired,
        // Weights may carry a group past its desired size, which is no reason to raise that.
        0 if is_group => fleet.desired.saturating_sub(weight(&removed)).max(fleet.min),
        more => {
            (present + more).min(max.max(if is_group { present.min(fleet.desired) } else { present })).max(fleet.min)
        }
    };

    let mut departures = Departures {
        quieten: chosen.iter().flat_map(|host| host.taking()).map(|process| process.id.clone()).collect(),
        remove: removed.iter().map(|host| host.member.id.clone()).collect(),
        forget: members.stale.iter().filter(|_| may_part).map(|process| process.id.clone()).collect(),
        protect: None,
    };
    // A deployment's extra tasks are ECS's to stop, and it waits for as long as they are protected.
    if is_service && !fleet.deploying && size < members.weight(|_| true) {
        let kept = members.hosts.iter().map(|host| host.member.id.clone()).filter(|id| !departures.remove.contains(id));
        let minutes = if size < present { 2.0 * scaler.slowest().unwrap_or(0.0) / 60.0 } else { 0.0 };
        departures.protect = Some((kept.collect(), minutes.clamp(PROTECTION, LONGEST_PROTECTION) as u32));
    }
    let reasons = shortfall.into_iter().chain(explain(members, &chosen, &removed)).collect();
    Some(Placement { size, departures, reasons })
}

fn name<'a>(host: &Host<'a>) -> &'a str {
    host.member.id.rsplit('/').next().unwrap_or_default()
}

/// Up to five names.
fn names<'a, 'b: 'a>(hosts: impl Iterator<Item = &'a Host<'b>>) -> Option<String> {
    let names: Vec<_> = hosts.map(name).collect();
    let more = if names.len() > 5 { format!(" and {} more", names.len() - 5) } else { String::new() };
    (!names.is_empty()).then(|| format!("{}{more}", names[..names.len().min(5)].join(", ")))
}

fn explain(members: &Members, chosen: &[&Host], removed: &[&Host]) -> Vec<Reason> {
    let gone: BTreeSet<_> = removed.iter().map(|host| &host.member.id).collect();
    let finishing = members.hosts.iter().filter(|host| host.is_leaving() && !gone.contains(&host.member.id));
    let steps = [
        (Code::Quieten, names(chosen.iter().copied()), "The least busy are told to take no more"),
        (Code::Draining, names(finishing), "Quiet, and no capacity, but not yet free to go"),
        (Code::Remove, names(removed.iter().copied()), "Holding nothing, and so removed"),
    ];
    steps.into_iter().filter_map(|(code, names, what)| Some(code.because(format!("{what}: {}.", names?)))).collect()
}

fn explain_shortfall(members: &Members, surplus: u32, chosen: &[&Host]) -> Option<Reason> {
    let short = surplus - chosen.iter().map(|host| host.member.weight).sum::<u32>();
    let silent = names(members.hosts.iter().filter(|host| host.member.serving && host.processes.is_empty()));
    (short > 0).then(|| match silent {
        Some(names) => {
            Code::Unmatched.because(format!("No worker is seen on {names}, so they are not taken for idle."))
        }
        None => {
            Code::Busy.because(format!("{short} spare workers stay, for a job, a boot, protection or zone balance."))
        }
    })
}
