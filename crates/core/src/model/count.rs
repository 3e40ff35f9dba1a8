//! Numbers of messages, each saying how well it is known.

use std::iter::Sum;
use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In JSON it is its number, or null.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Count {
    Exactly(u64),
    /// A bounded read ended early, or part of a sum is unknown.
    AtLeast(u64),
    /// This kind of queue never shows it.
    #[default]
    NotOffered,
    Failed,
}

impl Count {
    pub fn of(seen: u64, is_all: bool) -> Self {
        if is_all { Self::Exactly(seen) } else { Self::AtLeast(seen) }
    }

    pub fn number(self) -> Option<u64> {
        match self {
            Self::Exactly(number) | Self::AtLeast(number) => Some(number),
            Self::NotOffered | Self::Failed => None,
        }
    }

    /// What is surely there. It may justify more workers, but never fewer.
    pub fn floor(self) -> f64 {
        self.number().unwrap_or(0) as f64
    }

    pub fn may_be_higher(self) -> bool {
        matches!(self, Self::AtLeast(_) | Self::Failed)
    }
}

/// A sum keeps the weaker knowledge.
impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self.number(), other.number()) {
            (Some(a), Some(b)) => Self::of(a.saturating_add(b), !self.may_be_higher() && !other.may_be_higher()),
            (Some(known), None) | (None, Some(known)) => Self::AtLeast(known),
            (None, None) if self == other => self,
            (None, None) => Self::Failed,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    Running,
    Delayed,
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::Waiting, Self::Running, Self::Delayed];
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, derive_more::Add)]
pub struct Counts {
    /// A worker could take these now.
    pub waiting: Count,
    /// Taken, by a worker that is not known to be dead.
    pub running: Count,
    /// Not to be taken until their time comes.
    pub delayed: Count,
}

impl Counts {
    pub const FAILED: Self = Self { waiting: Count::Failed, running: Count::Failed, delayed: Count::Failed };

    pub fn exactly([waiting, running, delayed]: [u64; 3]) -> Self {
        Self { waiting: Count::Exactly(waiting), running: Count::Exactly(running), delayed: Count::Exactly(delayed) }
    }

    pub fn only_waiting(waiting: u64) -> Self {
        Self { waiting: Count::Exactly(waiting), ..Self::default() }
    }

    pub fn of(self, stage: Stage) -> Count {
        match stage {
            Stage::Waiting => self.waiting,
            Stage::Running => self.running,
            Stage::Delayed => self.delayed,
        }
    }

    /// The messages that are surely in these stages.
    pub fn total(self, stages: &[Stage]) -> f64 {
        Stage::ALL.iter().filter(|stage| stages.contains(stage)).fold(0.0, |sum, &stage| sum + self.of(stage).floor())
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.reduce(Self::add).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::Count::*;

    #[test]
    fn a_sum_keeps_the_weaker_knowledge() {
        for (a, b, sum) in [
            (Exactly(2), Exactly(3), Exactly(5)),
            (Exactly(2), AtLeast(3), AtLeast(5)),
            (Exactly(2), NotOffered, AtLeast(2)),
            (Exactly(2), Failed, AtLeast(2)),
            (NotOffered, NotOffered, NotOffered),
            (NotOffered, Failed, Failed),
        ] {
            assert_eq!((a + b, b + a), (sum, sum));
        }
    }
}
