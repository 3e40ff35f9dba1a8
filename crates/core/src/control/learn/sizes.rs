//! How many workers there were, and how many of them could work, at each moment of the last hours.

use crate::model::{FleetState, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Size {
    pub ordered: u32,
    pub serving: u32,
    /// Beyond the order: protected, or finishing a job on their way out.
    pub lingering: u32,
}

/// From each change on, oldest first.
#[derive(Debug, Clone, Default)]
pub struct Sizes(Vec<(Time, Size)>);

impl Size {
    pub fn all(self) -> u32 {
        self.ordered.saturating_add(self.lingering)
    }
}

impl Sizes {
    /// From what was published, which does not say who was serving.
    pub fn recalled(workers: &[(Time, f64)]) -> Self {
        let size = |workers: f64| Size { ordered: workers as u32, serving: u32::MAX, lingering: 0 };
        Self(workers.iter().map(|&(at, workers)| (at, size(workers))).collect())
    }

    /// With the fleet that a tick found, and the order that it left.
    pub fn with(mut self, at: Time, fleet: FleetState, ordered: u32, horizon: f64) -> Self {
        let lingering = fleet.all.saturating_sub(fleet.desired);
        for (at, ordered) in [(at - 1.0, fleet.desired), (at, ordered)] {
            let size = Size { ordered, serving: fleet.serving, lingering };
            self.0.extend(Some((at, size)).filter(|_| self.0.last().is_none_or(|&(_, last)| last != size)));
        }
        self.0.drain(..self.0.partition_point(|&(then, _)| then <= at - horizon).saturating_sub(1));
        self
    }

    pub fn latest(&self) -> Option<Size> {
        self.0.last().map(|&(_, size)| size)
    }

    /// Those in force at some time from `from` until `to`.
    fn during(&self, from: Time, to: Time) -> impl Iterator<Item = Size> {
        let first = self.0.partition_point(|&(at, _)| at <= from).saturating_sub(1);
        self.0[first..].iter().take_while(move |&&(at, _)| at <= to).map(|&(_, size)| size)
    }

    /// Of the workers at `at`, those that were ordered `startup` or more before. AWS removes the oldest first.
    pub fn started(&self, at: Time, startup: f64) -> Option<u32> {
        let ordered = || self.during(at - startup, at).map(|size| size.ordered);
        let launched: u32 = ordered().zip(ordered().skip(1)).map(|(before, after)| after.saturating_sub(before)).sum();
        Some(ordered().last()?.saturating_sub(launched))
    }

    /// True if the record goes back that far.
    pub fn reaches(&self, time: Time) -> bool {
        self.0.first().is_some_and(|&(at, _)| at <= time)
    }

    pub fn last_growth(&self) -> Option<Time> {
        self.0.windows(2).rfind(|pair| pair[1].1.ordered > pair[0].1.ordered).map(|pair| pair[1].0)
    }

    /// The workers that could hold a job at a past moment. Who was serving is known from the tick that followed.
    pub fn able(&self, at: Time, startup: f64) -> Option<u32> {
        let most = |of: fn(Size) -> u32| self.during(at, at + 60.0).map(of).max();
        Some(self.started(at, startup)?.min(most(|size| size.serving)?).saturating_add(most(|size| size.lingering)?))
    }

    /// The most that can have held a job, allowing for those that were removed in the minute before.
    pub fn most(&self, at: Time) -> Option<u32> {
        self.most_between(at - 60.0, at)
    }

    pub fn most_between(&self, from: Time, to: Time) -> Option<u32> {
        self.during(from, to).map(Size::all).max()
    }

    /// The fewest that there were between two times, if the record goes back that far.
    pub fn least(&self, from: Time, to: Time) -> Option<u32> {
        self.during(from, to).map(Size::all).min().filter(|_| self.reaches(from))
    }

    /// When the order was lowered, unless workers that were meant to stay also went in the `span` that followed.
    pub fn cuts(&self, span: f64) -> impl Iterator<Item = Time> {
        // Workers that were lost first were not cut.
        let is_cut = |before: Size, after: Size| {
            after.ordered < before.ordered && after.serving >= before.serving.min(before.ordered)
        };
        let cuts = self.0.windows(2).filter(move |pair| is_cut(pair[0].1, pair[1].1)).map(|pair| pair[1]);
        let is_alone = move |&(at, cut): &(Time, Size)| {
            self.during(at, at + span).all(|later| later.serving >= later.ordered.min(cut.ordered).min(cut.serving))
        };
        cuts.filter(is_alone).map(|(at, _)| at)
    }
}
