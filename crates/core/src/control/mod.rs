//! Decisions: a snapshot and memory in, a plan and new memory out.
//!
//! A size comes from five stages, each of which returns a value and changes nothing. `learn` forms beliefs, `want`
//! lists the reasons for workers, `cap` lists why more would not help, `resolve` picks the one term that binds, and
//! `place` says which workers come and go.

mod beliefs;
mod bounds;
mod cap;
pub mod hosts;
mod late;
mod learn;
mod members;
mod place;
mod publish;
mod removals;
mod request;
mod resolve;
mod retarget;
pub mod scale_in;
mod steps;
mod stuck;
#[cfg(test)]
mod tests;
mod want;
mod warn;

use self::beliefs::Beliefs;
pub use self::learn::{Memory, Recalled, is_fresh, replayed};
pub use self::members::Directory;
pub use self::place::{confirmed, without_removals};
use crate::metric::EffectiveBounds;
use crate::model::{
    Action, Code, Context, Extra, FleetState, Measure, Mode, Order, Plan, ScaleIn, Scaler, Side, Snapshot,
    whole_workers,
};

/// One tick of one scaler. The function and the simulator both come through here.
pub fn decide(scaler: &Scaler, seen: &Snapshot, memory: &Memory) -> (Plan, Memory) {
    let (beliefs, memory) = learn::learn(scaler, seen, memory);
    let (limits, of_limits) = bounds::in_force(scaler, seen, &beliefs.fleet);
    let target = seen.policy_target.or(memory.target_check.map(|check| check.target)).or(scaler.metric.target);
    let target = target.filter(|_| seen.fleet.is_some());
    let (measure, of_measure) = publish::backlog_metric(scaler, seen, &beliefs, target, limits);

    let unguarded =
        |measure: Measure| Some(whole_workers(measure.backlog / scaler.slots / target?).max(limits.bounds.min));
    let tracked = || {
        (
            publish::tracked(seen, measure),
            measure.and_then(|it| if scaler.scale_in == ScaleIn::WhenSafe { unguarded(it) } else { it.need }),
        )
    };
    let ((plan, needed), memory) = match &scaler.mode {
        Mode::Direct { .. } | Mode::Steps { .. } => (size(scaler, seen, &beliefs, limits), memory),
        Mode::Publish { .. } | Mode::Count => (tracked(), memory),
        Mode::Retarget { retarget, .. } => {
            let check = retarget::check(retarget, seen, &beliefs.queues[0], memory.target_check);
            let (plan, needed) = tracked();
            let reasons = [check.reasons, plan.reasons].concat();
            ((Plan { action: check.action, reasons, ..plan }, needed), Memory { target_check: check.last, ..memory })
        }
    };
    let plan = if scaler.shadow { Plan { action: None, departures: Default::default(), ..plan } } else { plan };
    let (surplus_since, stuck) = stuck::check(scaler, seen, &beliefs, &memory, needed);
    let (removed, last_order) = removals::unsafe_removals(scaler, &beliefs, &plan, memory.last_order);
    let memory = Memory { surplus_since, last_order: Some(last_order), ..memory.after(scaler, seen, &beliefs, &plan) };

    let found = [of_limits, of_measure, warn::of_beliefs(scaler, &beliefs), warn::of_queues(scaler, seen, &beliefs)];
    let found = found.concat();
    // A trouble is reported whether or not its cap binds, and only once.
    let decided = plan.reasons.iter().filter(|reason| !found.contains(reason)).cloned().collect();
    let assumed = (scaler.scale_in == ScaleIn::WhenSafe && beliefs.busy > 0).then(|| beliefs.risk.assumption());
    let is_counted = removed > 0 && scaler.extras().any(|extra| extra == Extra::UnsafeRemovals);
    let last = assumed.into_iter().chain(stuck).chain(is_counted.then(|| removals::reason(scaler, &beliefs, removed)));
    let reasons = [found, decided, last.collect(), warn::of_fleet(scaler, seen, &beliefs)].concat();
    let is_unsure = !beliefs.risk.may_busy_worker_go() || scaler.grace.or(seen.safeguards.stop_timeout).is_none();
    let seeks_safeguards = is_unsure && beliefs.busy > 0 && (would_shrink(seen, &beliefs, &plan) || removed > 0);
    let plan = Plan { seeks_safeguards, ..plan };
    let is_blind = seen.has_failed_read() || seen.context == Context::Unreadable;
    let is_measured = (matches!(scaler.mode, Mode::Direct { .. }) || scaler.remembers_unseen_jobs())
        && !seen.is_partial(&scaler.counted);
    let mut extras = publish::extras(scaler, seen, &beliefs, &memory, &plan);
    extras.extend(is_counted.then_some((Extra::UnsafeRemovals, removed.into())));
    let plan = Plan {
        measure,
        target,
        duration: beliefs.queues.first().map(|queue| queue.pace.proven),
        demand: is_measured.then_some(beliefs.demand),
        unhealthy: is_blind || reasons.iter().any(|reason| reason.code.is_trouble()),
        oldest_seconds: seen.queues.iter().filter_map(|queue| queue.age).reduce(f64::max),
        extras,
        history_request: request::history(scaler, seen, &beliefs, &plan),
        reasons,
        ..plan
    };
    (plan, memory)
}

/// Workers are leaving, or might if the busy ones were safe.
fn would_shrink(seen: &Snapshot, beliefs: &Beliefs, plan: &Plan) -> bool {
    let (fleet, busy) = (beliefs.fleet.found, beliefs.workers_for(seen.counts().running.floor()));
    let has_spare = plan.wanted <= Some(fleet.serving) && busy < fleet.serving;
    has_spare || fleet.all > fleet.desired || plan.bound_by == Some(Code::Busy)
}

/// With the size that the fleet would have if nothing were in the way.
fn size(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, limits: EffectiveBounds) -> (Plan, Option<u32>) {
    let (wants, caps): (_, Vec<_>) = match scaler.mode {
        Mode::Steps { .. } => {
            let caps = cap::crashes(beliefs).into_iter().chain(steps::cap(scaler, seen, limits));
            (steps::wants(scaler, seen, beliefs), caps.collect())
        }
        _ => {
            let budget = cap::budget(scaler, seen, beliefs).filter(|_| seen.hold.is_none());
            (want::all(scaler, beliefs, Side::First), budget.into_iter().chain(cap::all(scaler, beliefs)).collect())
        }
    };
    let resolved = |wants: Vec<_>| {
        let wants: Vec<_> = wants.into_iter().chain(want::scheduler(seen)).collect();
        resolve::resolve(scaler, seen, beliefs, limits, &wants, &caps)
    };
    let resolution = resolved(wants);
    let pressing = scaler.fallback.as_ref().map(|_| resolved(want::all(scaler, beliefs, Side::Fallback)));
    let (first, second) = place::place(scaler, seen, beliefs, &resolution, pressing.as_ref());
    let action = |size, fleet: FleetState| (size != fleet.desired && !scaler.shadow).then_some(Action::Resize(size));
    let of_second = second.iter().flat_map(|second| second.reasons.clone());
    let plan = Plan {
        wanted: Some(first.size),
        bound_by: Some(resolution.bound_by),
        action: action(first.size, beliefs.fleet.members.fleet),
        departures: first.departures,
        reasons: resolution.reasons.into_iter().chain(first.reasons).chain(of_second).collect(),
        fallback: second.zip(seen.fallback).map(|(it, found)| Order {
            wanted: it.size,
            action: action(it.size, found.state),
            departures: if scaler.shadow { Default::default() } else { it.departures },
        }),
        ..Plan::default()
    };
    (plan, Some(resolution.needed))
}
