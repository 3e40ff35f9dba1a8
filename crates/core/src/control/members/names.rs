//! Which of the broker's processes run on which member of the fleet.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;

use itertools::Itertools;

use crate::model::{Member, Worker};

/// Processes, by their hosts' names.
pub struct Directory<'a>(HashMap<String, Vec<&'a Worker>>);

impl<'a> Directory<'a> {
    pub fn of(workers: impl IntoIterator<Item = &'a Worker>) -> Self {
        Self(
            workers.into_iter().filter(|worker| !worker.host.is_empty()).into_group_map_by(|worker| stem(&worker.host)),
        )
    }

    pub fn on(&self, member: &Member) -> Vec<&'a Worker> {
        let stems: BTreeSet<_> = member.names.iter().map(String::as_str).chain([member.name()]).map(stem).collect();
        stems.iter().filter_map(|stem| self.0.get(stem)).flatten().copied().collect()
    }
}

/// What is left of a host's name once its spellings are set aside.
fn stem(host: &str) -> String {
    let host = host.trim().to_lowercase();
    if host.parse::<Ipv4Addr>().is_ok() {
        return format!("ip-{}", host.replace('.', "-"));
    }
    let label = host.split('.').next().unwrap_or_default();
    // On Fargate: the task's id, and a number. In a container: the first twelve digits of its id.
    let id = label.split('-').next().unwrap_or_default();
    let is_id = id.len() >= 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_id { id[..12].to_owned() } else { label.to_owned() }
}
