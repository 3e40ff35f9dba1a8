//! Which of the broker's processes run on which member of the fleet.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use crate::model::{FleetState, Member, Scaler, Snapshot, Worker, WorkerState};

/// The fleet's members, with the processes that each runs.
#[derive(Debug, Clone)]
pub struct Members<'a> {
    /// As AWS shows it.
    pub fleet: FleetState,
    /// The least wanted first. Empty unless the scaler drains.
    pub hosts: Vec<Host<'a>>,
    /// Shut down on our word, on a host that has gone or has started others.
    pub stale: Vec<&'a Worker>,
    /// Those that were half quiet at the last tick too.
    pub were_half_quiet: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Host<'a> {
    pub member: &'a Member,
    pub processes: Vec<&'a Worker>,
}

impl Host<'_> {
    pub fn holds(&self) -> u32 {
        self.processes.iter().map(|process| process.holds).sum()
    }

    pub fn taking(&self) -> impl Iterator<Item = &&Worker> {
        self.processes.iter().filter(|process| process.state == WorkerState::Taking)
    }

    pub fn is_leaving(&self) -> bool {
        !self.processes.is_empty() && self.taking().next().is_none()
    }

    /// Every process has shown that it heard, and holds nothing.
    pub fn is_done(&self) -> bool {
        self.is_leaving()
            && self.holds() == 0
            && self.processes.iter().all(|process| process.state != WorkerState::Told)
    }

    pub fn is_half_quiet(&self) -> bool {
        !self.is_leaving()
            && self.processes.iter().any(|process| process.state != WorkerState::Taking && process.holds == 0)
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

fn stems(member: &Member) -> HashSet<String> {
    let id = member.id.rsplit('/').next().unwrap_or_default();
    member.names.iter().map(String::as_str).chain([id]).map(stem).collect()
}

pub fn processes_on<'a>(member: &Member, workers: impl Iterator<Item = &'a Worker>) -> Vec<&'a Worker> {
    let stems = stems(member);
    workers.filter(|worker| !worker.host.is_empty() && stems.contains(&stem(&worker.host))).collect()
}

impl<'a> Members<'a> {
    pub fn of(scaler: &Scaler, seen: &Snapshot<'a>, were_half_quiet: Vec<String>) -> Self {
        let mut listed = HashSet::new();
        let workers = seen.queues.iter().flat_map(|queue| &queue.reading.workers);
        let workers: Vec<_> = workers.filter(|worker| listed.insert((&worker.id, worker.holds))).collect();
        let members = if scaler.exit().is_some() { seen.members } else { &[] };
        let mut by_host: HashMap<String, Vec<&Worker>> = HashMap::new();
        for &worker in workers.iter().filter(|worker| !worker.host.is_empty()) {
            by_host.entry(stem(&worker.host)).or_default().push(worker);
        }
        let host = |member| {
            let processes = stems(member).iter().filter_map(|stem| by_host.get(stem)).flatten().copied().collect();
            let mut host = Host { member, processes };
            if !host.is_leaving() {
                host.processes.retain(|process| process.state != WorkerState::Ended);
            }
            host
        };
        let hosts: Vec<_> = members.iter().map(host).collect();
        let matched: HashSet<_> = hosts.iter().flat_map(|host| &host.processes).map(|process| &process.id).collect();
        let stale = workers.iter().copied().filter(|it| it.state == WorkerState::Ended && !matched.contains(&it.id));
        Self { fleet: seen.fleet.unwrap_or_default(), stale: stale.collect(), hosts, were_half_quiet }
    }

    pub fn weight(&self, of: impl Fn(&Host) -> bool) -> u32 {
        self.hosts.iter().filter(|host| of(host)).map(|host| host.member.weight).sum()
    }

    pub fn total(&self) -> u32 {
        self.fleet.desired.max(self.weight(|_| true))
    }

    /// The desired size would be met without one of them, as while AWS launches a replacement before it ends the old.
    pub fn has_one_too_many(&self) -> bool {
        let lightest = self.hosts.iter().map(|host| host.member.weight).min();
        lightest.is_some_and(|lightest| self.weight(|_| true) - lightest >= self.fleet.desired)
    }

    /// The fleet without the workers that take no more, whoever told them.
    pub fn active(&self) -> FleetState {
        let leaving = self.weight(|host| host.is_leaving());
        FleetState {
            desired: self.total() - leaving,
            serving: self.fleet.serving.saturating_sub(leaving),
            ..self.fleet
        }
    }

    /// The members on which only some processes are quiet.
    pub fn half_quiet(&self) -> Vec<String> {
        self.hosts.iter().filter(|host| host.is_half_quiet()).map(|host| host.member.id.clone()).collect()
    }

    pub fn jobs_leaving(&self) -> f64 {
        self.hosts.iter().filter(|host| host.is_leaving()).map(|host| f64::from(host.holds())).sum()
    }
}
