//! The fleet's members, each with its processes and its state.

mod host;
mod leases;
mod names;

use std::collections::HashSet;

use itertools::Itertools;

pub use self::host::{Host, State};
pub use self::leases::{Leases, Protection};
pub use self::names::Directory;
use crate::model::{DAY, Fleet, FleetReport, FleetState, NoteKind, SHORT_JOB, Scaler, Snapshot, Worker};

/// Another fleet's note is left for it to read for this many seconds.
const NOTES_KEPT: f64 = 7.0 * DAY;

#[derive(Default)]
pub struct Members<'a> {
    /// As AWS shows it.
    pub fleet: FleetState,
    /// The least wanted first. Empty unless the scaler drains.
    pub hosts: Vec<Host<'a>>,
    /// Processes that ended on a host that has since gone.
    pub stale: Vec<&'a Worker>,
    /// Of the running jobs, those on members that take no more. They need no other worker.
    pub jobs_leaving: f64,
    /// ECS gives no notice of a deployment. So busy tasks are always protected where jobs outlast a `stopTimeout`, or
    /// where a deployment begins by stopping tasks.
    pub is_always_protected: bool,
}

impl<'a> Members<'a> {
    /// `is_calm` means that the fleet is known to have kept its size of late.
    pub fn of(
        scaler: &Scaler,
        seen: &Snapshot<'a>,
        (name, found): (Option<&Fleet>, FleetReport<'a>),
        leases: &Leases,
        is_calm: bool,
    ) -> Self {
        let (fleet, now) = (found.state, seen.now);
        let Some(exit) = scaler.exit() else { return Self { fleet, ..Self::default() } };
        let is_always_protected = fleet.may_stop > 0 || scaler.slowest() > Some(scaler.grace.unwrap_or(SHORT_JOB));
        let leases = if is_calm && !is_always_protected && !fleet.deploying { &leases.or_none() } else { leases };
        // Queues on one server list the same processes.
        let workers = seen.queues.iter().flat_map(|queue| &queue.reading.workers);
        let workers: Vec<_> = workers.unique_by(|worker| (&worker.id, worker.holds)).collect();

        let ours = name.map(ToString::to_string);
        let owner = |worker: &'a Worker| worker.note.as_ref().and_then(|note| note.fleet.as_ref());
        let is_foreign = |worker| owner(worker).is_some_and(|owner| Some(owner) != ours.as_ref());
        let directory = Directory::of(workers.iter().copied().filter(|worker| !is_foreign(worker)));
        let host = |member| Host::of(member, directory.on(member), leases.of(member, now), exit, now);
        let hosts: Vec<_> = found.members.iter().map(host).collect();

        let matched: HashSet<_> = hosts.iter().flat_map(|host| &host.processes).map(|process| &process.id).collect();
        let is_stale = |worker: &&'a Worker| {
            let is_ours = owner(worker) == ours.as_ref() || worker.noted_for(NoteKind::Told, now) > Some(NOTES_KEPT);
            worker.has_ended() && is_ours && !matched.contains(&worker.id)
        };
        // A process holds other queues' jobs too, so those that stay are credited with ours first.
        let (leaving, staying): (Vec<_>, _) =
            hosts.iter().partition(|it| it.is_quiet() || it.state == State::Departing);
        let [leaving, staying] = [leaving, staying].map(|it| f64::from(it.into_iter().map(Host::holds).sum::<u32>()));
        let jobs_leaving = (seen.in_flight() - staying).clamp(0.0, leaving);
        Self { fleet, stale: workers.into_iter().filter(is_stale).collect(), hosts, jobs_leaving, is_always_protected }
    }

    /// Those that count toward the fleet's size.
    pub fn present(&self) -> impl Iterator<Item = &Host<'a>> + Clone {
        self.hosts.iter().filter(|host| host.state != State::Departing)
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = &Host<'a>> + Clone {
        self.hosts.iter().filter(move |host| host.state == state)
    }

    /// As while AWS launches a replacement before it ends the old.
    pub fn has_one_too_many(&self) -> bool {
        weight(self.present()) > self.fleet.desired + self.fleet.overshoot
    }

    /// The fleet without the workers that take no more, unless AWS is replacing them anyway.
    pub fn active(&self) -> FleetState {
        let FleetState { desired, serving, deploying, .. } = self.fleet;
        let quiet = weight(self.present().filter(|host| host.is_quiet()));
        let taking = weight(self.present()).max(desired) - quiet;
        FleetState {
            desired: if deploying { desired } else { taking.min(desired) },
            serving: serving.saturating_sub(quiet),
            ..self.fleet
        }
    }
}

pub fn weight<'a>(hosts: impl IntoIterator<Item = &'a Host<'a>>) -> u32 {
    hosts.into_iter().map(|host| host.member.weight).sum()
}
