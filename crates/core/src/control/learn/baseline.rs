//! The smallest fleet that was seen to be slow, for no known cause. One of twice its size may be tried against it, in
//! the same backlog or in the next: so a queue that has only batches learns its duration too.

use super::account::Entry;
use super::crowding::{Claim, steady};
use super::evidence::{ALIKE, Block, Response};

#[derive(Debug, Clone, Copy)]
pub struct Baseline {
    /// Its size is in slots, and its count is of completions.
    pub block: Block,
    is_bottleneck: bool,
}

impl Baseline {
    /// Of the last backlog in the account.
    pub fn latest(entries: &[Entry], claim: Claim) -> Option<Self> {
        let mut runs = entries.chunk_by(|a, b| a.is_pressed() == b.is_pressed());
        let run = runs.find(|run| run.len() > 1 && run[0].is_pressed())?;
        let block = claim.completions(claim.since_onset(&steady(run)));
        Some(Self { block, is_bottleneck: false }).filter(|latest| latest.stands(claim.proven))
    }

    /// Until the `proven` duration has risen to explain it.
    pub fn stands(self, proven: f64) -> bool {
        let Block { size, rate, error, is_whole, .. } = self.block;
        match self.is_bottleneck {
            true => ALIKE * self.block.duration() > proven,
            false => is_whole && 60.0 * size > ALIKE * proven * (rate + error),
        }
    }

    /// A larger fleet never takes its place, so that trials do not build on each other. One that completed no more has
    /// found a bottleneck.
    pub fn then(self, latest: Self, proven: f64) -> Self {
        match latest.block.against(self.block) {
            Some(Response::Level) if !self.is_bottleneck => latest.uncrowded(proven),
            _ if latest.block.size <= self.block.size => latest,
            _ => self,
        }
    }

    /// The seconds that a message takes, if the trial has shown that completions follow the fleet's size.
    pub fn proven_by(self, latest: Self) -> Option<f64> {
        let Response::Follows(smaller) = latest.block.against(self.block)? else { return None };
        Some(smaller.duration())
    }

    /// Behind a bottleneck, the slots that it can feed would have done as well. So a trial starts from those.
    pub fn uncrowded(self, proven: f64) -> Self {
        Self { block: Block { size: self.block.rate * proven / 60.0, ..self.block }, is_bottleneck: true }
    }
}
