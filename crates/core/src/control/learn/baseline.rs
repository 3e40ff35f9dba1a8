//! The smallest fleet that was seen to be slow, for no known cause. One of twice its size may be tried against it, in
//! the same backlog or in the next: so a queue that has only batches learns its duration too.

use super::account::{Entry, total};
use super::crowding::Claim;
use super::evidence::{ALIKE, Block, Response};

/// Its size is in slots, and its count is of completions.
#[derive(Debug, Clone, Copy)]
pub struct Baseline(pub Block);

impl Baseline {
    /// Of the last backlog in the account.
    pub fn latest(entries: &[Entry], claim: Claim) -> Option<Self> {
        let mut runs = entries.chunk_by(|a, b| a.is_pressed() == b.is_pressed());
        let run = runs.find(|run| run.len() > 1 && run[0].is_pressed())?;
        let steady: Vec<_> = run.iter().copied().filter(|entry| !entry.has_jumped()).collect();
        let slow = claim.since_onset(&steady);
        let block = Block { size: total(slow, Entry::busy) / slow.len() as f64, ..claim.completions(slow) };
        Some(Self(block)).filter(|latest| latest.is_slower_than(claim.proven))
    }

    pub fn is_slower_than(self, duration: f64) -> bool {
        let Self(Block { size, rate, error, is_whole, .. }) = self;
        is_whole && 60.0 * size > ALIKE * duration * (rate + error)
    }

    /// A larger fleet never takes its place, so that trials do not build on each other.
    pub fn or_smaller(self, latest: Self) -> Self {
        if latest.0.size <= self.0.size { latest } else { self }
    }

    /// The seconds that a message takes, if the trial has shown that completions follow the fleet's size.
    pub fn proven_by(self, latest: Self) -> Option<f64> {
        if let Response::Follows(smaller) = latest.0.against(self.0)? { Some(smaller.duration()) } else { None }
    }

    /// Behind a bottleneck, half of its fleet would have done as well. So no trial exceeds it.
    pub fn uncrowded(self, proven: f64) -> Self {
        Self(Block { size: self.0.rate * proven / 60.0, ..self.0 })
    }
}
