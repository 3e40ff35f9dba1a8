//! Whether waiting work is moving.

use crate::control::history::fresh;
use crate::model::{FleetState, Minute, Time};

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    /// The last tick, and the messages that were waiting then.
    last: Option<(Time, f64)>,
    /// Since when work has been waiting while workers were up.
    pub waiting_since: Option<Time>,
    /// Since when, moreover, there has been no sign of any being done, and no growth.
    pub unmoved_since: Option<Time>,
    /// Single workers that have been added meanwhile.
    pub probes: u32,
    ordered: u32,
}

impl Progress {
    pub fn slope(self, now: Time, waiting: f64) -> Option<f64> {
        let (then, before) = self.last.filter(|&(then, before)| before > 0.0 && waiting > 0.0 && then < now)?;
        Some((waiting - before) / (now - then))
    }

    pub fn next(self, now: Time, waiting: f64, fleet: FleetState, history: &[Minute]) -> Self {
        let last = Some((now, waiting));
        if waiting == 0.0 || fleet.serving == 0 {
            return Self { last, ..Self::default() };
        }
        let is_completing = fresh(history, now).find_map(|minute| minute.completed).is_some_and(|done| done > 0.0);
        let has_moved = is_completing || self.last.is_some_and(|(_, before)| waiting < before);
        Self {
            last,
            waiting_since: self.waiting_since.or(Some(now)),
            unmoved_since: self.unmoved_since.filter(|_| !has_moved && fleet.desired <= self.ordered).or(Some(now)),
            probes: if has_moved { 0 } else { self.probes },
            ordered: fleet.desired,
        }
    }

    /// True if completions are known to have been nil for `nil_for` seconds in which workers had work waiting.
    pub fn is_stalled(self, history: &[Minute], now: Time, startup: f64, nil_for: f64) -> bool {
        let Some(able_since) = self.waiting_since.map(|since| since + startup) else { return false };
        let Some(newest) = fresh(history, now).find(|minute| minute.completed.is_some()) else { return false };
        let was_backlogged = |minute: &Minute| {
            minute.running.is_some_and(|running| running > 0.0) && minute.waiting.is_none_or(|waiting| waiting > 0.0)
        };
        let known = history.iter().rev().skip_while(|minute| minute.start > newest.start);
        let nil_minutes = known.zip(0..).take_while(|&(minute, age)| {
            let unbroken = minute.start == newest.start - f64::from(age) * 60.0;
            unbroken && minute.completed == Some(0.0) && (minute.start >= able_since || was_backlogged(minute))
        });
        nil_minutes.count() as f64 * 60.0 >= nil_for
    }
}
