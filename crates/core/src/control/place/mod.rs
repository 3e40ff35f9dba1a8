//! From a number of workers that should be taking jobs to which members come and go.

mod drain;
mod explain;
mod fallback;
mod moves;
mod placement;
mod protect;
mod zones;

use self::placement::Part;
pub use self::placement::Placement;
use super::beliefs::Beliefs;
use super::members::Directory;
use super::resolve::Resolution;
use crate::model::{Code, Departures, Member, Plan, Reading, Scaler, Snapshot};

/// For the first fleet, and for the fallback.
pub fn place(
    scaler: &Scaler,
    seen: &Snapshot,
    beliefs: &Beliefs,
    resolved: &Resolution,
    pressing: Option<&Resolution>,
) -> (Placement, Option<Placement>) {
    let (fleet, place) = (&beliefs.fleet, |part: Part| place_one(scaler, seen, beliefs, &part, resolved.sheds));
    let second = pressing.and_then(|pressing| fallback::share(scaler, seen, beliefs, pressing));
    // A freeze keeps each fleet's own size, which is not that of the two together.
    let frozen = (second.is_some() && seen.is_frozen()).then_some(fleet.members.fleet.desired);
    let own_max = fleet.members.fleet.max.unwrap_or(u32::MAX);
    let first = scaler.fleet().map(|name| Part {
        fleet: name,
        members: &fleet.members,
        listed: seen.members,
        wanted: frozen.unwrap_or(resolved.size.min(own_max)),
        max: frozen.unwrap_or(resolved.max.min(own_max)),
        is_unfilled: fleet.is_overdue || fleet.supply.delivers.is_some(),
        is_being_replaced: fleet.is_being_replaced,
    });
    let second = second.map(|(part, reasons)| {
        let placement = place(part);
        Placement { reasons: [reasons, placement.reasons].concat(), ..placement }
    });
    (first.map(place).unwrap_or_default(), second)
}

fn place_one(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, part: &Part, sheds: bool) -> Placement {
    // In shadow nobody is told, so nobody would ever be free to go.
    if let Some(exit) = scaler.exit().filter(|_| !scaler.shadow) {
        return drain::place(scaler, seen, beliefs, part, sheds, exit);
    }
    let mut placement = Placement { size: part.wanted, ..Placement::default() };
    // ECS keeps no desired count for standalone tasks, so those that go are always named.
    if part.fleet.is_ecs_tasks() {
        let surplus = part.members.fleet.desired.saturating_sub(part.wanted) as usize;
        placement.departures.remove = part.listed.iter().take(surplus).map(|task| task.id.clone()).collect();
    }
    placement
}

/// A plan that removes idle workers, given a last look at them. That is `None` if it failed or was too slow.
pub fn confirmed(plan: Plan, members: &[Member], last_look: Option<&[&Reading]>, desired: u32) -> Plan {
    let why = match last_look.filter(|readings| !readings.iter().any(|it| it.counts.running.may_be_higher())) {
        None => "The workers could not be read again in time",
        Some(readings) => {
            let directory = Directory::of(readings.iter().flat_map(|reading| &reading.workers));
            let mut idle = members.iter().filter(|member| plan.departures.idle.contains(&member.id));
            if idle.all(|member| directory.on(member).iter().all(|process| process.holds == 0)) {
                return plan;
            }
            "An idle worker has just taken a job"
        }
    };
    without_removals(plan, desired, why)
}

/// The fleet may still grow from `desired`.
pub fn without_removals(plan: Plan, desired: u32, why: &str) -> Plan {
    if !plan.shrinks(desired) {
        return plan;
    }
    let reasons = plan.reasons.into_iter().filter(|reason| reason.code != Code::Remove);
    Plan {
        action: plan.action.filter(|_| plan.wanted > Some(desired)),
        wanted: plan.wanted.max(Some(desired)),
        departures: Departures { remove: Vec::new(), ..plan.departures },
        reasons: reasons.chain([Code::Busy.because(format!("{why}, so no worker is removed at this tick."))]).collect(),
        ..plan
    }
}
