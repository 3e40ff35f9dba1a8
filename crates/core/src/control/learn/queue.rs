//! One group of queues, from what was seen of it to an estimate.

use super::account::{Entry, PREFETCH};
use super::ahead::Foresight;
use super::evidence::{LASTING, WINDOW};
use super::margin::Pressure;
use super::observed::Observed;
use super::pace::LearnedPace;
use super::progress::Progress;
use super::sizes::Sizes;
use super::{account, losses};
use crate::control::beliefs::{Losses, Pace, QueueEstimate, Trouble};
use crate::model::{QueueState, Reading, SHORT_JOB, ScaleIn, Stage};

/// What has been learned of one group.
#[derive(Debug, Clone, Default)]
pub struct LearnedState {
    pub pace: LearnedPace,
    pub progress: Progress,
    pub foresight: Foresight,
}

pub fn estimate<'a>(seen: Observed<'a, '_>, sizes: &Sizes, last: LearnedState) -> (QueueEstimate<'a>, LearnedState) {
    let progress = last.progress.seeing(&seen);
    let losses = losses(&seen, sizes, last.pace.duration.unwrap_or(seen.group.guess));
    let (pace, learned) = last.pace.seeing(&seen, &progress, losses);
    let duration = pace.proven.seconds;

    // Arrivals count as steady at their lowest of the last minutes, so that one burst does not.
    let arrivals = seen.rates(|minute| minute.arrived).reduce(f64::min).filter(|_| seen.history.len() >= LASTING);
    let (arrivals, completions) = (arrivals.unwrap_or(0.0), seen.rates(|minute| minute.completed).fold(0.0, f64::max));
    let (working, parked) = split_in_flight(&seen, pace, arrivals.max(completions) * duration);
    // Until it is seen to be parked, the rest is still to be done: as much as workers can prefetch, and what is new.
    let new = seen.current().first().map_or(0.0, |newest| seen.in_flight() - newest.in_flight[1]).max(0.0);
    let most = (PREFETCH * seen.slots() + new).max(1.0);
    let prefetched = (seen.counted(Stage::Running) - working - parked).clamp(0.0, most);
    let waiting = seen.queued() + prefetched;
    // What a quietened worker still holds needs no other worker.
    let working = (working - seen.fleet.jobs_leaving * working / seen.all_running.max(1.0)).max(0.0);

    let limit = seen.readings().map(|reading| limit(reading, duration)).sum::<Option<f64>>();
    let limit = limit.filter(|&most| waiting + working > most);
    let pressure = Pressure { waiting, growth: progress.growth(), working };
    let (ahead, foresight) = last.foresight.seeing(&seen, duration, pressure);
    let estimate = QueueEstimate {
        group: seen.group,
        pace,
        waiting,
        working,
        parked,
        arrivals,
        load: arrivals * pace.measured,
        completions,
        in_flight_for: account::in_flight_for(seen.current()),
        share: share(&seen.queues),
        slope: progress.slope(),
        is_growing: progress.is_growing(),
        is_stuck: limit.is_none() && progress.is_stuck(&seen, duration),
        age: seen.queues.iter().filter_map(|queue| queue.age).reduce(f64::max),
        limit,
        losses,
        slowdown: slowdown(&seen, pace, working),
        ahead,
        history: seen.history,
    };
    (estimate, LearnedState { pace: learned, progress, foresight })
}

/// The messages in flight that are being worked on, and those that are parked. `load` is the slots that the recent
/// flow keeps busy.
fn split_in_flight(seen: &Observed, pace: Pace, load: f64) -> (f64, f64) {
    let (fleet, in_flight, queued) = (seen.fleet.found, seen.in_flight(), seen.queued());
    let [serving, all] = [fleet.serving, fleet.desired.max(fleet.all)].map(|it| f64::from(it) * seen.fleet.slots);
    let parked = match pace.trouble {
        Some(Trouble::Failing) => in_flight,
        _ => account::parked(seen.current(), pace.proven.seconds, seen.group.slowest(pace.proven.seconds)),
    };
    // Where running jobs do not show, a worker that leaves work waiting must be busy.
    let is_unseen = seen.readings().any(|reading| reading.counts.running.number().is_none());
    let working = if is_unseen && queued > 0.0 && seen.is_alone() {
        in_flight.max(serving)
    } else if parked > 0.0 && in_flight <= all && pace.trouble != Some(Trouble::Failing) {
        in_flight.min(if queued > 0.0 { serving } else { load.max(in_flight - parked).max(1.0) })
    } else if parked > 0.0 {
        in_flight.min(if queued > serving { serving } else { load.max(1.0) })
    } else {
        in_flight
    };
    (working.min(all), parked.min(in_flight - working.min(all)).max(0.0))
}

/// Behind a bottleneck each new worker makes every job longer, and history shows that only minutes later. So the jobs
/// that may be running now are set against the completions.
fn slowdown(seen: &Observed, pace: Pace, working: f64) -> f64 {
    // What is taken for failed or parked may as well be with slow workers, unless new messages pass through.
    let lately = &seen.current()[..seen.current().len().min(WINDOW)];
    let (completed, received) = (account::total(lately, |it| it.completed), account::total(lately, |it| it.received));
    let passes_through = completed.min(received) > completed.max(received) / 2.0;
    let is_sound = pace.trouble.is_none() && !pace.is_doubtful();
    let running = match passes_through || !seen.may_hold_all(lately) {
        true if is_sound && seen.entries.iter().any(Entry::is_overfull) => return 1.0,
        true => working,
        false => seen.in_flight(),
    };
    // Jobs that began together end together, so one good minute says little.
    let usual = pace.proven.seconds;
    let expected = seen.rates(|minute| minute.completed).reduce(f64::min).map_or(running, |rate| rate * usual);
    let beyond_chance = running.max(seen.in_flight().min(seen.slots())) - expected.sqrt();
    (beyond_chance / expected).max(pace.measured / usual).max(1.0)
}

/// A short job is finished in the time that a removed worker gets, so only long ones are at risk.
fn losses(seen: &Observed, sizes: &Sizes, duration: f64) -> Losses {
    let may_lose = seen.scaler.writes_size() && seen.scaler.scale_in == ScaleIn::Gradual && duration > seen.grace;
    if !may_lose || seen.in_flight() + seen.queued() == 0.0 {
        return Losses::Absent;
    }
    let retry_after = seen.readings().filter_map(|reading| reading.retry_after).fold(0.0, f64::max);
    let span = SHORT_JOB + retry_after;
    // Jobs that AWS cut short say nothing of the fleet's own shrinking.
    let is_clear = |entry: &Entry| {
        seen.fleet.reclaims.iter().all(|it| entry.start + 60.0 <= it.start || entry.start > it.end + span)
    };
    let entries: Vec<_> = seen.entries.iter().copied().filter(is_clear).collect();
    losses::judge(&entries, sizes.cuts(span), retry_after, seen.now)
}

/// Each queue is served at the rate at which it fills, so one with little of the traffic and all of the backlog is slow.
fn share(queues: &[QueueState]) -> f64 {
    let waiting = |queue: &QueueState| queue.reading.counts.waiting.floor();
    let arrived =
        |queue: &QueueState| queue.history.iter().rev().take(2 * WINDOW).filter_map(|it| it.arrived).sum::<f64>();
    let (all_waiting, all_arrived) = (queues.iter().map(waiting).sum::<f64>(), queues.iter().map(arrived).sum::<f64>());
    let shares = queues.iter().map(|queue| (waiting(queue) / all_waiting).min(arrived(queue) / all_arrived));
    if all_waiting > 0.0 && all_arrived > 0.0 { shares.sum() } else { 1.0 }
}

/// The slots that the framework lets one queue use.
fn limit(reading: &Reading, duration: f64) -> Option<f64> {
    let limit = reading.limit?;
    limit.at_once.into_iter().chain(limit.per_second.map(|rate| (rate * duration).max(1.0))).reduce(f64::min)
}
