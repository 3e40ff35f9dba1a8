//! What an operator should know, whatever was decided.

use super::estimate::Outlook;
use super::late;
use super::memory::Memory;
use crate::model::{Code, Count, Extra, FleetState, Mode, Plan, Reason, Scaler, Snapshot};

/// Stands in for `startup` when judging whether capacity is overdue.
const USUAL_STARTUP: f64 = 300.0;

pub fn of_queues(scaler: &Scaler, seen: &Snapshot, outlooks: &[Outlook], plan: &mut Plan) {
    for queue in &seen.queues {
        let (source, reading) = (&scaler.queues[queue.place].source, queue.reading);
        if reading.paused {
            plan.reasons.push(Code::Paused.because(format!("The jobs of the paused {source} are left out.")));
        }
        if reading.abandoned > 0 {
            let text = format!("No live worker holds {} jobs that were taken from the {source}.", reading.abandoned);
            plan.reasons.push(Code::Abandoned.because(text));
        }
        plan.extras.extend(queue.age.map(|age| (Extra::Age(queue.place), age)));
        let outlook = outlooks.iter().find(|outlook| outlook.line.places.contains(&queue.place));
        plan.reasons.extend(late::check(scaler, seen, queue, outlook));
    }
    plan.oldest_seconds = seen.queues.iter().filter_map(|queue| queue.age).reduce(f64::max);
    let startup = plan.extra(Extra::Startup).or(scaler.startup).unwrap_or(0.0);
    let is_out_of_time =
        |line: &&Outlook| line.line.latency < startup + line.duration.seconds && line.reserve.is_none();
    if outlooks.iter().find(is_out_of_time).is_some() && scaler.sets_size() {
        let text = "A new worker cannot finish a message within the latency; set `on_time`, or raise `min`.";
        plan.reasons.push(Code::OutOfTime.because(text));
    }
}

pub fn of_fleet(scaler: &Scaler, seen: &Snapshot, fleet: FleetState, memory: &mut Memory, reasons: &mut Vec<Reason>) {
    if scaler.shadow {
        let is_followed = matches!(scaler.mode, Mode::Publish { .. } | Mode::Retarget { .. });
        let text = "In shadow, but the metric is still published: a policy that follows it will size the fleet.";
        reasons.push(if is_followed { Code::Shadow.because(text) } else { Code::shadow() });
    }
    if scaler.runs_tasks() && !scaler.sets_size() {
        let text = "No policy can size standalone tasks, so nothing acts on this metric; use `direct` or `steps`.";
        reasons.push(Code::NoPolicy.because(text));
    }
    if scaler.lacks_startup() && !reasons.iter().any(|reason| reason.code == Code::Startup) {
        reasons.push(Code::NoStartup.because("Boot time is not allowed for; set `startup`."));
    }
    if seen.queues.iter().any(|queue| queue.reading.counts.running == Count::NotOffered) {
        let text = "A queue does not show running jobs, so they hold a worker only while others are waiting.";
        reasons.push(Code::RunningUnknown.because(text));
    }
    let startup = memory.startup.seconds(scaler).max(scaler.startup.map_or(USUAL_STARTUP, |_| 60.0));
    if memory.shortfall_age(seen.now, fleet) > 2.0 * startup {
        let FleetState { serving, desired, .. } = fleet;
        reasons.push(Code::NotDelivered.because(format!(
            "Only {serving} of {desired} workers are serving after twice the start-up time; check launches and quotas."
        )));
    }
}
