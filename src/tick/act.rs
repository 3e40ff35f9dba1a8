//! Carrying out a plan: protect, tell, look once more, and only then take workers away.

use std::rc::Rc;

use futures_util::future::join_all;

use super::context::Tick;
use crate::control;
use crate::fleet::{self, FleetReading, KnownMembers};
use crate::model::{Departures, Failure, Fleet, Plan, Reading, Result, Scaler};
use crate::source::{ReadOptions, Round};

/// Workers are taken away only on a reading that is younger than this, in seconds.
pub const FRESH_READING: f64 = 2.0;

/// Returns the plan as far as it stood, and what failed. A failure never keeps the fleet from growing.
pub async fn resize(
    tick: &Tick<'_>,
    (scaler, fleet): (&Scaler, &Fleet),
    (readings, found): (&[(usize, Rc<Reading>)], &FleetReading),
    mut plan: Plan,
    known_members: &mut KnownMembers,
) -> (Plan, Vec<Failure>) {
    if plan.action.is_none() && plan.departures == Departures::default() {
        return (plan, Vec::new());
    }
    let (aws, desired) = (&tick.services.aws, found.state.desired);
    let protected =
        tick.write_by.halfway().limit("protecting tasks", fleet, fleet::protect(aws, fleet, &plan.departures));
    let mut failures = Vec::from_iter(protected.await.err());
    failures.extend(tell(tick, scaler, fleet, readings, plan.departures.clone()).await.err());

    if !failures.is_empty() && !plan.departures.sheds {
        plan = control::without_removals(plan, desired, "A call failed");
    } else if !plan.departures.idle.is_empty() {
        let again = Round::new(tick.services, tick.connections, tick.write_by.within(FRESH_READING));
        let last_look =
            join_all(scaler.sources().map(|source| Box::pin(again.read(source, ReadOptions::of(scaler))))).await;
        let last_look: Option<Vec<_>> = last_look.iter().map(|reading| reading.as_deref().ok()).collect();
        plan = control::confirmed(plan, &found.members, last_look.as_deref(), desired);
    }
    if plan.action.is_some() || !plan.departures.remove.is_empty() {
        let has_fallback = scaler.fallback.as_ref().is_some_and(|fallback| fallback.fleet != *fleet);
        let write = Box::pin(fleet::carry_out(aws, (fleet, found), &plan, has_fallback, known_members, tick.now));
        failures.extend(tick.write_by.limit("resizing", fleet, write).await.err());
    }
    (plan, failures)
}

/// Queues on one server list the same processes, and each is told once.
async fn tell(
    tick: &Tick<'_>,
    scaler: &Scaler,
    fleet: &Fleet,
    readings: &[(usize, Rc<Reading>)],
    mut departures: Departures,
) -> Result<()> {
    let round = Round::new(tick.services, tick.connections, tick.write_by.halfway());
    for (place, reading) in readings {
        let [quieten, found, forget] = [&mut departures.quieten, &mut departures.found, &mut departures.forget]
            .map(|ids| ids.extract_if(.., |id| reading.workers.iter().any(|worker| worker.id == *id)).collect());
        let own = Departures { quieten, found, forget, ..Departures::default() };
        round.tell(&scaler.queues[*place].source, fleet, &own).await?;
    }
    Ok(())
}
