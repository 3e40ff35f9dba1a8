//! Decisions: observations and the time in, actions and reasons out.

pub mod direct;
pub mod duration;
pub mod history;
pub mod hosts;
mod memory;
mod retarget;
mod steps;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::memory::Memory;
use crate::config::{Control, Extra, Scaler};
use crate::metric::{self, Measure, Promise};
use crate::model::observation::{FleetState, Observation};
use crate::model::reason::{Code, Reason};

/// Stands in for `startup` when judging whether capacity is overdue.
const USUAL_STARTUP: f64 = 300.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Resize(u32),
    Retarget(f64),
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Decision {
    /// Absent when the backlog metric must not be published.
    #[serde(flatten)]
    pub measure: Option<Measure>,
    pub target: Option<f64>,
    pub duration: Option<duration::Belief>,
    /// The workers that there is work for at this tick.
    pub demand: Option<u32>,
    /// The capacity that the scaler sets, or expects its policy to set.
    pub wanted: Option<u32>,
    pub action: Option<Action>,
    pub unhealthy: bool,
    #[serde(skip)]
    pub reasons: Vec<Reason>,
}

impl Decision {
    pub fn extra(&self, extra: Extra) -> Option<f64> {
        match extra {
            Extra::Demand => self.demand.map(f64::from),
            Extra::Wanted => self.wanted.map(f64::from),
            Extra::Duration => self.duration.map(|belief| belief.seconds),
            Extra::Target => self.target,
            Extra::Unhealthy => Some(f64::from(self.unhealthy)),
        }
    }
}

/// One tick of one scaler. The function and the simulator both come through here.
pub fn decide(scaler: &Scaler, interval: f64, seen: &Observation, memory: &mut Memory) -> Decision {
    memory.advance(seen.now);
    let mut decision = Decision::default();
    let promise = Promise::of(scaler, interval);
    let target = match scaler.control {
        Control::Publish => metric::configured_target(scaler, interval),
        Control::Retarget(_) => {
            let live = seen.policy_target.or(memory.target_check.map(|check| check.target));
            live.or_else(|| metric::configured_target(scaler, interval))
        }
        Control::Direct | Control::Steps(_) => scaler.target,
    };
    decision.target = target.filter(|_| seen.fleet.is_some());
    measure(scaler, seen, &mut decision);

    let Some(fleet) = seen.fleet else {
        decision.unhealthy = seen.partial;
        return decision;
    };
    match (&scaler.control, promise, seen.steps) {
        (Control::Direct, Some(promise), _) => {
            let fleet = as_ordered(scaler, fleet, memory);
            let size = direct::size(scaler, interval, promise, fleet, seen, memory, &mut decision);
            decision.wanted = Some(settle(scaler, fleet, seen, size, &mut decision.reasons));
        }
        (Control::Steps(_), _, Some(rule)) => {
            let fleet = as_ordered(scaler, fleet, memory);
            let size = steps::size(scaler, rule, fleet, seen, memory, &mut decision.reasons);
            decision.wanted = Some(settle(scaler, fleet, seen, size, &mut decision.reasons));
        }
        (Control::Retarget(settings), Some(promise), _) => {
            retarget::check(scaler, settings, promise, seen, memory, &mut decision);
        }
        _ => {}
    }
    if !scaler.control.resizes() {
        decision.wanted = decision.measure.and_then(|measure| measure.need);
        // The policy cannot exceed the fleet's own maximum, so that is only reported.
        decision.wanted.map(|need| metric::bounded(need, 0, fleet.max, &mut decision.reasons));
    } else {
        decision.action = decision.wanted.filter(|&size| size != fleet.desired).map(Action::Resize);
    }
    if scaler.shadow {
        decision.action = None;
        decision.reasons.push(Code::shadow());
    } else if let Some(size) = decision.wanted.filter(|_| scaler.control.resizes()) {
        // Noted before the write, since one that times out may still have been carried out.
        if size != as_ordered(scaler, fleet, memory).desired {
            memory.last_resize = Some(seen.now);
        }
        memory.ordered = Some(size);
    }
    add_caveats(scaler, fleet, seen, memory, &mut decision);
    decision
}

fn measure(scaler: &Scaler, seen: &Observation, decision: &mut Decision) {
    let measure = metric::measure(scaler, seen.counts, seen.fleet, decision.target, &mut decision.reasons);
    let calls_for_growth = decision.target.is_some_and(|target| measure.value > target);
    decision.measure = (!seen.partial || calls_for_growth).then_some(measure);
    if seen.partial {
        let text = "Part of the backlog is unknown, so it counts only where the rest calls for growth.";
        decision.reasons.push(Code::PartialRead.because(text));
    }
}

/// ECS keeps no desired count for standalone tasks, so one that died would otherwise pass for a scale-in.
fn as_ordered(scaler: &Scaler, fleet: FleetState, memory: &Memory) -> FleetState {
    let ordered = memory.ordered.filter(|_| scaler.runs_tasks()).unwrap_or(0);
    FleetState { desired: fleet.desired.max(ordered), ..fleet }
}

/// What every mode that sets capacity must respect: bounds, busy workers, and doubt.
fn settle(scaler: &Scaler, fleet: FleetState, seen: &Observation, size: u32, reasons: &mut Vec<Reason>) -> u32 {
    let max = scaler.max.into_iter().chain(fleet.max).min();
    let mut size = metric::bounded(size, scaler.min.unwrap_or(0).max(fleet.min), max, reasons);
    if size < fleet.desired && (seen.partial || seen.context_missing) {
        reasons.push(Code::PartialRead.because("A read failed, so the fleet does not shrink."));
        size = fleet.desired;
    } else if size < fleet.desired && fleet.deploying {
        reasons.push(Code::Deploying.because("A deployment is under way, so the fleet does not shrink."));
        size = fleet.desired;
    }
    // A group refuses any size outside its own bounds.
    metric::held(scaler, seen.counts, fleet.desired, size, reasons).max(fleet.min).min(fleet.max.unwrap_or(u32::MAX))
}

fn add_caveats(scaler: &Scaler, fleet: FleetState, seen: &Observation, memory: &mut Memory, decision: &mut Decision) {
    let reasons = &mut decision.reasons;
    if lacks_startup(scaler) {
        reasons.push(Code::NoStartup.because("Boot time is not allowed for; set `startup`."));
    }
    if seen.counts.running.is_none() {
        reasons.push(Code::RunningUnknown.because("This queue does not show running jobs, so none holds a worker."));
    }
    let patience = 2.0 * scaler.startup.map_or(USUAL_STARTUP, |startup| startup.0.max(60.0));
    if memory.shortfall_age(seen.now, fleet) > patience {
        let FleetState { serving, desired, .. } = fleet;
        reasons.push(Code::NotDelivered.because(format!(
            "Only {serving} of {desired} workers are serving after twice the start-up time; check launches and quotas."
        )));
    }
    let troubled = |reason: &Reason| matches!(reason.code, Code::Capped | Code::Stalled | Code::NotDelivered);
    decision.unhealthy = seen.partial || seen.context_missing || reasons.iter().any(troubled);
}

/// True where capacity follows from the promise, yet the promise knows nothing of boot time.
pub fn lacks_startup(scaler: &Scaler) -> bool {
    let derives = scaler.control == Control::Publish && scaler.target.is_none() && scaler.duration.is_some();
    scaler.startup.is_none()
        && scaler.fleet.is_some()
        && scaler.latency.is_some()
        && (derives || scaler.control.learns())
}
