//! Which of a service's protected tasks leave, where the guard sees no jobs.
//!
//! A deployment has so many places, and its youngest tasks keep them. Each task works that out alone from what ECS
//! shows. Those that are leaving stay the oldest, so no more join them.

use crate::{Command, NEVER, Service, Time, Trouble};

/// The seconds that ECS is given to stop unprotected tasks by itself. A lone task asks ECS this often, and a hundred
/// ask a tenth as often each, so that a thousand make 3 of the account's 20 calls a second.
const SETTLING: f64 = 10.0;

/// Ranking costs two calls for each hundred tasks. A service's tasks take turns, to make this many a second in all.
const RANKING_RATE: f64 = 10.0;

/// The guard steps aside after this many throttled looks in a row, or a third as many that fail otherwise.
const BLIND_AFTER: u32 = 9;

const BLIND: &str = "The guard cannot tell whether ECS wants this task gone, so it leaves the task unprotected. \
                     Until it can, the worker is NOT GUARDED.";

impl Service {
    /// How many tasks of this one's deployment must stay.
    fn places(self) -> u32 {
        let minimum = (self.desired * self.minimum_percent).div_ceil(100);
        self.replacements.map_or(self.desired, |ready| minimum.saturating_sub(ready))
    }

    pub fn has_surplus(self) -> bool {
        self.running > self.places()
    }

    /// Some of the deployment's tasks are to leave, and some to stay.
    pub fn needs_ranking(self) -> bool {
        self.has_surplus() && self.places() > 0
    }
}

#[derive(Default)]
pub struct Surplus {
    /// As last read.
    service: Option<Service>,
    next_look: Time,
    /// Absent while there is no surplus.
    next_ranking: Option<Time>,
    /// In a row.
    failures: u32,
}

impl Surplus {
    pub fn can_see(&self) -> bool {
        self.service.is_some() && self.failures < BLIND_AFTER
    }

    pub fn advance(&mut self, now: Time, out: &mut Vec<Command>) {
        if now >= self.next_look {
            self.next_look = NEVER;
            out.push(Command::DescribeService { ranks: self.next_ranking.is_some_and(|at| now >= at) });
        }
    }

    /// Takes the answer to a look. A task leaves only if it had no place at the look before either.
    pub fn must_leave(&mut self, answer: Result<Service, Trouble>, now: Time, out: &mut Vec<Command>) -> bool {
        let before = self.service;
        match answer {
            Ok(service) => (self.service, self.failures) = (Some(service), 0),
            Err(Trouble::Failed(_)) => self.failures += 1,
            Err(Trouble::Refused(_)) => self.failures += BLIND_AFTER / 3,
        }
        let tasks = self.service.map_or(1.0, |it| f64::from(it.running.max(it.desired).max(1)));
        self.next_look = now + SETTLING * tasks.sqrt() * if self.failures > 0 { 2.0 } else { 1.0 };
        out.extend((self.failures >= BLIND_AFTER).then(|| Command::Warn(BLIND.into())));
        let Ok(service) = answer else { return false };

        let round = tasks * (tasks / 50.0) / RANKING_RATE;
        if !service.has_surplus() {
            self.next_ranking = None;
        } else if self.next_ranking.is_none() {
            // The fraction of the second differs from task to task, and so spreads their turns.
            let turn = now + SETTLING + now.fract() * round;
            (self.next_ranking, self.next_look) = (Some(turn), self.next_look.min(turn));
        } else if service.younger.is_some() {
            self.next_ranking = Some(now + round);
        }
        before.is_some_and(|before| service.younger.unwrap_or(0) >= service.places().max(before.places()))
    }
}
