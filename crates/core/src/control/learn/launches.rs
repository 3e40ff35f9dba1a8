//! Standalone tasks. ECS keeps no desired count for them and replaces none, so their fate is followed here.

use crate::model::{HOUR, Time};

/// A task that ends within this many seconds of its start-up has died as it started.
const INFANCY: f64 = 180.0;

/// While tasks crash, one is tried this many seconds after the last. That doubles with each death, up to an hour.
const FIRST_RETRY: f64 = HOUR / 16.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct Launches {
    pub ordered: u32,
    pub launched_at: Time,
    /// While the last launch is watched: with no more tasks than this, most of it has gone.
    dead_at: Option<u32>,
    /// Launches in a row that died.
    deaths: i32,
    waiting: f64,
}

impl Launches {
    pub fn update(&mut self, now: Time, live: u32, waiting: f64, startup: f64, is_refused: bool) {
        // Tasks that end by design are told apart by the backlog: it falls, or there was none.
        let is_moving = waiting < self.waiting || (self.waiting == 0.0 && waiting > 0.0);
        if is_moving || is_refused || (self.dead_at.is_some() && now - self.launched_at > startup + INFANCY) {
            (self.dead_at, self.deaths) = (None, 0);
        } else if Some(live) <= self.dead_at && now > self.launched_at {
            (self.dead_at, self.deaths) = (None, self.deaths + 1);
        }
        self.waiting = waiting;
    }

    pub fn order(&mut self, now: Time, live: u32, ordered: u32) {
        if ordered > live {
            (self.launched_at, self.dead_at) = (now, Some(live + (ordered - live - 1) / 2));
        } else if ordered < live {
            self.dead_at = None;
        }
        self.ordered = ordered;
    }

    /// Launches that died once may have been unlucky.
    pub fn is_crashing(self) -> bool {
        self.deaths > 1
    }

    pub fn may_relaunch(self, now: Time) -> bool {
        now - self.launched_at >= (FIRST_RETRY * 2f64.powi(self.deaths)).min(HOUR)
    }
}
