//! A number that changes now and then, such as a fleet's size.

use crate::model::Time;

/// Each value holds from its time until the next. The oldest is first.
#[derive(Debug, Clone, Default)]
pub struct Timeline(pub Vec<(Time, f64)>);

impl Timeline {
    /// It replaces any later values, and those that ended over `keep` seconds before are forgotten.
    pub fn set(&mut self, at: Time, value: f64, keep: f64) {
        self.0.retain(|&(then, _)| then < at);
        if self.latest() != Some(value) {
            self.0.push((at, value));
        }
        self.0.drain(..self.index(at - keep));
    }

    pub fn latest(&self) -> Option<f64> {
        Some(self.0.last()?.1)
    }

    fn index(&self, at: Time) -> usize {
        self.0.partition_point(|&(then, _)| then <= at).saturating_sub(1)
    }

    /// `None` before the record begins.
    pub fn at(&self, at: Time) -> Option<f64> {
        self.0.get(self.index(at)).filter(|(then, _)| *then <= at).map(|&(_, value)| value)
    }

    /// Every value from that time until now, as far as the record goes back.
    pub fn since(&self, from: Time) -> impl Iterator<Item = f64> {
        self.0[self.index(from)..].iter().map(|&(_, value)| value)
    }

    /// Each change after that time: when it was, and from what to what.
    pub fn changes(&self, from: Time) -> impl Iterator<Item = (Time, f64, f64)> {
        self.0[self.index(from)..].windows(2).map(|pair| (pair[1].0, pair[0].1, pair[1].1))
    }

    /// Of a fleet's workers at a time, those that came `startup` seconds or more before. AWS removes the oldest first.
    pub fn started(&self, at: Time, startup: f64) -> Option<f64> {
        let recent = self.changes(at - startup).take_while(|&(then, ..)| then <= at);
        let booting: f64 = recent.map(|(_, before, after)| (after - before).max(0.0)).sum();
        Some((self.at(at)? - booting).max(0.0))
    }
}
