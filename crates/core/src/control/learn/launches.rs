//! Standalone tasks. ECS keeps no desired count for them and replaces none, so their fate is followed here.

use crate::model::Time;

/// A task that ends within this many seconds of its start-up has died as it started.
const INFANCY: f64 = 180.0;

/// Launches that died once may have been unlucky.
const CRASHING_AFTER: u32 = 2;

#[derive(Debug, Clone, Copy, Default)]
pub struct Launches {
    pub ordered: u32,
    last: Option<Launch>,
    /// Launches in a row that died.
    deaths: u32,
    /// When the last launch was made, whatever became of it.
    pub launched_at: Time,
    waiting: f64,
}

#[derive(Debug, Clone, Copy)]
struct Launch {
    at: Time,
    /// With no more tasks than this, most of the launch has gone.
    dead_at: u32,
}

impl Launches {
    pub fn recalled(ordered: u32) -> Self {
        Self { ordered, ..Self::default() }
    }

    pub fn seeing(self, now: Time, live: u32, waiting: f64, startup: f64) -> Self {
        // Tasks that end by design are told apart by the backlog: it falls, or there was none.
        let is_moving = waiting < self.waiting || (self.waiting == 0.0 && waiting > 0.0);
        let afresh = Self { waiting, last: None, deaths: 0, ..self };
        match self.last {
            _ if is_moving => afresh,
            Some(launch) if now - launch.at > startup + INFANCY => afresh,
            Some(launch) if live <= launch.dead_at && now > launch.at => Self { deaths: self.deaths + 1, ..afresh },
            _ => Self { waiting, ..self },
        }
    }

    pub fn ordering(self, now: Time, live: u32, ordered: u32) -> Self {
        let launch = || Launch { at: now, dead_at: live + (ordered - live - 1) / 2 };
        let last = if ordered == live { self.last } else { (ordered > live).then(launch) };
        Self { ordered, last, launched_at: if ordered > live { now } else { self.launched_at }, ..self }
    }

    pub fn is_crashing(self) -> bool {
        self.deaths >= CRASHING_AFTER
    }
}
