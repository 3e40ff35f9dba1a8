//! What an operator should know, whatever was decided.

use super::beliefs::{Beliefs, LEEWAY, QueueEstimate, Spending, Supply};
use super::{cap, late, want};
use crate::model::{
    Basis, Belief, Code, Count, FleetState, Obstacle, Reason, Scaler, Seconds, Snapshot, brief, excerpt,
};

/// The characters of AWS's own text that a reason repeats.
const QUOTED: usize = 300;

/// What has been learned, and each diagnosis.
pub fn of_beliefs(scaler: &Scaler, beliefs: &Beliefs) -> Vec<Reason> {
    let (startup, slots, mut reasons) = (Seconds(beliefs.fleet.startup), beliefs.fleet.slots, Vec::new());
    if beliefs.fleet.is_startup_learned {
        reasons
            .push(Code::Startup.because(format!("A worker takes {startup} to start, as seen after earlier orders.")));
    }
    if scaler.slots < slots / LEEWAY || scaler.slots > (LEEWAY * slots).max(1.0) {
        let (seen, told) = (brief(slots), scaler.slots);
        let text =
            format!("A worker is seen to work on about {seen} messages at once, so `concurrency: {told}` looks wrong.");
        reasons.push(Code::WrongConcurrency.because(text));
    }
    if beliefs.risk.has_killed {
        reasons.push(Code::KillingJobs.because(
            "Jobs came back after workers were removed, so the fleet shrinks only when idle. Protect the jobs, or set \
             `scale_in` to `drain` or `when-idle`.",
        ));
    }
    // Workers that take nothing raise no alarm while they may still be starting.
    let starved = cap::starved(beliefs).filter(|_| !beliefs.fleet.is_booting);
    reasons.extend(cap::crashes(beliefs).or(starved).map(|cap| cap.reason));
    for queue in &beliefs.queues {
        let mut say = |(code, text)| reasons.push(beliefs.about(queue, code, text));
        say(duration(queue.pace.proven));
        if queue.parked >= 1.0 && queue.trouble.is_none() {
            let idle = queue.parked.round();
            say(match queue.group.places.iter().any(|&index| scaler.queues[index].source.offers().parks_failures) {
                true => (Code::Parked, format!("Some {idle} messages in flight are waiting for a retry.")),
                false => (Code::Abandoned, format!("Some {idle} messages were taken, but are not being worked on.")),
            });
        }
        if let Some(kept) = queue.ahead.shortfall {
            let kept = brief(100.0 * kept);
            let text = format!(
                "No sensible reserve would have met `on_time` over the last day. This one keeps about {kept} % on time. \
                 Raise `min` or `latency`, or shorten the start-up."
            );
            say((Code::Unreachable, text));
        }
        reasons.extend(queue.trouble.map(|it| cap::trouble(beliefs, queue, it)));
    }
    reasons
}

/// The model in a line, by the queue with the tightest promise.
pub fn summary(scaler: &Scaler, beliefs: &Beliefs) -> Option<String> {
    let (fleet, pace) = (&beliefs.fleet, beliefs.queues.first().filter(|_| scaler.sets_size())?.pace);
    let (each, startup) = (brief(60.0 * fleet.slots / pace.proven.seconds), Seconds(fleet.startup));
    let useful = pace.ceiling.map(|slots| slots / fleet.slots).or(beliefs.untaken());
    let limit = match useful.map(f64::ceil) {
        None => "More workers would finish more".into(),
        Some(0.0) => "No worker is finishing any".into(),
        Some(workers) => format!("A fleet of more than {workers} would finish no more"),
    };
    let size = fleet.active.desired;
    // In slot-seconds, and in the slots that arrivals leave free.
    let work = beliefs.total(|queue| queue.waiting * queue.pace.measured);
    let spare = fleet.slots * useful.unwrap_or(f64::MAX).min(size.into()) - beliefs.load();
    let backlog = match work / spare + if fleet.is_booting { fleet.startup } else { 0.0 } {
        _ if work == 0.0 => "Nothing waits".into(),
        _ if spare <= 0.0 => format!("With a fleet of {size}, the backlog does not fall"),
        seconds => format!("With a fleet of {size}, the backlog should be gone in {} min", (seconds / 60.0).ceil()),
    };
    Some(format!("A worker finishes {each} messages a minute. {limit}. A boot takes {startup}. {backlog}."))
}

fn duration(Belief { seconds, messages, basis }: Belief) -> (Code, String) {
    let (duration, messages) = (Seconds(seconds), messages.round());
    let grounds = match basis {
        Basis::Pinned => "as pinned in the configuration".into(),
        Basis::Guess => "as configured: no completed messages are known".into(),
        Basis::Remembered => "as learned earlier".into(),
        Basis::Queue => format!("learned from {messages} messages through the queue"),
        Basis::Workers => format!("from {messages} messages timed by the workers"),
        Basis::Wild => {
            let text = format!(
                "The measured duration is over 20 times off `duration`, so {duration} is used. Correct `duration`, or pin it."
            );
            return (Code::WildDuration, text);
        }
    };
    (Code::Duration, format!("One message takes {duration}, {grounds}."))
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
    reasons.extend(want::housekeeping(seen).filter(|_| seen.needs_scheduler()).map(|want| want.reason));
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
        let is_followed = scaler.mode.is_publish() || scaler.mode.is_retarget();
        let text = "In shadow, but the metric is still published: a policy that follows it will size the fleet.";
        reasons.push(if is_followed { Code::Shadow.because(text) } else { Code::shadow() });
    }
    if scaler.runs_tasks() && !scaler.sets_size() {
        let text = "No policy can size standalone tasks, so nothing acts on this metric; use `direct` or `steps`.";
        reasons.push(Code::NoPolicy.because(text));
    }
    if scaler.lacks_startup() && !beliefs.fleet.is_startup_learned {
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
            let (cause, quote) = (it.obstacle(), excerpt(&it.text, QUOTED));
            // Nothing but a person ends a suspension.
            let code = if cause == Obstacle::Suspended { Code::NotDelivered } else { Code::Refused };
            code.because(format!("{place}{cause}. AWS says: {quote:?}"))
        }));
    }
    // With half still left, there is as long again to act as the spending has taken.
    let is_low = |it: &Spending| 0.0 < it.left && it.left <= it.spent && it.left < it.per_hour * it.hours_left;
    if let Some(money) = beliefs.spending.filter(is_low) {
        let (spent, left, minutes) =
            (brief(money.spent), brief(money.left), (60.0 * money.left / money.per_hour).round());
        reasons.push(Code::BudgetLow.because(format!(
            "{spent} is spent today. At this size the {left} left last {minutes} minutes, which is short of midnight."
        )));
    }
    if beliefs.fleet.is_overdue {
        let code = if beliefs.fleet.is_restarting { Code::Crashing } else { Code::NotDelivered };
        reasons.push(code.because(format!(
            "Only {serving} of {desired} workers are serving after twice the start-up time; check launches and quotas."
        )));
    }
    reasons
}
