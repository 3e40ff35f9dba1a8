//! `control: direct`: the fewest workers with which the last message in line still finishes in time.
//!
//! Each earlier message was last in line at some earlier tick, and a worker is never removed while
//! there is a message for it, so the rule needs no record of ages. The fleet's size is its memory.

use super::{Decision, Memory, duration};
use crate::config::{ScaleIn, Scaler, Seconds, Stage};
use crate::metric::Promise;
use crate::model::observation::{FleetState, Minute, Observation, whole_workers};
use crate::model::reason::{Code, Reason, brief};

/// Without `longest`, a slow message is taken to need this many mean durations.
const SLOW: f64 = 2.0;

/// Busy workers are counted on for this share of their expected pace. The duration is an
/// estimate, and once they fall behind, help is a whole start-up away.
const PACE: f64 = 0.75;

/// Demand must have stayed down this long before workers go. SQS's counts take a minute to
/// settle; a little less lets one late tick still count.
const HOLD: f64 = 50.0;

/// Arrivals count as steady at the lowest rate of this many minutes, so that one burst does not.
const STEADY_MINUTES: usize = 3;

/// An empty minute or two is ordinary, however short the messages.
const SHORTEST_STALL: f64 = 180.0;

/// History that ends longer ago than this says nothing about the present.
const FRESH: f64 = 360.0;

pub(super) fn size(
    scaler: &Scaler,
    interval: f64,
    promise: Promise,
    fleet: FleetState,
    seen: &Observation,
    memory: &mut Memory,
    decision: &mut Decision,
) -> u32 {
    let reasons = &mut decision.reasons;
    let belief = duration::believe(scaler, promise.duration, seen, reasons);
    let (duration, startup) = (belief.seconds, promise.startup.unwrap_or(0.0));
    let slow = slowest(scaler, duration);
    let slots = scaler.concurrency();
    decision.duration = Some(belief);

    // More in flight than the fleet has slots for is prefetched or parked, and so still to be done.
    let running = seen.counts.running().min(f64::from(fleet.desired) * slots);
    let surplus =
        (seen.counts.counted(scaler, Stage::Running) - f64::from(fleet.desired.max(fleet.all)) * slots).max(0.0);
    let waiting = seen.counts.counted(scaler, Stage::Waiting) + seen.counts.counted(scaler, Stage::Delayed) + surplus;
    // Under when-idle one running message needs the whole fleet, so that it too takes two idle readings to shrink.
    let holds_all = scaler.scale_in == Some(ScaleIn::WhenIdle) && running > 0.0;
    let demand = whole_workers((waiting + running) / slots).max(if holds_all { fleet.desired } else { 0 });
    if !seen.partial {
        memory.note_demand(seen.now, demand);
        decision.demand = Some(demand);
    }

    // The last in line may be slow, or may have just missed the previous tick; it is rarely both.
    let time_to_start = (promise.latency - slow.max(duration + interval)).max(0.0);
    if promise.latency < startup + duration {
        reasons.push(Code::OutOfTime.because("A new worker cannot finish a message within the latency; raise `min`."));
    }
    let starts_per_busy_slot = PACE * time_to_start / duration;
    let starts_per_new_slot = 1.0 + ((time_to_start - startup) / duration).floor().max(0.0);
    // Workers that are booting or idle are among the new ones, so they are not ordered twice.
    let new_slots = (waiting - running * starts_per_busy_slot).max(0.0) / starts_per_new_slot;
    let need = whole_workers((running + new_slots) / slots);

    let nil_for = (2.0 * slow).max(SHORTEST_STALL);
    if is_stalled(seen, fleet, memory, startup, nil_for) {
        reasons.push(Code::Stalled.because(format!(
            "Workers are up, yet nothing has completed for {}; more would not help. Check the workers.",
            Seconds(nil_for)
        )));
        return fleet.desired;
    }
    if need > fleet.desired {
        let within = Seconds(time_to_start);
        reasons.push(
            Code::Grow.because(format!("Starting {waiting} waiting messages within {within} takes {need} workers.")),
        );
        return need;
    }
    if demand >= fleet.desired {
        reasons.push(Code::Keep.because(format!("{} workers keep the promise, and none is spare.", fleet.desired)));
        return fleet.desired;
    }
    let (size, reason) = shrunk(seen, memory, duration, slots, demand);
    reasons.push(reason);
    size.min(fleet.desired)
}

/// How long the slowest ordinary message takes.
pub fn slowest(scaler: &Scaler, duration: f64) -> f64 {
    scaler.longest.map_or(SLOW * duration, |longest| longest.0.max(duration))
}

/// How many workers to keep when there are more than there are messages for.
fn shrunk(seen: &Observation, memory: &mut Memory, duration: f64, slots: f64, demand: u32) -> (u32, Reason) {
    let since = seen.now - HOLD;
    if !memory.has_demand_by(since) {
        // With nothing of its own to look back on, the queue's metrics give the second reading.
        let earlier = fresh(seen).filter(|minute| minute.start <= since).find_map(|m| Some((m.start, m.running?)));
        earlier.inspect(|&(at, running)| memory.note_demand(at, whole_workers(running / slots)));
    }
    let Some(recent) = memory.peak_demand(since) else {
        return (u32::MAX, Code::FirstReading.because("One low reading is not enough to shrink on."));
    };
    let arrivals = fresh(seen).filter_map(|minute| minute.arrived).take(STEADY_MINUTES).reduce(f64::min);
    let arrivals = arrivals.unwrap_or(0.0);
    let steady = whole_workers(arrivals / 60.0 * duration / slots);
    if steady > recent.max(demand) {
        let rate = brief(arrivals);
        (steady, Code::SteadyArrivals.because(format!("{rate} messages a minute keep {steady} workers busy.")))
    } else if recent > demand {
        (recent, Code::RecentDemand.because(format!("There was work for {recent} workers a moment ago.")))
    } else {
        (demand, Code::Shrink.because(format!("There is work for only {demand} workers.")))
    }
}

/// The minutes that still describe the present, newest first.
fn fresh<'a>(seen: &Observation<'a>) -> impl Iterator<Item = &'a Minute> {
    let now = seen.now;
    seen.history.iter().rev().take_while(move |minute| now - (minute.start + 60.0) <= FRESH)
}

/// True if completions are known to have been nil for `nil_for` seconds in which workers had work.
fn is_stalled(seen: &Observation, fleet: FleetState, memory: &mut Memory, startup: f64, nil_for: f64) -> bool {
    let work_waits = seen.counts.waiting > 0 && fleet.serving > 0;
    memory.waiting_since = work_waits.then(|| memory.waiting_since.unwrap_or(seen.now));
    let Some(able_since) = memory.waiting_since.map(|since| since + startup) else { return false };
    let Some(newest) = fresh(seen).find(|minute| minute.completed.is_some()) else { return false };

    let had_work = |minute: &Minute| minute.start >= able_since || minute.running.is_some_and(|running| running > 0.0);
    let known = seen.history.iter().rev().skip_while(|minute| minute.start > newest.start);
    let nil_minutes = known.zip(0..).take_while(|&(minute, age)| {
        let unbroken = minute.start == newest.start - f64::from(age) * 60.0;
        unbroken && minute.completed == Some(0.0) && had_work(minute)
    });
    nil_minutes.count() as f64 * 60.0 >= nil_for
}
