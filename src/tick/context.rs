//! What every part of one tick shares.

use std::cell::Cell;

use super::holds::HoldCache;
use crate::config::Config;
use crate::fleet::Inspection;
use crate::io::Services;
use crate::io::aws::Quota;
use crate::io::clock::Deadline;
use crate::io::sharing::Once;
use crate::model::{Result, Time};
use crate::source::Round;

/// Reads of CloudWatch in one tick for scalers that are not about to change anything.
const ROUTINE_READS: usize = 400;

/// The share of the time for reading that CloudWatch's quota may fill.
const QUOTA_SHARE: f64 = 0.5;

pub struct Tick<'a> {
    pub services: &'a Services,
    pub config: &'a Config,
    pub dry_run: bool,
    pub now: Time,
    pub read_by: Deadline,
    pub write_by: Deadline,
    pub queues: Round<'a>,
    pub fleets: Inspection<'a>,
    pub holds: &'a HoldCache,
    pub parameters: Once<String, Result<String>>,
    pub allowance: Allowance,
}

impl Tick<'_> {
    /// Read once, however many scalers name it.
    pub async fn parameter(&self, name: &str) -> Result<String> {
        let read = || self.read_by.limit("ssm:GetParameter", name, self.services.aws.parameter(name));
        self.parameters.get(name.to_owned(), read).await
    }
}

/// Reads of history that this tick still has room for. What does not fit waits for a later tick.
pub struct Allowance {
    routine: Cell<usize>,
    urgent: Cell<usize>,
}

impl Allowance {
    pub fn until(deadline: Deadline) -> Self {
        let (burst, per_second) = Quota::MetricReads.rate();
        let all = burst + (per_second as f64 * deadline.seconds_left() * QUOTA_SHARE) as usize;
        let routine = ROUTINE_READS.min(all / 4);
        Self { routine: routine.into(), urgent: (all - routine).into() }
    }

    /// The last taker may overdraw, so that even the largest scaler gets its turn.
    pub fn take(&self, reads: usize, is_urgent: bool) -> bool {
        let left = if is_urgent && self.urgent.get() > 0 { &self.urgent } else { &self.routine };
        reads == 0 || left.replace(left.get().saturating_sub(reads)) > 0
    }
}
