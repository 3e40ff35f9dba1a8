//! Decisions: a snapshot and memory in, a plan and new memory out.
//!
//! `estimate` forms beliefs, `propose` turns them into reasons to want workers, and `limit` has the last word.

mod calendar;
mod direct;
mod drain;
pub mod estimate;
pub mod history;
pub mod hosts;
mod late;
mod ledger;
mod limit;
mod memory;
mod propose;
mod retarget;
mod steps;
mod tasks;
#[cfg(test)]
mod tests;
mod warn;

use self::drain::Roll;
pub use self::drain::processes_on;
pub use self::memory::{Memory, Recalled};
use crate::metric::{self, EffectiveBounds, Work};
use crate::model::{Action, Bounds, Code, Context, Extra, FleetState, Mode, Plan, Scaler, Snapshot};

/// One tick of one scaler. The function and the simulator both come through here.
pub fn decide(scaler: &Scaler, seen: &Snapshot, memory: &Memory) -> (Plan, Memory) {
    let (mut plan, mut memory) = (Plan::default(), memory.advanced(scaler, seen));
    let frame = limit::frame(scaler, seen, memory.startup.seconds(scaler), &mut plan.reasons);
    let live_target = seen.policy_target.or(memory.target_check.map(|check| check.target));
    plan.target = live_target.or(scaler.metric.target).filter(|_| seen.fleet.is_some());
    measure(scaler, seen, frame, &mut plan);

    let outlooks = estimate::lines(scaler, seen, &mut memory, &mut plan);
    warn::of_queues(scaler, seen, &outlooks, &mut plan);
    if let Some(fleet) = seen.fleet {
        let roll = Roll::call(scaler, seen, fleet);
        let active = tasks::as_ordered(scaler, seen, roll.active(), &memory);
        let proposal = match (&scaler.mode, seen.steps) {
            (Mode::Direct { .. }, _) => {
                Some(direct::size(scaler, seen, active, &roll, &outlooks, &mut memory, &mut plan))
            }
            (Mode::Steps { .. }, rule) => Some(steps::size(scaler, seen, rule, active, &memory, &mut plan.reasons)),
            (Mode::Retarget { retarget, .. }, _) => {
                retarget::check(retarget, seen, &outlooks[0], &mut memory, &mut plan);
                None
            }
            (Mode::Publish { .. } | Mode::Count, _) => None,
        };
        match proposal {
            Some(proposal) => {
                let size = limit::settle(scaler, seen, active, frame, proposal, &mut plan.reasons);
                order(scaler, seen, &roll, frame, size, &mut memory, &mut plan);
                if scaler.writes_size() && size != active.desired {
                    // Noted before the write, since one that times out may still have been carried out.
                    memory.last_resize = Some(seen.now);
                }
            }
            None => expect_of_policy(fleet, &mut plan),
        }
        if scaler.shadow {
            (plan.action, plan.departures) = Default::default();
        }
        memory.note_fleet(scaler, seen, fleet, &mut plan);
        warn::of_fleet(scaler, seen, fleet, &mut memory, &mut plan.reasons);
        plan.extras.extend(seen.hold.map(|_| (Extra::Held, 1.0)));
    }
    plan.history_request = history::curiosity(scaler, seen, &outlooks, &plan);
    let is_blind = seen.has_failed_read() || seen.context == Context::Unreadable;
    plan.unhealthy = is_blind || plan.reasons.iter().any(|reason| reason.code.is_trouble());
    (plan, memory)
}

fn measure(scaler: &Scaler, seen: &Snapshot, frame: EffectiveBounds, plan: &mut Plan) {
    let counts = seen.counts();
    let is_fixed = frame.sheds && Some(frame.bounds.min) == frame.bounds.max && plan.target.is_some();
    if counts.waiting.number().is_none() && !is_fixed {
        return;
    }
    let backlog = counts.total(&scaler.counted);
    let work = Work { backlog, running: counts.running.floor(), is_abandoned: seen.abandoned() > 0 };
    let measure = metric::measure(scaler, work, seen.fleet, plan.target, frame, &mut plan.reasons);
    // With no target, nobody here knows what is growth; a count that was only cut short is at least no false 0.
    let is_growth = plan.target.map_or(!seen.has_failed_read() && backlog > 0.0, |target| measure.value > target);
    let is_partial = seen.is_partial(&scaler.counted);
    plan.measure = (!is_partial || is_growth || is_fixed).then_some(measure);
    if is_partial {
        let why = seen.queues.iter().find_map(|queue| queue.reading.doubt).unwrap_or("a read failed");
        let text =
            format!("Part of the backlog is unknown ({why}), so it counts only where the rest calls for growth.");
        plan.reasons.push(Code::PartialRead.because(text));
    }
}

/// Turns a number of workers that should be taking jobs into what is asked of the fleet.
fn order(
    scaler: &Scaler,
    seen: &Snapshot,
    roll: &Roll,
    frame: EffectiveBounds,
    size: u32,
    memory: &mut Memory,
    plan: &mut Plan,
) {
    let desired = roll.fleet.desired;
    let mut size = drain::depart(scaler, seen, roll, frame, size, memory, plan).unwrap_or(size);
    if scaler.runs_tasks() && scaler.writes_size() {
        size = tasks::carry_out(scaler, seen, desired, size, memory, plan);
    }
    plan.wanted = Some(size);
    plan.action = (size != desired).then_some(Action::Resize(size));
}

fn expect_of_policy(fleet: FleetState, plan: &mut Plan) {
    plan.wanted = plan.measure.and_then(|measure| measure.need);
    // The policy cannot exceed the fleet's own maximum, so that is only reported.
    plan.wanted.map(|need| metric::bounded(need, Bounds { min: 0, max: fleet.max }, &mut plan.reasons));
}
