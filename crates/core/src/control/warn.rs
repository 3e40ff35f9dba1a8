//! What an operator should know, whatever was decided.

use super::beliefs::{Beliefs, LEEWAY, Purse, QueueEstimate, Supply, Trouble};
use super::{cap, late, learn, resolve, want};
use crate::model::{Code, Count, FleetState, Mode, Reason, Scaler, Seconds, Snapshot, brief, excerpt};

/// The characters of AWS's own text that a reason repeats.
const QUOTED: usize = 300;

/// What has been learned, and each diagnosis.
pub fn of_beliefs(scaler: &Scaler, beliefs: &Beliefs) -> Vec<Reason> {
    let (startup, slots) = (Seconds(beliefs.fleet.startup), beliefs.fleet.proven_slots);
    let of_fleet = [
        beliefs.fleet.is_startup_measured.then(|| {
            Code::Startup.because(format!("A worker takes {startup} to start, as seen after earlier orders."))
        }),
        (scaler.slots < slots / LEEWAY || scaler.slots > (LEEWAY * slots).max(1.0)).then(|| {
            Code::WrongConcurrency.because(format!(
                "A worker is seen to work on about {} messages at once, so `concurrency: {}` looks wrong.",
                brief(slots),
                scaler.slots
            ))
        }),
        cap::untaken(beliefs).map(|cap| cap.reason),
        resolve::killing_jobs(beliefs),
        cap::crashes(beliefs).map(|cap| cap.reason),
    ];
    let of_queue = |queue: &QueueEstimate| {
        let parked = (queue.parked >= 1.0 && queue.pace.trouble.is_none()).then(|| {
            let idle = queue.parked.round();
            if queue.group.places.iter().any(|&place| scaler.queues[place].source.offers().parks_failures) {
                Code::Parked.because(format!("Some {idle} messages in flight are waiting for a retry."))
            } else {
                Code::Abandoned.because(format!("Some {idle} messages were taken, but are not being worked on."))
            }
        });
        let unreachable = queue.ahead.shortfall.zip(scaler.on_time()).map(|shares| {
            let [kept, promised] = [shares.0, shares.1].map(|share| brief(100.0 * share));
            Code::Unreachable.because(format!(
                "No sensible margin would have kept {promised} % of the last day on time; this one keeps about \
                 {kept} %. Raise `min` or `latency`, or shorten the start-up."
            ))
        });
        let reasons =
            [Some(learn::explain(queue.pace.proven)), parked, queue.pace.trouble.map(Trouble::reason), unreachable];
        reasons.into_iter().flatten().map(|reason| beliefs.about(queue, reason)).collect::<Vec<_>>()
    };
    of_fleet.into_iter().flatten().chain(beliefs.queues.iter().flat_map(of_queue)).collect()
}

pub fn of_queues(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs) -> Vec<Reason> {
    let mut reasons = Vec::new();
    for queue in &seen.queues {
        let (source, reading) = (&scaler.queues[queue.place].source, queue.reading);
        if reading.paused {
            reasons.push(Code::Paused.because(format!("The jobs of the paused {source} are left out.")));
        }
        if reading.abandoned > 0 {
            let text = format!("No live worker holds {} jobs that were taken from the {source}.", reading.abandoned);
            reasons.push(Code::Abandoned.because(text));
        }
        if reading.stranded > 0 {
            reasons.push(Code::Stranded.because(format!(
                "No live worker holds {} jobs that were taken from the {source}, and nothing rescues them, so no \
                 worker is kept. Requeue them.",
                reading.stranded
            )));
        }
        if let Some(name) = &reading.unknown_queue {
            let text =
                format!("The {source} shows no trace of {name:?}. Unless it is new or rarely used, correct `queue`.");
            reasons.push(Code::UnknownQueue.because(text));
        }
        let estimate = beliefs.queues.iter().find(|estimate| estimate.group.places.contains(&queue.place));
        reasons.extend(late::check(scaler, seen, queue, estimate));
    }
    reasons.extend(want::scheduler(seen).map(|want| want.reason));
    let is_out_of_time = |queue: &QueueEstimate| {
        queue.group.latency < beliefs.fleet.startup + queue.pace.proven.seconds && queue.ahead.reserve.is_none()
    };
    if beliefs.any(is_out_of_time) && scaler.sets_size() {
        let text = "A new worker cannot finish a message within the latency; set `on_time`, or raise `min`.";
        reasons.push(Code::OutOfTime.because(text));
    }
    reasons
}

pub fn of_fleet(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs) -> Vec<Reason> {
    let Some(FleetState { serving, desired, .. }) = seen.fleet.map(|_| beliefs.fleet.found) else { return Vec::new() };
    let mut reasons = Vec::new();
    if scaler.shadow {
        let is_followed = matches!(scaler.mode, Mode::Publish { .. } | Mode::Retarget { .. });
        let text = "In shadow, but the metric is still published: a policy that follows it will size the fleet.";
        reasons.push(if is_followed { Code::Shadow.because(text) } else { Code::shadow() });
    }
    if scaler.runs_tasks() && !scaler.sets_size() {
        let text = "No policy can size standalone tasks, so nothing acts on this metric; use `direct` or `steps`.";
        reasons.push(Code::NoPolicy.because(text));
    }
    if scaler.lacks_startup() && !beliefs.fleet.is_startup_measured {
        reasons.push(Code::NoStartup.because(match scaler.startup.map(Seconds) {
            Some(assumed) => format!("A start-up of {assumed} is assumed until it proves wrong; set `startup`."),
            None => "Boot time is not allowed for; set `startup`.".to_owned(),
        }));
    }
    if seen.queues.iter().any(|queue| queue.reading.counts.running == Count::NotOffered) {
        let text = "A queue does not show running jobs, so they hold a worker only while others are waiting.";
        reasons.push(Code::RunningUnknown.because(text));
    }
    let Supply { refusal, second_refusal, .. } = beliefs.fleet.supply;
    for (refusal, place) in [(refusal, ""), (second_refusal, "In the fallback: ")] {
        reasons.extend(refusal.map(|it| {
            let (cause, quote) = (it.obstacle().sentence(), excerpt(&it.text, QUOTED));
            Code::Refused.because(format!("{place}{cause}. AWS says: {quote:?}"))
        }));
    }
    // With half still left, there is as long again to act as the spending has taken.
    let is_low = |it: &Purse| 0.0 < it.left && it.left <= it.spent && it.left < it.per_hour * it.hours_left;
    if let Some(purse) = beliefs.purse.filter(is_low) {
        let (spent, left, minutes) =
            (brief(purse.spent), brief(purse.left), (60.0 * purse.left / purse.per_hour).round());
        reasons.push(Code::BudgetLow.because(format!(
            "{spent} is spent today. At this size the {left} left last {minutes} minutes, which is short of midnight."
        )));
    }
    if beliefs.fleet.is_overdue {
        reasons.push(Code::NotDelivered.because(format!(
            "Only {serving} of {desired} workers are serving after twice the start-up time; check launches and quotas."
        )));
    }
    reasons
}
