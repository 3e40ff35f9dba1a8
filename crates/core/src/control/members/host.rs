//! The one state that a member is in. It is read back from AWS and the broker, so any tick can follow any other.

use super::leases::Protection;
use crate::model::{Exit, Lifecycle, Member, NoteKind, Time, Worker, WorkerState};

/// A process that still takes jobs this many seconds after it was told is not going to stop.
const HEARD_WITHIN: f64 = 120.0;

/// A supervisor that starts a process again does so within this many seconds.
const RESTARTED_WITHIN: f64 = 10.0;

/// Whoever else quietens a process gets this many seconds after its last job to restart it.
const TIME_TO_RESTART: f64 = 900.0;

/// A worker shows itself within this many seconds of its host's start, unless its host name is not one that AWS gave.
const SEEN_WITHIN: f64 = 300.0;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// Ordered, and not yet in service.
    Starting,
    /// In service, but no process gives it as its host. It is never taken for idle.
    Unseen,
    /// It takes jobs.
    Working,
    /// Someone else has quietened it, and may restart it.
    Paused,
    /// The scaler has told it to take no more. It holds a job, or has yet to show that it heard.
    Finishing,
    /// It takes nothing, holds nothing, and nobody will restart it.
    Done,
    /// AWS is ending it, and waits for a lifecycle hook.
    Departing,
}

pub struct Host<'a> {
    pub member: &'a Member,
    pub state: State,
    pub protection: Protection,
    pub processes: Vec<&'a Worker>,
    /// Those that take jobs, and have not just been told.
    pub taking: Vec<&'a Worker>,
    /// Told to take no more, it would stop. If not, it can go only while it is idle.
    pub heeds: bool,
}

impl<'a> Host<'a> {
    pub fn of(member: &'a Member, processes: Vec<&'a Worker>, protection: Protection, exit: Exit, now: Time) -> Self {
        let told_for = |process: &Worker| process.noted_for(NoteKind::Told, now);
        let takes = |it: &&Worker| it.state == WorkerState::Taking && told_for(it).is_none_or(|it| it > HEARD_WITHIN);
        let taking: Vec<_> = processes.iter().copied().filter(takes).collect();

        let was_restarted = !taking.is_empty() && processes.iter().any(|process| process.has_ended());
        let is_deaf = taking.iter().any(|process| told_for(process).is_some());
        let heeds = exit != Exit::WhileIdle && !was_restarted && !is_deaf;
        let was_told = heeds && processes.iter().any(|process| told_for(process).is_some());
        let is_forsaken = processes.iter().all(|it| it.noted_for(NoteKind::Found, now) > Some(TIME_TO_RESTART));
        let is_spent = processes.iter().all(|process| is_spent(process, now));

        let state = match member.lifecycle {
            Lifecycle::Starting => State::Starting,
            Lifecycle::Departing => State::Departing,
            Lifecycle::Serving if processes.is_empty() => State::Unseen,
            Lifecycle::Serving if is_spent && (was_told || is_forsaken) => State::Done,
            Lifecycle::Serving if was_told => State::Finishing,
            Lifecycle::Serving if taking.is_empty() => State::Paused,
            Lifecycle::Serving => State::Working,
        };
        Self { member, state, protection, processes, taking, heeds }
    }

    pub fn holds(&self) -> u32 {
        self.processes.iter().map(|process| process.holds).sum()
    }

    /// It counts toward the fleet's size, but is no capacity.
    pub fn is_quiet(&self) -> bool {
        matches!(self.state, State::Paused | State::Finishing | State::Done)
    }

    /// It is neither booting nor crashing, yet shows no worker.
    pub fn stays_unseen(&self, now: Time) -> bool {
        self.state == State::Unseen && self.member.started.is_none_or(|at| now - at >= SEEN_WITHIN)
    }

    /// Stopping it would cost no job, now or later.
    pub fn is_spent(&self, now: Time) -> bool {
        self.is_quiet() && self.processes.iter().all(|process| is_spent(process, now))
    }
}

fn is_spent(process: &Worker, now: Time) -> bool {
    match process.state {
        WorkerState::Taking | WorkerState::Signalled => false,
        WorkerState::Quiet => process.holds == 0,
        WorkerState::Ended(at) => now - at >= RESTARTED_WITHIN,
    }
}
