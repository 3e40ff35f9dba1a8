//! What a drain did, in sentences.

use std::collections::HashSet;

use super::moves::Moves;
use crate::control::members::{Host, Members, State};
use crate::model::{Code, Reason};

/// A sentence names this many members, and counts the rest.
const NAMED: usize = 5;

pub fn reasons(members: &Members, moves: &Moves, is_shedding: bool) -> Vec<Reason> {
    let gone: HashSet<_> = moves.removed.iter().map(|host| &host.member.id).collect();
    let left = |state| members.in_state(state).filter(|host| !gone.contains(&host.member.id));
    let told = if members.fleet.deploying {
        "Outdated, and told to take no more"
    } else {
        "The least busy are told to take no more"
    };
    let removed = if is_shedding { "The least busy are removed" } else { "Holding nothing, and so removed" };
    let lists = [
        (Code::Quieten, names(moves.told.iter().copied()), told),
        (
            Code::Draining,
            names(left(State::Finishing).chain(left(State::Done))),
            "Quiet, and no capacity, but not yet free to go",
        ),
        (Code::Draining, names(left(State::Paused)), "Quietened by someone else, and given time to restart"),
        (
            Code::Draining,
            names(left(State::Departing).filter(|host| host.holds() > 0)),
            "Being ended by AWS, with a job to finish",
        ),
        (Code::Remove, names(moves.removed.iter().copied()), removed),
    ];
    let lists = lists.into_iter().filter_map(|(code, names, what)| Some(code.because(format!("{what}: {}.", names?))));
    (moves.kept > 0).then(|| why_kept(members, moves.kept)).into_iter().chain(lists).collect()
}

pub fn given_up<'a>(hosts: impl Iterator<Item = &'a Host<'a>>) -> Option<Reason> {
    let what = "Never idle, and cannot be told to finish, so left to the deployment with only their stopTimeout";
    Some(Code::NeverIdle.because(format!("{what}: {}.", names(hosts)?)))
}

fn why_kept(members: &Members, kept: u32) -> Reason {
    match names(members.in_state(State::Unseen)) {
        Some(names) => {
            Code::Unmatched.because(format!("No worker is seen on {names}, so they are not taken for idle."))
        }
        None => {
            Code::Busy.because(format!("{kept} spare workers stay, for a job, a boot, protection or zone balance."))
        }
    }
}

fn names<'a>(hosts: impl Iterator<Item = &'a Host<'a>>) -> Option<String> {
    let names: Vec<_> = hosts.map(|host| host.member.name()).collect();
    let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    (!names.is_empty()).then(|| format!("{}{more}", names[..names.len().min(NAMED)].join(", ")))
}
