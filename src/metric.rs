//! Backlog per instance, its target, and the guards on what a tracking policy will make of it.

use std::fmt;

use serde::Serialize;

use crate::config::{ScaleIn, Scaler, Seconds, Workers};
use crate::model::observation::{Counts, FleetState, whole_workers};
use crate::model::reason::{Code, Reason, brief};

/// The times from which a target is derived, in seconds.
#[derive(Debug, Clone, Copy)]
pub struct Promise {
    pub latency: f64,
    pub duration: f64,
    pub startup: Option<f64>,
    /// From the backlog rising until the policy orders workers.
    pub reaction: f64,
}

impl Promise {
    pub fn of(scaler: &Scaler, interval: f64) -> Option<Self> {
        Some(Self {
            latency: scaler.latency?.0,
            duration: scaler.duration?.0,
            startup: scaler.startup.map(|startup| startup.0),
            // The alarm needs three periods; half a minute more covers delivery and evaluation.
            reaction: 3.0 * policy_period(scaler, interval) + 30.0,
        })
    }

    /// How long a message may sit in the queue.
    pub fn time_to_wait(self) -> f64 {
        self.latency - self.startup.map_or(0.0, |startup| startup + self.duration + self.reaction)
    }

    /// Never below 1, which would order more workers than there are messages.
    pub fn target(self) -> f64 {
        (self.time_to_wait() / self.duration).max(1.0)
    }
}

impl fmt::Display for Promise {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "a latency of {}", Seconds(self.latency))?;
        let Some(startup) = self.startup else { return Ok(()) };
        let [startup, duration, reaction] = [startup, self.duration, self.reaction].map(Seconds);
        write!(out, " less {startup} of start-up, {duration} for one message and {reaction} for the policy to react")
    }
}

/// Application Auto Scaling evaluates custom metrics by the minute, whatever their resolution.
pub fn policy_period(scaler: &Scaler, interval: f64) -> f64 {
    if scaler.is_on_ecs() { 60.0 } else { interval }
}

/// The target as the configuration gives or implies it.
pub fn configured_target(scaler: &Scaler, interval: f64) -> Option<f64> {
    scaler.target.or_else(|| Promise::of(scaler, interval).map(Promise::target))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Measure {
    pub backlog: f64,
    /// Before the guards.
    pub raw: f64,
    pub value: f64,
    /// The capacity that a policy will ask for, if its target is known.
    pub need: Option<u32>,
}

pub fn measure(
    scaler: &Scaler,
    counts: Counts,
    fleet: Option<FleetState>,
    target: Option<f64>,
    reasons: &mut Vec<Reason>,
) -> Measure {
    let backlog = counts.backlog(scaler);
    let Some(fleet) = fleet else {
        reasons.push(Code::Backlog.because(format!("The backlog is {backlog}.")));
        return Measure { backlog, raw: backlog, value: backlog, need: None };
    };
    let workers = workers(scaler, fleet);
    let divisor = f64::from(workers.max(1));
    let share = backlog / scaler.concurrency() / divisor;
    let raw = if scaler.metric.round_up { share.ceil() } else { share };
    let each = scaler.concurrency.filter(|&slots| slots > 1).map(|slots| format!(" of {slots} slots each"));
    let (each, shown) = (each.unwrap_or_default(), brief(raw));
    reasons.push(Code::Backlog.because(format!("A backlog of {backlog} on {workers} workers{each} is {shown}.")));

    let Some(target) = target else { return Measure { backlog, raw, value: raw, need: None } };
    let unguarded = whole_workers(raw * divisor / target);
    let need = guard(scaler, counts, workers, unguarded, reasons);
    // Half a worker below the need keeps the policy's rounding clear of the edge.
    let value = if need == unguarded { raw } else { (target * (f64::from(need) - 0.5) / divisor).max(0.0) };
    Measure { backlog, raw, value, need: Some(need) }
}

pub fn workers(scaler: &Scaler, fleet: FleetState) -> u32 {
    match scaler.metric.workers {
        Workers::Serving => fleet.serving,
        Workers::All => fleet.all,
    }
}

/// Applies bounds, then busy, then wake, so that each overrides those before it.
fn guard(scaler: &Scaler, counts: Counts, workers: u32, need: u32, reasons: &mut Vec<Reason>) -> u32 {
    let mut need = bounded(need, scaler.min.unwrap_or(0), scaler.max, reasons);
    need = held(scaler, counts, workers, need, reasons);
    // A policy takes an empty fleet for one worker, and acts only strictly above its target.
    if workers == 0 && counts.backlog(scaler) > 0.0 && need < 2 {
        need = 2;
        reasons.push(Code::Wake.because("There is work and no worker, so the value is raised above the target."));
    }
    need
}

pub fn bounded(need: u32, min: u32, max: Option<u32>, reasons: &mut Vec<Reason>) -> u32 {
    let floor = min.min(max.unwrap_or(u32::MAX));
    match max {
        Some(max) if need > max => {
            reasons.push(Code::Capped.because(format!("{need} workers are needed, but the maximum is {max}.")));
            max
        }
        _ if need < floor => {
            reasons.push(Code::Minimum.because(format!("The minimum of {floor} workers applies.")));
            floor
        }
        _ => need,
    }
}

/// Raises `need` to those of the `present` workers that may not be removed. It never adds any.
pub fn held(scaler: &Scaler, counts: Counts, present: u32, need: u32, reasons: &mut Vec<Reason>) -> u32 {
    let running = counts.running();
    let (code, floor, why) = match scaler.scale_in {
        Some(ScaleIn::Never) => (Code::ScaleInNever, present, "scale_in is never"),
        Some(ScaleIn::WhenIdle) if running > 0.0 => (Code::Busy, present, "scale_in is when-idle and messages run"),
        _ => (Code::Busy, whole_workers(running / scaler.concurrency()).min(present), "they are busy"),
    };
    if need < floor {
        reasons.push(code.because(format!("{floor} workers are held because {why}.")));
    }
    need.max(floor)
}

#[cfg(test)]
mod tests;
