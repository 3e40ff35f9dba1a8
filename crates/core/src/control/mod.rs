//! Decisions: a snapshot and memory in, a plan and new memory out.
//!
//! A size comes from five stages. `learn` forms beliefs, `want`
//! lists the reasons for workers, `cap` lists why more would not help, `resolve` picks the one term that binds, and
//! `place` says which workers come and go.

mod backlog;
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
pub use self::learn::{Memory, Recalled, is_fresh};
pub use self::members::Directory;
use self::members::Protection;
pub use self::place::{confirmed, without_removals};
use crate::metric::EffectiveBounds;
use crate::model::{
    Action, Code, Extra, FleetState, Mode, Order, Plan, ScaleIn, Scaler, Side, Snapshot, whole_workers,
};

/// One tick of one scaler. The function and the simulator both come through here.
pub fn decide(scaler: &Scaler, seen: &Snapshot, memory: &Memory) -> (Plan, Memory) {
    let mut memory = memory.resumed(scaler, seen.now);
    let beliefs = learn::learn(scaler, seen, &mut memory);
    let (limits, mut reasons) = bounds::in_force(scaler, seen, &beliefs.fleet);
    let target = seen.policy_target.or(memory.target_check.map(|(_, target)| target)).or(scaler.metric.target);
    let target = target.filter(|_| seen.fleet.is_some());
    let (measure, of_measure) = publish::backlog_metric(scaler, seen, &beliefs, target, limits);
    reasons.extend([of_measure, warn::of_beliefs(scaler, &beliefs), warn::of_queues(scaler, seen, &beliefs)].concat());

    let (mut plan, needed) = if scaler.sets_size() {
        size(scaler, seen, &beliefs, limits, memory.has_recalled)
    } else {
        // Where the fleet is kept for safety's sake, the backlog alone says what is needed.
        let for_backlog = measure.zip(target).filter(|_| scaler.scale_in == ScaleIn::WhenSafe);
        let for_backlog = for_backlog.map(|(it, target)| whole_workers(it.backlog / scaler.slots / target));
        let plan = publish::tracked(seen, measure);
        let needed = for_backlog.map(|workers| workers.max(limits.bounds.min)).or(plan.wanted);
        (plan, needed)
    };
    if let Mode::Retarget { retarget, .. } = &scaler.mode {
        let (action, said) = retarget::check(retarget, seen, &beliefs.queues[0], &mut memory.target_check);
        plan.action = action;
        reasons.extend(said);
    }
    if scaler.shadow {
        (plan.action, plan.departures) = Default::default();
    }
    remember(&mut memory, seen, &beliefs, &plan);

    // A trouble is reported whether or not its cap binds, and only once.
    plan.reasons.retain(|reason| !reasons.contains(reason));
    reasons.append(&mut plan.reasons);
    reasons.extend((scaler.scale_in == ScaleIn::WhenSafe && beliefs.busy > 0).then(|| beliefs.risk.assumption()));
    reasons.extend(stuck::check(scaler, seen, &beliefs, needed, &mut memory.surplus_since));
    let removed = removals::unsafe_removals(scaler, &beliefs, &plan, &mut memory.last_order);
    plan.extras = publish::extras(scaler, seen, &beliefs, memory.has_recalled);
    if removed > 0 && scaler.publishes(Extra::UnsafeRemovals) {
        reasons.push(removals::reason(scaler, &beliefs, removed));
        plan.extras.push((Extra::UnsafeRemovals, removed.into()));
    }
    reasons.extend(warn::of_fleet(scaler, seen, &beliefs));

    let is_unsure = !beliefs.risk.may_busy_worker_go() || scaler.grace.or(seen.safeguards.stop_timeout).is_none();
    plan.seeks_safeguards = is_unsure && beliefs.busy > 0 && (would_shrink(seen, &beliefs, &plan) || removed > 0);
    let is_measured = scaler.mode.is_direct() || scaler.remembers_unseen_jobs();
    let plan = Plan {
        measure,
        target,
        duration: beliefs.queues.first().map(|queue| queue.pace.proven),
        beliefs: warn::summary(scaler, &beliefs),
        demand: (is_measured && !seen.is_partial(&scaler.counted)).then_some(beliefs.demand.now),
        unhealthy: seen.is_blind() || reasons.iter().any(|reason| reason.code.is_trouble()),
        oldest_seconds: seen.queues.iter().filter_map(|queue| queue.age).reduce(f64::max),
        history_request: request::history(scaler, seen, &beliefs, &plan),
        reasons,
        ..plan
    };
    (plan, memory)
}

/// Notes what the plan asks for. That is done before the write, since one that times out may still be carried out.
fn remember(memory: &mut Memory, seen: &Snapshot, beliefs: &Beliefs, plan: &Plan) {
    let (watch, fleet, found) = (&mut memory.watch, &beliefs.fleet, beliefs.fleet.members.fleet.desired);
    let hosts = [&fleet.members].into_iter().chain(&fleet.fallback).flat_map(|it| &it.hosts);
    let protected = hosts.filter(|host| host.protection == Protection::Ours).map(|host| host.member);
    let protects = plan.departures.protect.iter().chain(plan.fallback.iter().flat_map(|it| &it.departures.protect));
    watch.leases = watch.leases.clone().with(protected, protects, seen.now);
    watch.launches.order(seen.now, found, plan.size(found));
    if plan.action.is_some() || plan.departs() {
        watch.last_resize = Some(seen.now);
    }
}

/// Workers are leaving, or might if the busy ones were safe.
fn would_shrink(seen: &Snapshot, beliefs: &Beliefs, plan: &Plan) -> bool {
    let (fleet, busy) = (beliefs.fleet.found, beliefs.workers_for(seen.in_flight()));
    let has_spare = plan.wanted <= Some(fleet.serving) && busy < fleet.serving;
    has_spare || fleet.all > fleet.desired || plan.bound_by == Some(Code::Busy)
}

/// With the size that the fleet would have if nothing were in the way.
fn size(
    scaler: &Scaler,
    seen: &Snapshot,
    beliefs: &Beliefs,
    limits: EffectiveBounds,
    has_recalled: bool,
) -> (Plan, Option<u32>) {
    let is_steps = scaler.mode.is_steps();
    let caps: Vec<_> = if is_steps {
        cap::crashes(beliefs).into_iter().chain(steps::cap(scaler, seen, limits)).collect()
    } else {
        let budget = cap::budget(scaler, seen, beliefs, has_recalled).filter(|_| seen.hold.is_none());
        budget.into_iter().chain(cap::all(scaler, seen, beliefs)).collect()
    };
    let resolved = |side| {
        let mut wants =
            if is_steps { steps::wants(scaler, seen, beliefs) } else { want::all(scaler, seen, beliefs, side) };
        wants.extend(want::housekeeping(seen));
        resolve::resolve(scaler, seen, beliefs, limits, (&wants, &caps), side)
    };
    let (resolution, pressing) = (resolved(Side::First), scaler.fallback.as_ref().map(|_| resolved(Side::Fallback)));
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
