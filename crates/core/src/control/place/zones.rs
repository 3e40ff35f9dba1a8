//! Choosing members so that zones stay even. AWS would otherwise even them out itself, by ending one of its own choice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::control::members::Host;

/// How many of the hosts each zone has.
pub fn sizes<'a>(hosts: impl Iterator<Item = &'a Host<'a>>) -> HashMap<&'a str, usize> {
    hosts.counts_by(|host| host.member.zone.as_str())
}

/// Up to a weight of `most` of the `candidates`, the least busy first, each from a fullest zone of `among`.
pub fn choose<'a>(
    among: impl Iterator<Item = &'a Host<'a>>,
    candidates: impl Iterator<Item = &'a Host<'a>>,
    mut most: u32,
) -> Vec<&'a Host<'a>> {
    let mut zones: BTreeMap<_, _> = sizes(among).into_iter().map(|(zone, size)| (zone, (size, Vec::new()))).collect();
    for (rank, host) in candidates.enumerate() {
        zones.entry(&host.member.zone).or_default().1.push(((host.holds(), rank), host));
    }
    for (_, line) in zones.values_mut() {
        line.sort_by_key(|&(order, _)| Reverse(order));
    }
    let mut chosen = Vec::new();
    loop {
        let fullest = zones.values().map(|&(size, _)| size).max();
        let eligible = zones.values_mut().filter(|(size, line)| Some(*size) == fullest && !line.is_empty());
        let Some((size, line)) = eligible.min_by_key(|(_, line)| line.last().map(|&(order, _)| order)) else {
            return chosen;
        };
        if let Some((_, host)) = line.pop().filter(|(_, host)| host.member.weight <= most) {
            (*size, most) = (*size - 1, most - host.member.weight);
            chosen.push(host);
        }
    }
}
