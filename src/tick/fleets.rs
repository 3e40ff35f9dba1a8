//! One fleet of a scaler, from tick to tick: the first, or the fallback.

use super::context::Tick;
use super::report::Outcome;
use crate::fleet::{self, FleetReading, KnownMembers, safeguards};
use crate::model::{Code, Failure, Fleet, Need, Result, Safeguards, Time};

/// What protects a fleet's jobs is read again once it is this many seconds old.
const SAFEGUARDS_EVERY: f64 = 110.0;

#[derive(Default)]
pub struct Watch {
    pub known_members: KnownMembers,
    protected_tasks: u32,
    /// With the task definition that gave it.
    stop_timeout: Option<(Option<String>, f64)>,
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
            && found.refusal.is_none()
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
        let is_current = |(definition, _): &&(_, f64)| *definition == found.definition;
        let stop_timeout = self.stop_timeout.as_ref().filter(is_current).map(|&(_, seconds)| seconds);
        Safeguards { protected: found.protected.max(self.protected_tasks), stop_timeout }
    }

    /// Returns whether they were due to be read.
    pub async fn update_safeguards(
        &mut self,
        tick: &Tick<'_>,
        (fleet, found): (&Fleet, &FleetReading),
        outcome: &mut Outcome,
    ) -> bool {
        if (0.0..SAFEGUARDS_EVERY).contains(&(tick.now - self.safeguards_read_at)) {
            return false;
        }
        let (aws, definition) = (&tick.services.aws, &found.definition);
        let (protected, stop_timeout) = tokio::join!(
            tick.read_by.limit("looking for protection", fleet, Box::pin(safeguards::protected_tasks(aws, fleet))),
            tick.read_by.limit(
                "reading its stopTimeout",
                fleet,
                Box::pin(safeguards::stop_timeout(aws, fleet, definition.as_deref()))
            ),
        );
        self.protected_tasks = or_warn(protected, Code::SafeguardsUnread, outcome);
        let stop_timeout = stop_timeout.map(|seconds| Some((definition.clone(), seconds)));
        self.stop_timeout = or_warn(stop_timeout, Code::SafeguardsUnread, outcome);
        self.safeguards_read_at = tick.now;
        true
    }
}

/// For a read without which the scaler is only slower to act. That is no reason to fail the invocation.
fn or_warn<T: Default>(read: Result<T>, code: Code, outcome: &mut Outcome) -> T {
    read.inspect_err(|failure: &Failure| outcome.reasons.push(code.because(failure.to_string()))).unwrap_or_default()
}
