//! Giving back an ECS host without killing what runs on it: one repeatable step at each tick.

use serde::Serialize;

use crate::model::{Cluster, Code, Reason, Time, brief};

/// Utilisation older than this is unknown.
pub const FRESH: f64 = 360.0;

/// A host whose drain was undone is left alone for this long, so that others get their turn.
const RESPITE: f64 = 3600.0;

/// One minute of the cluster's utilisation, in percent.
#[derive(Clone, Copy)]
pub struct Utilization {
    pub start: Time,
    pub cpu: f64,
    pub memory: f64,
}

/// CPU units and MiB.
#[derive(Clone, Copy)]
pub struct Resources {
    pub memory: u32,
    pub cpu: u32,
}

/// An instance of the group that is registered with the cluster.
#[derive(Clone)]
pub struct Host {
    pub instance: String,
    pub arn: String,
    pub zone: String,
    pub weight: u32,
    pub registered: Time,
    pub in_service: bool,
    pub protected: bool,
    pub connected: bool,
    pub draining: bool,
    pub mark: Option<Mark>,
    pub free: Resources,
    /// Those not yet STOPPED; `None` if they were not read.
    pub tasks: Option<Vec<Task>>,
}

/// Our note on a host, kept in ECS itself.
#[derive(Clone, Copy)]
pub enum Mark {
    Draining(Time),
    Undone(Time),
}

#[derive(Clone)]
pub struct Task {
    pub arn: String,
    pub owner: Owner,
    pub needs: Resources,
    pub stopping: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// ECS moves it when its host drains.
    Service,
    /// One of our scalers replaces it once it is stopped.
    Scaler,
    /// Nothing would move it.
    Nobody,
}

#[derive(Clone)]
pub struct ClusterState {
    /// Oldest first.
    pub load: Vec<Utilization>,
    pub hosts: Vec<Host>,
    pub desired: u32,
    pub min: u32,
    /// Every instance that the group wants is in service and registered, and there are no others.
    pub settled: bool,
}

/// A drain names its host by its ARN in ECS; a termination, by its instance id.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Drain(String),
    StopTasks(Vec<String>),
    Undo(String),
    Terminate(String),
}

/// A zone code: above the one threshold means scale out, below the other in, and between them hold.
pub fn normalized(cluster: &Cluster, load: Utilization) -> f64 {
    let (low, high) = (cluster.scale_in_below, cluster.scale_out_above);
    let (sum, higher) = (load.cpu + load.memory, load.cpu.max(load.memory));
    if higher > high / 2.0 {
        high / 2.0 + sum
    } else if higher < low / 2.0 {
        sum
    } else {
        sum.max(low)
    }
}

pub fn latest(load: &[Utilization], now: Time) -> Option<Utilization> {
    load.last().copied().filter(|load| now - load.start <= FRESH)
}

impl ClusterState {
    /// True if the latest `low_for` is all on record and all low.
    pub fn has_stayed_low(&self, cluster: &Cluster, now: Time) -> bool {
        let Some(latest) = latest(&self.load, now) else { return false };
        let minutes = (cluster.low_for / 60.0).ceil();
        let window = self.load.iter().filter(|load| load.start > latest.start - minutes * 60.0);
        window.filter(|&&load| is_low(cluster, load)).count() as f64 >= minutes
    }

    /// Removing a host from any other zone would make the group rebalance, killing hosts unasked.
    fn is_in_fullest_zone(&self, host: &Host) -> bool {
        let in_zone = |zone: &str| self.hosts.iter().filter(|h| h.in_service && h.zone == zone).count();
        self.hosts.iter().all(|other| in_zone(&other.zone) <= in_zone(&host.zone))
    }

    fn can_spare(&self, host: &Host) -> bool {
        self.desired >= self.min + host.weight && self.is_in_fullest_zone(host) && !host.protected
    }

    /// Places the host's tasks on the others, largest first.
    fn has_room_for(&self, host: &Host, tasks: &[Task]) -> bool {
        let others = self.hosts.iter().filter(|other| other.arn != host.arn && other.connected && !other.draining);
        let mut free: Vec<_> = others.map(|other| other.free).collect();
        let mut needs: Vec<_> = tasks.iter().filter(|task| !task.stopping).map(|task| task.needs).collect();
        needs.sort_by_key(|need| std::cmp::Reverse((need.memory, need.cpu)));
        needs.iter().all(|need| {
            let room = free.iter_mut().find(|room| room.cpu >= need.cpu && room.memory >= need.memory);
            room.map(|room| *room = Resources { cpu: room.cpu - need.cpu, memory: room.memory - need.memory }).is_some()
        })
    }
}

impl Host {
    /// When we began to drain it, if we did.
    pub fn drained_since(&self) -> Option<Time> {
        match self.mark {
            Some(Mark::Draining(since)) if self.in_service => Some(since),
            _ => None,
        }
    }
}

fn is_low(cluster: &Cluster, load: Utilization) -> bool {
    normalized(cluster, load) < cluster.scale_in_below
}

pub fn decide(cluster: &Cluster, state: &ClusterState, now: Time) -> (Option<Step>, Reason) {
    match state.hosts.iter().find_map(|host| Some((host, host.drained_since()?))) {
        Some((host, since)) => continue_drain(cluster, state, host, now - since, now),
        None => match choose(cluster, state, now) {
            Ok(Host { instance, arn, .. }) => {
                let text = format!("The load has stayed low, and the others have room for the tasks of {instance}.");
                (Some(Step::Drain(arn.clone())), Code::Drain.because(text))
            }
            Err(why) => (None, Code::HostsKept.because(format!("No host is drained: {why}."))),
        },
    }
}

fn continue_drain(cluster: &Cluster, state: &ClusterState, host: &Host, age: f64, now: Time) -> (Option<Step>, Reason) {
    let id = &host.instance;
    let undo = |why| (Some(Step::Undo(host.arn.clone())), Code::DrainUndone.because(format!("{id} stays: {why}.")));
    let wait = |why: &str| Code::Draining.because(format!("{id} is draining: {why}."));
    let load = latest(&state.load, now);
    if !host.draining {
        return undo("it is marked, but ACTIVE");
    } else if load.is_some_and(|load| !is_low(cluster, load)) {
        return undo("the load has returned");
    } else if !state.can_spare(host) {
        return undo("the group's minimum, its zones or the host's protection no longer allow its removal");
    }
    let tasks = host.tasks.as_deref().filter(|_| load.is_some());
    if tasks.is_some_and(<[Task]>::is_empty) {
        return (
            Some(Step::Terminate(id.clone())),
            Code::Terminate.because(format!("Every task on {id} has stopped.")),
        );
    } else if age > cluster.drain_timeout {
        return undo("its drain has stalled");
    }
    let Some(tasks) = tasks else { return (None, wait("the load or its tasks are unknown")) };
    let ours = tasks.iter().filter(|task| task.owner == Owner::Scaler && !task.stopping);
    let ours: Vec<_> = ours.map(|task| task.arn.clone()).collect();
    let reason = wait(&format!("{} tasks have not stopped yet", tasks.len()));
    ((!ours.is_empty()).then_some(Step::StopTasks(ours)), reason)
}

fn choose<'a>(cluster: &Cluster, state: &'a ClusterState, now: Time) -> Result<&'a Host, String> {
    let undone_within = |host: &Host, time| matches!(host.mark, Some(Mark::Undone(at)) if now - at < time);
    let Some(load) = latest(&state.load, now).filter(|_| state.has_stayed_low(cluster, now)) else {
        return Err("the load has not stayed low".to_owned());
    };
    if state.hosts.iter().any(|host| host.draining) {
        return Err("another is draining".to_owned());
    } else if !state.settled || state.hosts.iter().any(|host| undone_within(host, cluster.low_for)) {
        return Err("the group has not settled since its last change".to_owned());
    } else if state.desired <= state.min {
        return Err("the group is at its minimum".to_owned());
    }
    let hosts = state.hosts.len() as f64;
    let afterwards = load.cpu.max(load.memory) * hosts / (hosts - 1.0).max(1.0);
    if afterwards > cluster.scale_out_above / 2.0 {
        return Err(format!("the others would be {} % used, and scale out again", brief(afterwards)));
    }
    let can_move = |host: &Host, tasks: &[Task]| {
        tasks.iter().all(|task| task.owner != Owner::Nobody || task.stopping) && state.has_room_for(host, tasks)
    };
    let candidates = state.hosts.iter().filter(|host| state.can_spare(host) && !undone_within(host, RESPITE));
    candidates
        .filter(|host| host.tasks.as_deref().is_some_and(|tasks| can_move(host, tasks)))
        .min_by(|a, b| a.registered.total_cmp(&b.registered).then_with(|| a.instance.cmp(&b.instance)))
        .ok_or_else(|| "none in the fullest zones is unprotected and has tasks that can all be moved".to_owned())
}

#[cfg(test)]
mod tests;
