//! One fleet of a scaler, the first or the fallback: reading it, and carrying out a plan for it.

use std::rc::Rc;

use super::context::Tick;
use super::report::Outcome;
use crate::control;
use crate::fleet::{self, FleetReading, KnownMembers, safeguards};
use crate::model::{
    Code, Departures, Failure, Fleet, FleetReport, Need, Plan, Reading, Result, Safeguards, Scaler, Time,
};

/// Workers are taken away only on a reading that is younger than this, in seconds.
pub const FRESH_READING: f64 = 2.0;

/// What protects a fleet's jobs is read again once it is this many seconds old.
const SAFEGUARDS_EVERY: f64 = 110.0;

/// What is kept from tick to tick.
#[derive(Default)]
pub struct FleetMemory {
    members: KnownMembers,
    protected_tasks: u32,
    /// Of this task definition.
    stop_timeout: Option<f64>,
    definition: Option<String>,
    safeguards_read_at: Time,
}

/// A fleet that has been read at this tick.
pub struct SeenFleet<'a> {
    tick: &'a Tick<'a>,
    pub fleet: &'a Fleet,
    pub reading: FleetReading,
    memory: &'a mut FleetMemory,
}

impl FleetMemory {
    pub async fn read<'a>(&'a mut self, tick: &'a Tick<'a>, fleet: &'a Fleet) -> Result<SeenFleet<'a>> {
        Ok(SeenFleet { reading: tick.fleets.read(fleet, &mut self.members).await?, tick, fleet, memory: self })
    }
}

impl SeenFleet<'_> {
    /// Adds what the scaler needs beyond the size. It fails if the members cannot be listed.
    pub async fn complete(&mut self, needs: &[Need<'_>], outcome: &mut Outcome) -> Result<()> {
        let Self { tick, fleet, reading, memory } = self;
        if let Fleet::Asg(name) = fleet
            && needs.contains(&Need::Refusals(fleet))
            && reading.refusal.is_none()
            && reading.state.launched() < reading.state.desired
        {
            let read = fleet::asg::refusal(&tick.services.aws, name);
            let read = tick.read_by.halfway().limit("reading its activities", &fleet, read).await;
            reading.refusal = or_warn(read, Code::Refused, outcome).flatten();
        }
        if needs.contains(&Need::Members(fleet)) {
            let members = tick.fleets.named_members(fleet, reading, &mut memory.members).await;
            reading.members = members.inspect_err(|_| reading.members.clear())?;
        }
        Ok(())
    }

    pub fn report(&self) -> FleetReport<'_> {
        FleetReport {
            state: self.reading.state,
            members: &self.reading.members,
            refusal: self.reading.refusal.as_ref(),
        }
    }

    pub fn safeguards(&self) -> Safeguards {
        let Self { reading, memory, .. } = self;
        Safeguards {
            protected: reading.protected.max(memory.protected_tasks),
            stop_timeout: memory.stop_timeout.filter(|_| memory.definition == reading.definition),
        }
    }

    /// Returns whether they were due to be read.
    pub async fn update_safeguards(&mut self, outcome: &mut Outcome) -> bool {
        let Self { tick, fleet, reading, memory } = self;
        if (0.0..SAFEGUARDS_EVERY).contains(&(tick.now - memory.safeguards_read_at)) {
            return false;
        }
        let protected = safeguards::protected_tasks(&tick.services.aws, fleet);
        let stop_timeout = safeguards::stop_timeout(&tick.services.aws, fleet, reading.definition.as_deref());
        let (protected, stop_timeout) = tokio::join!(
            tick.read_by.limit("looking for protection", &fleet, protected),
            tick.read_by.limit("reading its stopTimeout", &fleet, stop_timeout),
        );
        memory.protected_tasks = or_warn(protected, Code::SafeguardsUnread, outcome).unwrap_or(0);
        memory.stop_timeout = or_warn(stop_timeout, Code::SafeguardsUnread, outcome);
        memory.definition = reading.definition.clone();
        memory.safeguards_read_at = tick.now;
        true
    }

    /// Protects, tells, looks once more, and only then takes workers away. Returns the plan as far as it stood, and
    /// what failed. A failure never keeps the fleet from growing.
    pub async fn resize(
        &mut self,
        scaler: &Scaler,
        queues: &[(usize, Rc<Reading>)],
        mut plan: Plan,
    ) -> (Plan, Vec<Failure>) {
        if plan.action.is_none() && plan.departures == Departures::default() {
            return (plan, Vec::new());
        }
        let Self { tick, fleet, .. } = *self;
        let (aws, desired) = (&tick.services.aws, self.reading.state.desired);
        let protected =
            tick.write_by.halfway().limit("protecting tasks", fleet, fleet::protect(aws, fleet, &plan.departures));
        let mut failures = Vec::from_iter(protected.await.err());
        failures.extend(self.tell(scaler, queues, plan.departures.clone()).await.err());
        if !failures.is_empty() && !plan.departures.sheds {
            plan = control::without_removals(plan, desired, "A call failed");
        } else if !plan.departures.idle.is_empty() {
            let last_look = tick.queues.again(tick.write_by.within(FRESH_READING)).read_all(scaler).await;
            let last_look: Option<Vec<_>> = last_look.iter().map(|reading| reading.as_deref().ok()).collect();
            plan = control::confirmed(plan, &self.reading.members, last_look.as_deref(), desired);
        }
        if plan.action.is_some() || !plan.departures.remove.is_empty() {
            let has_fallback = scaler.fallback.as_ref().is_some_and(|fallback| fallback.fleet != *fleet);
            let write =
                fleet::carry_out(aws, fleet, &self.reading, &plan, has_fallback, &mut self.memory.members, tick.now);
            failures.extend(tick.write_by.limit("resizing", fleet, write).await.err());
        }
        (plan, failures)
    }

    /// Queues on one server list the same processes, and each is told once.
    async fn tell(&self, scaler: &Scaler, queues: &[(usize, Rc<Reading>)], mut departures: Departures) -> Result<()> {
        let round = self.tick.queues.again(self.tick.write_by.halfway());
        for (place, reading) in queues {
            let [quieten, found, forget] = [&mut departures.quieten, &mut departures.found, &mut departures.forget]
                .map(|ids| ids.extract_if(.., |id| reading.workers.iter().any(|worker| worker.id == *id)).collect());
            let own = Departures { quieten, found, forget, ..Departures::default() };
            round.tell(&scaler.queues[*place].source, self.fleet, &own).await?;
        }
        Ok(())
    }
}

/// For a read without which the scaler is only slower to act. That is no reason to fail the invocation.
fn or_warn<T>(read: Result<T>, code: Code, outcome: &mut Outcome) -> Option<T> {
    read.map_err(|failure| outcome.reasons.push(code.because(failure.to_string()))).ok()
}
