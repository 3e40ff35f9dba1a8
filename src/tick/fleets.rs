//! One fleet of a scaler, from tick to tick: the first, or the fallback.

use super::context::Tick;
use super::report::Outcome;
use crate::fleet::{self, FleetReading, KnownMembers};
use crate::model::{Code, Failure, Fleet, Need, Result, Safeguards, Time};

/// What protects a fleet's jobs is read again once it is this many seconds old.
const SAFEGUARDS_EVERY: f64 = 110.0;

#[derive(Default)]
pub struct Watch {
    pub known_members: KnownMembers,
    safeguards: Safeguards,
    safeguards_read_at: Time,
}

impl Watch {
    pub async fn read(&mut self, tick: &Tick<'_>, fleet: &Fleet) -> Result<FleetReading> {
        tick.fleets.read(fleet, &mut self.known_members).await
    }

    /// Adds what the scaler needs beyond the size. It fails if the members cannot be listed.
    pub async fn complete(
        &mut self,
        tick: &Tick<'_>,
        fleet: &Fleet,
        needs: &[Need<'_>],
        found: &mut FleetReading,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if let Fleet::Asg(name) = fleet
            && needs.contains(&Need::Refusals(fleet))
            && found.state.launched() < found.state.desired
        {
            let read = Box::pin(fleet::asg::refusal(&tick.services.aws, name));
            let read = tick.read_by.halfway().limit("reading its activities", fleet, read).await;
            found.refusal = or_warn(read, Code::Refused, outcome);
        }
        if needs.contains(&Need::Members(fleet)) {
            let members = Box::pin(tick.fleets.named_members(fleet, found, &mut self.known_members)).await;
            found.members = members.inspect_err(|_| found.members.clear())?;
        }
        Ok(())
    }

    pub fn safeguards(&self, found: &FleetReading) -> Safeguards {
        found.with(self.safeguards)
    }

    /// Returns whether they were due to be read.
    pub async fn update_safeguards(&mut self, tick: &Tick<'_>, fleet: &Fleet, outcome: &mut Outcome) -> bool {
        if (0.0..SAFEGUARDS_EVERY).contains(&(tick.now - self.safeguards_read_at)) {
            return false;
        }
        let read = Box::pin(fleet::safeguards::read(&tick.services.aws, fleet));
        let read = tick.read_by.limit("looking for protection", fleet, read).await;
        (self.safeguards, self.safeguards_read_at) = (or_warn(read, Code::SafeguardsUnread, outcome), tick.now);
        true
    }
}

/// For a read without which the scaler is only slower to act. That is no reason to fail the invocation.
fn or_warn<T: Default>(read: Result<T>, code: Code, outcome: &mut Outcome) -> T {
    read.inspect_err(|failure: &Failure| outcome.reasons.push(code.because(failure.to_string()))).unwrap_or_default()
}
